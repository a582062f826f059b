//! The TLS flags of both sides. Files and cipher names are checked where they are loaded.

use quorate_net::{TlsOptions, TlsVersion};

use crate::error::Error;
use crate::settings::Settings;

pub(crate) fn client(settings: &Settings) -> Result<TlsOptions, Error> {
    Ok(TlsOptions {
        crl_file: settings.path("client-crl-file"),
        allowed_cns: settings.list("client-cert-allowed-cn"),
        allowed_hostnames: settings.list("client-cert-allowed-hostname"),
        ..spelled_alike(settings, "")?
    })
}

pub(crate) fn peer(settings: &Settings) -> Result<TlsOptions, Error> {
    Ok(TlsOptions {
        crl_file: settings.path("peer-crl-file"),
        allowed_cns: settings.list("peer-cert-allowed-cn"),
        allowed_hostnames: settings.list("peer-cert-allowed-hostname"),
        skip_client_san_verification: settings.is_on("peer-skip-client-san-verification"),
        ..spelled_alike(settings, "peer-")?
    })
}

/// The options whose flags differ between the sides by no more than a prefix.
fn spelled_alike(settings: &Settings, prefix: &str) -> Result<TlsOptions, Error> {
    let path = |name| settings.path(&format!("{prefix}{name}"));
    let is_on = |name| settings.is_on(&format!("{prefix}{name}"));
    let version = |name| match settings.text(name).as_str() {
        "TLS1.2" => Some(TlsVersion::Tls12),
        "TLS1.3" => Some(TlsVersion::Tls13),
        _ => None,
    };
    let options = TlsOptions {
        cert_file: path("cert-file"),
        key_file: path("key-file"),
        client_cert_file: path("client-cert-file"),
        client_key_file: path("client-key-file"),
        trusted_ca_file: path("trusted-ca-file"),
        client_cert_auth: is_on("client-cert-auth"),
        auto_tls: is_on("auto-tls"),
        cipher_suites: settings.list("cipher-suites"),
        min_version: version("tls-min-version"),
        max_version: version("tls-max-version"),
        self_signed_validity_years: settings.number::<u32>("self-signed-cert-validity")?.max(1),
        ..TlsOptions::default()
    };
    match (options.min_version, options.max_version) {
        (Some(TlsVersion::Tls13), Some(TlsVersion::Tls12)) => Err(Error::new(
            "min version (TLS1.3) is greater than max version (TLS1.2): \
             lower --tls-min-version or raise --tls-max-version",
        )),
        (Some(TlsVersion::Tls13), _) if !options.cipher_suites.is_empty() => Err(Error::new(
            "cipher suites cannot be configured when only TLS1.3 is enabled: \
             remove --cipher-suites or lower --tls-min-version",
        )),
        _ => Ok(options),
    }
}
