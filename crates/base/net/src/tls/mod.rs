//! TLS as etcd's flags describe it.
//!
//! Each handshake assembles its configuration from the files as they are then. Sessions are never resumed:
//! etcd's connections are long-lived, and a full handshake checks the current CAs, CRL and date.

mod authorities;
mod certificate;
mod chain;
mod client;
mod examination;
mod failure;
mod handshake;
mod identity;
pub(crate) mod protocol;
mod revocable;
mod revocations;
mod self_signed;
mod source_address;
mod verifier;
mod watched;

use std::path::{Path, PathBuf};
use std::sync::{Arc, atomic::AtomicU64};

use rustls::sign::CertifiedKey;

use self::authorities::Authorities;
use self::certificate::Certificate;
pub(crate) use self::client::ClientTls;
pub use self::client::{ClientFiles, server_verifier};
pub(crate) use self::failure::{Failure, in_words, is_alert};
pub(crate) use self::handshake::{Dialing, connect};
use self::protocol::Protocol;
use self::revocations::Revocations;
use self::verifier::Allowed;
use self::watched::{File, Watched};
use crate::{Endpoint, Error, TlsOptions};

/// Whom a set of TLS options is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Client,
    Peer,
}

impl Role {
    fn flag(self, name: &str) -> String {
        match (self, name) {
            (Self::Peer, _) => format!("--peer-{name}"),
            (Self::Client, "crl-file" | "cert-allowed-cn" | "cert-allowed-hostname") => {
                format!("--client-{name}")
            }
            (Self::Client, _) => format!("--{name}"),
        }
    }

    fn application_protocols(self) -> Vec<Vec<u8>> {
        match self {
            Self::Client => vec![b"h2".to_vec(), b"http/1.1".to_vec()],
            Self::Peer => vec![b"http/1.1".to_vec()],
        }
    }

    fn file(self, flag: &str, path: &Path) -> File {
        File { flag: self.flag(flag), path: path.to_owned() }
    }
}

/// Certificates and rules for one [`Role`]. Clones share them.
#[derive(Clone)]
pub struct Tls(Arc<Settings>);

struct Settings {
    role: Role,
    protocol: Protocol,
    identity: Watched<CertifiedKey>,
    dialing_identity: Option<Watched<CertifiedKey>>,
    authorities: Option<Watched<Authorities>>,
    revocations: Option<Watched<Revocations>>,
    allowed: Arc<Allowed>,
    shared_name: Option<String>,
    is_self_signed: bool,
    checks_source_address: bool,
    /// How many loads of the files there had been when they were last examined.
    examined: AtomicU64,
}

impl Tls {
    /// Reads and checks every file. `None` means that no certificate is configured.
    ///
    /// `auto_tls` keeps a certificate for `hosts` in the folder `client` or `peer` of `auto_dir`.
    pub fn load(
        options: &TlsOptions,
        role: Role,
        auto_dir: &Path,
        hosts: &[Endpoint],
    ) -> Result<Option<Self>, Error> {
        let protocol = Protocol::new(options)?;
        let given = watch_identity(role, "", &options.cert_file, &options.key_file)?;
        let is_self_signed = given.is_none();
        let identity = match given {
            Some(identity) => {
                if options.auto_tls {
                    tracing::warn!("ignoring {}, since a certificate is given", role.flag("auto-tls"));
                }
                identity
            }
            None if options.auto_tls => {
                self_signed::keep(role, auto_dir, hosts, options.self_signed_validity_years)?
            }
            None => {
                if restricts_callers(options) {
                    tracing::warn!(
                        "callers' certificates are not checked, since {} is not set",
                        role.flag("cert-file")
                    );
                }
                return Ok(None);
            }
        };
        // Peers that sign their own certificates could never satisfy a CA, and etcd drops these flags too.
        let unrestricted = TlsOptions::default();
        let options = if is_self_signed && role == Role::Peer {
            if restricts_callers(options) {
                tracing::warn!("peers' certificates are not checked, since --peer-auto-tls is set");
            }
            &unrestricted
        } else {
            options
        };
        check_restrictions(options, role)?;

        let authorities = options.trusted_ca_file.as_ref().map(|path| role.file("trusted-ca-file", path));
        let revocations = options.crl_file.as_ref().map(|path| role.file("crl-file", path));
        let tls = Self(Arc::new(Settings {
            role,
            protocol,
            identity,
            dialing_identity: watch_identity(
                role,
                "client-",
                &options.client_cert_file,
                &options.client_key_file,
            )?,
            authorities: authorities
                .map(|file| Watched::load([file], |[file]| Authorities::parse(file)))
                .transpose()?,
            revocations: revocations
                .map(|file| Watched::load([file], |[file]| Revocations::parse(file)))
                .transpose()?,
            allowed: Arc::new(Allowed::new(options, role)?),
            shared_name: options.shared_name.clone(),
            is_self_signed,
            checks_source_address: role == Role::Peer && !options.skip_client_san_verification,
            examined: AtomicU64::new(0),
        }));
        tls.warn_of_flaws();
        Ok(Some(tls))
    }

