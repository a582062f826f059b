//! Settings as the administrator gave them.

use std::path::PathBuf;

/// The TLS flags of one side of a member: those for clients, or their counterparts that begin with `--peer-`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Presented when dialing, in place of `cert_file`.
    pub client_cert_file: Option<PathBuf>,
    pub client_key_file: Option<PathBuf>,
    /// Makes client certificates compulsory even without `client_cert_auth`, as in etcd.
    pub trusted_ca_file: Option<PathBuf>,
    pub crl_file: Option<PathBuf>,
    pub client_cert_auth: bool,
    pub allowed_cns: Vec<String>,
    pub allowed_hostnames: Vec<String>,
    /// By Go's names. As in Go, the list limits TLS 1.2 only.
    pub cipher_suites: Vec<String>,
    pub min_version: Option<TlsVersion>,
    pub max_version: Option<TlsVersion>,
    /// Makes a self-signed certificate if `cert_file` is not given.
    pub auto_tls: bool,
    pub self_signed_validity_years: u32,
    /// Admits a peer from an address that its certificate does not list.
    pub skip_client_san_verification: bool,
    /// A name that the certificate of any dialed member may list, in place of the host in that member's URL.
    pub shared_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketOptions {
    pub reuse_port: bool,
}
