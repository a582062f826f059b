//! Which TLS versions and cipher suites to speak.

use std::sync::{Arc, LazyLock};

use rustls::crypto::aws_lc_rs::{DEFAULT_CIPHER_SUITES, default_provider};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ConfigBuilder, ServerConfig, SupportedCipherSuite, WantsVerifier};

use crate::{Error, TlsOptions, TlsVersion};

pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| default_provider().signature_verification_algorithms);

const EXAMPLE_SUITE: &str = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";

/// Go knows these suites and rustls leaves them out. Hardening guides list some beside the modern ones, so naming one
/// must not stop a member.
const OBSOLETE_SUITES: &[&str] = &[
    "TLS_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
];

/// Configurations that still lack their certificates.
pub struct Protocol {
    pub server: ConfigBuilder<ServerConfig, WantsVerifier>,
    pub client: ConfigBuilder<ClientConfig, WantsVerifier>,
}

impl Protocol {
    pub fn new(options: &TlsOptions) -> Result<Self, Error> {
        let range = options.min_version.unwrap_or(TlsVersion::Tls12)
            ..=options.max_version.unwrap_or(TlsVersion::Tls13);
        if range.is_empty() {
            return Err(Error(
                "--tls-min-version is above --tls-max-version; lower it or remove one".to_owned(),
            ));
        }
        if !range.contains(&TlsVersion::Tls12) && !options.cipher_suites.is_empty() {
            return Err(Error(
                "cipher suites cannot be configured when only TLS1.3 is enabled; remove --cipher-suites"
                    .to_owned(),
            ));
        }
        let cipher_suites = choose_suites(&options.cipher_suites)?;
        let versions: Vec<_> = [(TlsVersion::Tls13, &TLS13), (TlsVersion::Tls12, &TLS12)]
            .into_iter()
            .filter(|(ours, _)| range.contains(ours))
            .map(|(_, version)| version)
            .filter(|&version| cipher_suites.iter().any(|suite| suite.version() == version))
            .collect();
        let provider = Arc::new(CryptoProvider { cipher_suites, ..default_provider() });
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&versions);
        let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions);
        Ok(Self {
            server: server.map_err(|_| no_usable_suite())?,
            client: client.map_err(|_| no_usable_suite())?,
        })
    }
}

fn choose_suites(names: &[String]) -> Result<Vec<SupportedCipherSuite>, Error> {
    let mut suites = DEFAULT_CIPHER_SUITES.to_vec();
    if names.is_empty() {
        return Ok(suites);
    }
    let mut named = Vec::new();
    for name in names {
        match suites.iter().find(|suite| is_called(suite, name)) {
            Some(suite) => named.push(*suite),
            None if OBSOLETE_SUITES.contains(&name.as_str()) => {
                tracing::warn!("ignoring {name} in --cipher-suites: it is obsolete and not supported");
            }
            None => {
                return Err(Error(format!(
                    "unexpected TLS cipher suite {name:?} in --cipher-suites; use names such as {EXAMPLE_SUITE}"
                )));
            }
        }
    }
    if named.is_empty() {
        return Err(no_usable_suite());
    }
    // Go does not let the list limit TLS 1.3, so existing lists rarely name its suites.
    suites.retain(|suite| suite.tls13().is_some() || named.contains(suite));
    Ok(suites)
}

fn no_usable_suite() -> Error {
    Error(format!(
        "--cipher-suites names no suite that can be used; add an ECDHE suite with GCM or CHACHA20, \
         such as {EXAMPLE_SUITE}"
    ))
}

fn is_called(suite: &SupportedCipherSuite, name: &str) -> bool {
    let standard = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
    // Go first spelled the ChaCha20 suites without their hash.
    name == standard || (name.ends_with("_WITH_CHACHA20_POLY1305") && standard == format!("{name}_SHA256"))
}
