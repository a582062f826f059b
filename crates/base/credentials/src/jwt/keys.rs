//! The twelve signing methods that etcd takes, and their key files.

use std::{fs, path::Path};

use aws_lc_rs::{
    hmac,
    rand::SystemRandom,
    signature::{self, KeyPair, RsaEncoding, RsaKeyPair, RsaParameters, UnparsedPublicKey},
};
use p256::{
    ecdsa::signature::{Signer, Verifier},
    pkcs8::DecodePrivateKey,
};
use pem::Pem;
use x509_parser::{certificate::X509Certificate, prelude::FromDer, x509::SubjectPublicKeyInfo};

type Sign = Box<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;
type Verify = Box<dyn Fn(&[u8], &[u8]) -> bool + Send + Sync>;

pub(super) struct Keys {
    sign: Option<Sign>,
    verify: Verify,
}

const MISSING: &str = "auth: missing key data: add priv-key=FILE";

/// Each curve has types of its own, with no short bound that covers all three.
macro_rules! elliptic {
    ($curve:ident, $name:literal, $public:expr, $private:expr) => {{
        use $curve::{
            SecretKey,
            ecdsa::{Signature, SigningKey, VerifyingKey},
        };
        let parse_private = |der: &[u8]| {
            let secret = SecretKey::from_sec1_der(der).ok().or_else(|| SecretKey::from_pkcs8_der(der).ok());
            secret.map(SigningKey::from)
        };
        let private = private_key($private, concat!("a ", $name, " key"), parse_private)?;
        let public = public_key($public, concat!("a ", $name, " key"), |point| {
            VerifyingKey::from_sec1_bytes(point).ok()
        })?;
        let public = public.or(private.as_ref().map(|key| *key.verifying_key())).ok_or(MISSING)?;
        Keys {
            sign: private.map(|key| -> Sign {
                Box::new(move |message| key.try_sign(message).ok().map(|made: Signature| made.to_vec()))
            }),
            verify: Box::new(move |message, signature| {
                Signature::from_slice(signature).is_ok_and(|given| public.verify(message, &given).is_ok())
            }),
        }
    }};
}

impl Keys {
    pub(super) fn load(method: &str, public: Option<&Path>, private: Option<&Path>) -> Result<Self, String> {
        use signature::*;
        let keys = match method {
            "HS256" => Self::shared(hmac::HMAC_SHA256, private)?,
            "HS384" => Self::shared(hmac::HMAC_SHA384, private)?,
            "HS512" => Self::shared(hmac::HMAC_SHA512, private)?,
            "RS256" => Self::rsa(&RSA_PKCS1_SHA256, &RSA_PKCS1_2048_8192_SHA256, public, private)?,
            "RS384" => Self::rsa(&RSA_PKCS1_SHA384, &RSA_PKCS1_2048_8192_SHA384, public, private)?,
            "RS512" => Self::rsa(&RSA_PKCS1_SHA512, &RSA_PKCS1_2048_8192_SHA512, public, private)?,
            "PS256" => Self::rsa(&RSA_PSS_SHA256, &RSA_PSS_2048_8192_SHA256, public, private)?,
            "PS384" => Self::rsa(&RSA_PSS_SHA384, &RSA_PSS_2048_8192_SHA384, public, private)?,
            "PS512" => Self::rsa(&RSA_PSS_SHA512, &RSA_PSS_2048_8192_SHA512, public, private)?,
            "ES256" => elliptic!(p256, "P-256", public, private),
            "ES384" => elliptic!(p384, "P-384", public, private),
            "ES512" => elliptic!(p521, "P-521", public, private),
            _ => {
                return Err(format!(
                    "auth: invalid auth signature method {method:?}: \
                     set sign-method to HS, RS, PS or ES followed by 256, 384 or 512"
                ));
            }
        };
        match keys.sign(b"trial") {
            Some(signature) if !keys.verify(b"trial", &signature) => {
                Err("auth: public and private keys don't match: leave out pub-key, or give the pair".into())
            }
            _ => Ok(keys),
        }
    }