    /// For each certificate file as it is now, its flag and when it expires, in seconds since 1970.
    pub fn expiries(&self) -> Vec<(String, i64)> {
        let Settings { role, identity, dialing_identity, authorities, is_self_signed, .. } = &*self.0;
        let of = |identity: &Watched<CertifiedKey>| {
            Some(Certificate::parse(identity.current().cert.first()?)?.expiry())
        };
        let expiries = [
            (if *is_self_signed { "auto-tls" } else { "cert-file" }, of(identity)),
            ("client-cert-file", dialing_identity.as_ref().and_then(of)),
            ("trusted-ca-file", authorities.as_ref().and_then(|it| it.current().expiry())),
        ];
        expiries.into_iter().filter_map(|(flag, expiry)| Some((role.flag(flag), expiry?))).collect()
    }

    pub(crate) fn role(&self) -> Role {
        self.0.role
    }
}

impl std::fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tls").field("role", &self.0.role).finish_non_exhaustive()
    }
}

fn watch_identity(
    role: Role,
    flag_prefix: &str,
    certificate: &Option<PathBuf>,
    key: &Option<PathBuf>,
) -> Result<Option<Watched<CertifiedKey>>, Error> {
    let (certificate_flag, key_flag) = (format!("{flag_prefix}cert-file"), format!("{flag_prefix}key-file"));
    let alone = |file: File, missing| {
        file.error(format!("is given without {}; set both or neither", role.flag(missing)))
    };
    match (
        certificate.as_ref().map(|path| role.file(&certificate_flag, path)),
        key.as_ref().map(|path| role.file(&key_flag, path)),
    ) {
        (Some(certificate), Some(key)) => Watched::load([certificate, key], identity::parse).map(Some),
        (Some(certificate), None) => Err(alone(certificate, &key_flag)),
        (None, Some(key)) => Err(alone(key, &certificate_flag)),
        (None, None) => Ok(None),
    }
}

fn restricts_callers(options: &TlsOptions) -> bool {
    options.client_cert_auth
        || options.trusted_ca_file.is_some()
        || options.crl_file.is_some()
        || !options.allowed_cns.is_empty()
        || !options.allowed_hostnames.is_empty()
}

fn check_restrictions(options: &TlsOptions, role: Role) -> Result<(), Error> {
    if options.trusted_ca_file.is_some() || !restricts_callers(options) {
        return Ok(());
    }
    let ca_flag = role.flag("trusted-ca-file");
    // etcd falls back on the system's roots here, which admits anyone who has a public certificate.
    if options.client_cert_auth {
        return Err(Error(format!(
            "{} has no CA to check certificates against; set {ca_flag} to the CA that signs them",
            role.flag("client-cert-auth")
        )));
    }
    tracing::warn!("callers are not held to the CRL or the allowed names, since {ca_flag} is not set");
    Ok(())
}
