//! The trusted certificates.

use std::sync::{Arc, LazyLock};

use rustls::DistinguishedName;
use rustls::pki_types::UnixTime;

use super::certificate::{Certificate, Usage};
use super::chain::{Flaw, Search};
use super::watched::Contents;
use crate::Error;

#[derive(Debug)]
pub struct Authorities {
    trusted: Vec<Certificate>,
    subjects: Vec<DistinguishedName>,
}

impl Authorities {
    /// Refuses a file by which nobody could ever be admitted.
    pub fn parse(contents: Contents<'_>) -> Result<Self, Error> {
        let trusted = Certificate::parse_pem(contents)?;
        match &trusted[0].key_flaw {
            Some(flaw) if trusted.iter().all(|it| it.key_flaw.is_some()) => {
                Err(contents.file.error(format!("holds no usable CA: {} {flaw}", trusted[0].title)))
            }
            _ => Ok(Self::new(trusted)),
        }
    }

    /// The operating system's roots, read once.
    pub fn system() -> Arc<Self> {
        static SYSTEM: LazyLock<Arc<Authorities>> = LazyLock::new(|| {
            let found = rustls_native_certs::load_native_certs();
            for error in found.errors {
                tracing::warn!(%error, "cannot read some of the system's root certificates");
            }
            Arc::new(Authorities::new(found.certs.iter().filter_map(|der| Certificate::parse(der)).collect()))
        });
        SYSTEM.clone()
    }

    pub fn new(trusted: Vec<Certificate>) -> Self {
        Self {
            subjects: trusted.iter().map(|certificate| certificate.subject.clone().into()).collect(),
            trusted,
        }
    }

    /// When the last of the certificates expires, since a bundle holds an old CA beside the one that replaces it.
    pub fn expiry(&self) -> Option<i64> {
        self.trusted.iter().map(Certificate::expiry).max()
    }

    /// Why nobody is admitted now, if all of the certificates are out of date.
    pub fn date_flaw(&self, now: UnixTime) -> Option<String> {
        let last = self.trusted.iter().max_by_key(|it| it.expiry())?;
        let flaw = last.date_flaw(now).filter(|_| !self.trusted.iter().any(|it| it.is_valid_at(now)))?;
        Some(format!("the CA {} {flaw}", last.title))
    }

    /// Sent to clients, so that one with several certificates can choose.
    pub fn subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    pub fn verify(
        &self,
        leaf: &Certificate,
        intermediates: &[Certificate],
        usage: Usage,
        now: UnixTime,
    ) -> Result<(), Flaw> {
        Search { trusted: &self.trusted, intermediates, usage, now }.verify(leaf)
    }
}