    pub(super) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        self.sign.as_ref()?(message)
    }

    pub(super) fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        (self.verify)(message, signature)
    }

    /// The secret is the whole file, a final newline included.
    fn shared(algorithm: hmac::Algorithm, file: Option<&Path>) -> Result<Self, String> {
        let file = file.ok_or(MISSING)?;
        let secret = read(file)?;
        if secret.is_empty() {
            return Err(format!("auth: missing key data: {file:?} is empty; put a random secret in it"));
        }
        let [signing, verifying] = [(); 2].map(|()| hmac::Key::new(algorithm, &secret));
        Ok(Self {
            sign: Some(Box::new(move |message| Some(hmac::sign(&signing, message).as_ref().into()))),
            verify: Box::new(move |message, signature| hmac::verify(&verifying, message, signature).is_ok()),
        })
    }

    fn rsa(
        padding: &'static dyn RsaEncoding,
        parameters: &'static RsaParameters,
        public: Option<&Path>,
        private: Option<&Path>,
    ) -> Result<Self, String> {
        const WANTED: &str = "an RSA key of 2048 to 8192 bits";
        let private = private_key(private, WANTED, |der| {
            RsaKeyPair::from_der(der).or_else(|_| RsaKeyPair::from_pkcs8(der)).ok()
        })?;
        let public = public_key(public, WANTED, |der| {
            let (_, key) = x509_parser::public_key::RSAPublicKey::from_der(der).ok()?;
            (key.modulus.len() >= 2048 / 8).then(|| der.to_vec())
        })?;
        let public =
            public.or(private.as_ref().map(|pair| pair.public_key().as_ref().to_vec())).ok_or(MISSING)?;
        let public = UnparsedPublicKey::new(parameters, public);
        Ok(Self {
            sign: private.map(|pair| -> Sign {
                Box::new(move |message| {
                    let mut signature = vec![0; pair.public_modulus_len()];
                    pair.sign(padding, &SystemRandom::new(), message, &mut signature).ok().map(|()| signature)
                })
            }),
            verify: Box::new(move |message, signature| public.verify(message, signature).is_ok()),
        })
    }
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    fs::read(file).map_err(|error| format!("cannot read the key file {file:?}: {error}"))
}

fn private_key<K>(
    file: Option<&Path>,
    wanted: &str,
    parse: impl Fn(&[u8]) -> Option<K>,
) -> Result<Option<K>, String> {
    let form = "unencrypted, as PKCS#1, SEC1 or PKCS#8";
    file.map(|file| find(file, wanted, form, |block| parse(block.contents()))).transpose()
}

/// `parse` is given the bare key, out of any certificate or other wrapping.
fn public_key<K>(
    file: Option<&Path>,
    wanted: &str,
    parse: impl Fn(&[u8]) -> Option<K>,
) -> Result<Option<K>, String> {
    let unwrap = |block: &Pem| match block.tag() {
        "CERTIFICATE" => {
            parse(&X509Certificate::from_der(block.contents()).ok()?.1.public_key().subject_public_key.data)
        }
        "PUBLIC KEY" => {
            parse(&SubjectPublicKeyInfo::from_der(block.contents()).ok()?.1.subject_public_key.data)
        }
        "RSA PUBLIC KEY" => parse(block.contents()),
        _ => None,
    };
    file.map(|file| find(file, wanted, "as a public key or a certificate", unwrap)).transpose()
}

fn find<K>(file: &Path, wanted: &str, form: &str, parse: impl Fn(&Pem) -> Option<K>) -> Result<K, String> {
    let blocks = pem::parse_many(read(file)?).unwrap_or_default();
    let key = blocks.iter().find_map(parse);
    key.ok_or_else(|| format!("{file:?} does not suit the sign-method: it must hold {wanted} in PEM, {form}"))
}
