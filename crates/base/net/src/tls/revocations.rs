//! Certificate revocation lists.

use std::collections::HashSet;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{CertificateRevocationList, FromDer};

use super::watched::Contents;
use crate::Error;

/// As in etcd, the administrator's file is taken at its word as a list of serial numbers. Checking its version,
/// signature or dates could only let a revoked certificate back in.
#[derive(Debug, Default)]
pub struct Revocations {
    serials: HashSet<Vec<u8>>,
}

impl Revocations {
    pub fn parse(Contents { file, bytes }: Contents<'_>) -> Result<Self, Error> {
        let invalid =
            || file.error("is not a complete certificate revocation list; give one in DER or PEM form");
        let mut lists: Vec<_> = CertificateRevocationListDer::pem_slice_iter(bytes)
            .collect::<Result<_, _>>()
            .map_err(|_| invalid())?;
        if lists.is_empty() {
            lists.push(bytes.into());
        }
        let mut serials = HashSet::new();
        for der in &lists {
            let (_, list) = CertificateRevocationList::from_der(der).map_err(|_| invalid())?;
            serials.extend(list.iter_revoked_certificates().map(|entry| entry.serial().to_bytes_be()));
        }
        Ok(Self { serials })
    }

    pub fn reason_to_refuse(&self, serial: &[u8]) -> Option<String> {
        let in_hex = || serial.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        self.serials.contains(serial).then(|| format!("certificate serial {} revoked", in_hex()))
    }
}
