//! Certificates made for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName, DnType, IsCa,
    Issuer, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use tempfile::TempDir;

use crate::TlsOptions;

/// A certificate and key, in memory and in files of their own.
pub struct Party {
    params: CertificateParams,
    key: KeyPair,
    chain: String,
    directory: TempDir,
}

pub fn leaf(common_name: &str, names: &[&str]) -> CertificateParams {
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1000);
    let mut params = CertificateParams::new(strings(names)).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serial_number = Some(NEXT_SERIAL.fetch_add(1, Ordering::Relaxed).into());
    params
}

pub fn authority(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params = leaf(common_name, names);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub fn expired(mut params: CertificateParams) -> CertificateParams {
    params.not_after = date_time_ymd(2000, 1, 1);
    params
}

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

pub fn fixture(name: &str) -> Option<PathBuf> {
    Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/fixtures").join(name))
}

impl Party {
    pub fn ca() -> Self {
        Self::self_signed(authority("ca", &[]))
    }

    pub fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self::store(params.self_signed(&key).unwrap().pem(), params, key)
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &Issuer::from_params(&self.params, &self.key)).unwrap();
        Self::store(certificate.pem() + &self.chain, params, key)
    }

    pub fn member(&self) -> Self {
        self.issue(leaf("member", &["127.0.0.1"]))
    }

    fn store(chain: String, params: CertificateParams, key: KeyPair) -> Self {
        let party = Self { params, key, chain, directory: TempDir::new().unwrap() };
        fs::write(party.path("cert"), &party.chain).unwrap();
        fs::write(party.path("key"), party.key.serialize_pem()).unwrap();
        party
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn trusting(&self, ca: &Party) -> TlsOptions {
        TlsOptions {
            cert_file: Some(self.path("cert")),
            key_file: Some(self.path("key")),
            trusted_ca_file: Some(ca.path("cert")),
            ..TlsOptions::default()
        }
    }

    /// Writes this CA's CRL in DER form, long out of date as administrators' often are.
    pub fn revoke(&self, parties: &[&Party]) -> Option<PathBuf> {
        let entry = |party: &&Party| RevokedCertParams {
            serial_number: party.params.serial_number.clone().unwrap(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2020, 1, 8),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: parties.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let signed = list.signed_by(&Issuer::from_params(&self.params, &self.key)).unwrap();
        fs::write(self.path("crl"), signed.der()).unwrap();
        Some(self.path("crl"))
    }
}
