//! Our own certificate chain and its private key.

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::certificate::{Certificate, SUPPORTED_KEYS};
use super::watched::Contents;
use crate::Error;

pub fn parse_nameless(files: [Contents<'_>; 2]) -> Result<CertifiedKey, Error> {
    match &Certificate::parse_pem(files[0])?[0].common_name {
        // It begins as etcd's does, since that is what administrators search for.
        Some(name) => Err(Error(format!(
            "cert has non empty Common Name ({name}): with {}, every caller would act as that user; \
             issue a certificate without a CN",
            files[0].file
        ))),
        None => parse(files),
    }
}

pub fn parse([chain_file, key_file]: [Contents<'_>; 2]) -> Result<CertifiedKey, Error> {
    let chain = Certificate::parse_pem(chain_file)?;
    if let Some(flaw) = &chain[0].key_flaw {
        return Err(chain_file.file.error(flaw));
    }
    let fail = |predicate: &str| key_file.file.error(predicate);
    if String::from_utf8_lossy(key_file.bytes).contains("ENCRYPTED") {
        return Err(fail("is protected by a passphrase; decrypt it with `openssl pkey`"));
    }
    let labelled = PrivateKeyDer::from_pem_slice(key_file.bytes).map_err(|_| {
        fail("holds no complete PEM private key; give a PKCS#1, PKCS#8 or SEC1 key in PEM form")
    })?;
    // Go goes by the contents, so keys under the wrong PEM label are in use.
    let key =
        PrivateKeyDer::try_from(labelled.secret_der()).ok().and_then(|key| any_supported_type(&key).ok());
    let key =
        key.ok_or_else(|| fail(&format!("holds a damaged or unsupported key; use {SUPPORTED_KEYS}")))?;
    // rustls has this check too, but its parser refuses version 1 certificates.
    if key.public_key().as_ref() != Some(&chain[0].public_key) {
        return Err(fail(&format!(
            "does not match the first certificate in {}; give the key that the certificate was issued for",
            chain_file.file
        )));
    }
    Ok(CertifiedKey::new(chain.into_iter().map(|certificate| certificate.der).collect(), key))
}
