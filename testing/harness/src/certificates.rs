//! Throwaway certificate authorities.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use tempfile::TempDir;

/// The PEM files with which one party proves itself and checks the other.
#[derive(Clone)]
pub struct Credentials {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The files it issues last as long as it does.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate().unwrap();
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("authority.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
        Self { issuer: Issuer::new(params, key), folder }
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("authority.pem")
    }

    /// A certificate for both ends of a connection on loopback.
    pub fn issue(&self, name: &str) -> Credentials {
        self.issue_in_group(name, "tests")
    }

    /// Kubernetes reads a user's group from the certificate's organization.
    pub(crate) fn issue_in_group(&self, name: &str, group: &str) -> Credentials {
        self.issue_for(name, group, &["localhost".into(), "127.0.0.1".into()])
    }

    pub fn issue_for(&self, name: &str, group: &str, hosts: &[String]) -> Credentials {
        self.sign(name, group, CertificateParams::new(hosts).unwrap())
    }

    pub fn issue_lasting(&self, name: &str, life: Duration) -> Credentials {
        let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.not_after = (SystemTime::now() + life).into();
        self.sign(name, "tests", params)
    }

    fn sign(&self, name: &str, group: &str, mut params: CertificateParams) -> Credentials {
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate().unwrap();
        let credentials = Credentials {
            authority: self.certificate(),
            certificate: self.folder.path().join(format!("{name}.crt")),
            key: self.folder.path().join(format!("{name}.key")),
        };
        fs::write(&credentials.certificate, params.signed_by(&key, &self.issuer).unwrap().pem()).unwrap();
        fs::write(&credentials.key, key.serialize_pem()).unwrap();
        credentials
    }
}
