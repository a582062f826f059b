//! Judging the other side's certificate during a handshake.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, OtherError, SignatureScheme};

use super::Role;
use super::authorities::Authorities;
use super::certificate::{Certificate, Usage, quote_all};
use super::chain::{Flaw, is_signed_by};
use super::protocol::ALGORITHMS;
use super::revocations::Revocations;
use super::watched::Watched;
use crate::DialFailure;
use crate::{Error, TlsOptions};

type Verdict<T> = Result<T, rustls::Error>;

/// Which of the certificates that a CA signed may connect.
#[derive(Debug, Default)]
pub enum Allowed {
    #[default]
    Any,
    CommonNames(Vec<String>),
    Hostnames(Vec<String>),
}

impl Allowed {
    pub fn new(options: &TlsOptions, role: Role) -> Result<Self, Error> {
        match (options.allowed_cns.as_slice(), options.allowed_hostnames.as_slice()) {
            ([], []) => Ok(Self::Any),
            (names, []) => Ok(Self::CommonNames(names.to_vec())),
            ([], hosts) => Ok(Self::Hostnames(hosts.to_vec())),
            _ => Err(Error(format!(
                "{} and {} are mutually exclusive; remove one",
                role.flag("cert-allowed-cn"),
                role.flag("cert-allowed-hostname")
            ))),
        }
    }

    fn check(&self, leaf: &Certificate, usage: Usage) -> Result<(), String> {
        let common_name = leaf.common_name.clone().unwrap_or_default();
        let reason = match self {
            Self::CommonNames(names) if !names.contains(&common_name) => {
                format!("CN {common_name:?} is not among the allowed {}", quote_all(names))
            }
            Self::Hostnames(hosts) if !hosts.iter().any(|host| leaf.covers(host)) => {
                format!("SANs ({}) match none of the allowed {}", leaf.names(), quote_all(hosts))
            }
            _ => return Ok(()),
        };
        let side = if matches!(usage, Usage::Client) { "client" } else { "server" };
        Err(format!("{side} certificate authentication failed: {reason}"))
    }
}

/// The rules in force for one handshake, in either direction.
#[derive(Debug)]
pub struct Verifier {
    pub trust: Trust,
    pub revocations: Arc<Revocations>,
    pub allowed: Arc<Allowed>,
    pub shared_name: Option<String>,
    /// Why the other side was refused.
    pub reason: OnceLock<(DialFailure, String)>,
}

#[derive(Debug)]
pub enum Trust {
    Authorities(Arc<Authorities>),
    /// For a library that keeps one verifier for all of its connections.
    Watched(Watched<Authorities>),
    /// For dialing under auto TLS, which encrypts but cannot tell who answers.
    AnyServer,
}

impl Verifier {
    pub fn new(trust: Trust) -> Self {
        let (revocations, allowed, shared_name, reason) = Default::default();
        Self { trust, revocations, allowed, shared_name, reason }
    }

    fn verify(
        &self,
        leaf: &Certificate,
        intermediates: &[CertificateDer<'_>],
        usage: Usage,
        now: UnixTime,
    ) -> Verdict<()> {
        let authorities = match &self.trust {
            Trust::Authorities(authorities) => authorities.clone(),
            Trust::Watched(authorities) => authorities.current(),
            Trust::AnyServer => return Err(CertificateError::UnknownIssuer.into()),
        };
        // This error has the other side sent `bad_certificate`, as by etcd.
        let refuse = |reason| self.refuse(DialFailure::Tls, reason, CertificateError::NotValidForName);
        let intermediates: Vec<_> = intermediates.iter().map(parse).collect::<Verdict<_>>()?;
        authorities.verify(leaf, &intermediates, usage, now).map_err(|flaw| match flaw {
            Flaw::UnknownIssuer(_) => {
                self.refuse(DialFailure::Tls, flaw.to_string(), CertificateError::UnknownIssuer)
            }
            Flaw::Other(reason) => refuse(reason),
        })?;
        let mut chain = intermediates.iter().chain([leaf]);
        let revoked = chain.find_map(|link| self.revocations.reason_to_refuse(&link.serial));
        revoked.map_or_else(|| self.allowed.check(leaf, usage), Err).map_err(refuse)
    }

    /// rustls has no error that both chooses the alert and carries a reason, so the reason is kept here. Another
    /// library would not look for it.
    fn refuse(&self, failure: DialFailure, reason: String, error: CertificateError) -> rustls::Error {
        if matches!(self.trust, Trust::Watched(_)) {
            return rustls::Error::Other(OtherError(Arc::new(Error(reason))));
        }
        self.reason.get_or_init(|| (failure, reason));
        error.into()
    }
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        match &self.trust {
            Trust::Authorities(authorities) => authorities.subjects(),
            Trust::Watched(_) | Trust::AnyServer => &[],
        }
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.verify(&parse(leaf)?, intermediates, Usage::Client, now)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if matches!(self.trust, Trust::AnyServer) {
            return Ok(ServerCertVerified::assertion());
        }
        let (leaf, host) = (parse(leaf)?, server_name.to_str());
        self.verify(&leaf, intermediates, Usage::Server, now)?;
        if !leaf.covers(&host) && !self.shared_name.as_ref().is_some_and(|name| leaf.covers(name)) {
            let reason =
                format!("the certificate is valid for {}, not {host}; add that to its SANs", leaf.names());
            return Err(self.refuse(DialFailure::WrongName, reason, CertificateError::NotValidForName));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}

/// rustls's own function for this refuses version 1 certificates.
fn verify_tls12_signature(
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Verdict<HandshakeSignatureValid> {
    let leaf = parse(leaf)?;
    match ALGORITHMS.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme) {
        Some((_, algorithms)) if is_signed_by(&leaf, algorithms, message, signed.signature()) => {
            Ok(HandshakeSignatureValid::assertion())
        }
        _ => Err(CertificateError::BadSignature.into()),
    }
}

fn verify_tls13_signature(
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Verdict<HandshakeSignatureValid> {
    verify_tls13_signature_with_raw_key(message, &parse(leaf)?.public_key, signed, &ALGORITHMS)
}

fn parse(der: &CertificateDer<'_>) -> Verdict<Certificate> {
    Certificate::parse(der).ok_or(CertificateError::BadEncoding.into())
}
