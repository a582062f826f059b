//! TLS for a program that only calls.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::authorities::Authorities;
use super::certificate::Certificate;
use super::protocol::Protocol;
use super::verifier::{Trust, Verifier};
use super::watched::{Contents, File, Watched};
use super::{Role, identity};
use crate::{Error, TlsOptions};

/// Each file, if it is given, after the name of its flag without the dashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientFiles {
    pub certificate: (&'static str, Option<PathBuf>),
    pub key: (&'static str, Option<PathBuf>),
    pub authorities: (&'static str, Option<PathBuf>),
}

/// For another library's client, so that it takes the servers that Go would. It trusts the CAs in `file`, which may
/// change, or else the certificates `trusted`.
pub fn server_verifier(
    trusted: &[Vec<u8>],
    file: Option<PathBuf>,
) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let authorities = match file {
        Some(path) => {
            Watched::load([File { flag: "the CA file".into(), path }], |[file]| Authorities::parse(file))?
        }
        None => Watched::fixed(Authorities::new(
            trusted.iter().filter_map(|der| Certificate::parse(der)).collect(),
        )),
    };
    Ok(Arc::new(Verifier::new(Trust::Watched(authorities))))
}

/// The default shows no certificate, and trusts the system's roots.
#[derive(Default)]
pub struct ClientTls {
    identity: Option<Watched<CertifiedKey>>,
    authorities: Option<Watched<Authorities>>,
    trusts_any_server: bool,
}

impl ClientTls {
    pub fn load(files: ClientFiles) -> Result<Self, Error> {
        Self::load_with(files, identity::parse)
    }

    pub fn trusting_any_server(self) -> Self {
        Self { trusts_any_server: true, ..self }
    }

    /// Refuses a certificate that has a common name, now and at each reload.
    pub fn load_nameless(files: ClientFiles, trusts_any_server: bool) -> Result<Self, Error> {
        Ok(Self { trusts_any_server, ..Self::load_with(files, identity::parse_nameless)? })
    }

    pub fn from_pem(origin: &str, parts: [(&str, &str); 3]) -> Result<Self, Error> {
        let files = parts.map(|(name, _)| File { flag: origin.into(), path: name.into() });
        let [certificate, key, authorities] =
            [0, 1, 2].map(|index| Contents { file: &files[index], bytes: parts[index].1.as_bytes() });
        Ok(Self {
            identity: Some(Watched::fixed(identity::parse([certificate, key])?)),
            authorities: Some(Watched::fixed(Authorities::parse(authorities)?)),
            trusts_any_server: false,
        })
    }

    fn load_with(
        ClientFiles { certificate, key, authorities }: ClientFiles,
        parse_identity: fn([Contents<'_>; 2]) -> Result<CertifiedKey, Error>,
    ) -> Result<Self, Error> {
        let unpaired =
            Error(format!("only one of --{} and --{} is given; set both or neither", certificate.0, key.0));
        let file =
            |(flag, path): (&str, Option<PathBuf>)| path.map(|path| File { flag: format!("--{flag}"), path });
        let identity = match (file(certificate), file(key)) {
            (Some(certificate), Some(key)) => Some(Watched::load([certificate, key], parse_identity)?),
            (None, None) => None,
            _ => return Err(unpaired),
        };
        let authorities =
            file(authorities).map(|file| Watched::load([file], |[file]| Authorities::parse(file)));
        Ok(Self { identity, authorities: authorities.transpose()?, trusts_any_server: false })
    }

    pub(super) fn config(&self) -> io::Result<(ClientConfig, Arc<Verifier>)> {
        let trusted = || self.authorities.as_ref().map_or_else(Authorities::system, Watched::current);
        let trust = if self.trusts_any_server { Trust::AnyServer } else { Trust::Authorities(trusted()) };
        let verifier = Arc::new(Verifier::new(trust));
        let protocol = Protocol::new(&TlsOptions::default()).map_err(io::Error::other)?;
        let builder = protocol.client.dangerous().with_custom_certificate_verifier(verifier.clone());
        let mut config = match &self.identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.current())))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = Role::Client.application_protocols();
        Ok((config, verifier))
    }
}
