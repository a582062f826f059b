//! The trusted certificates, and whether another certificate descends from them.
//!
//! webpki builds and checks chains. Around it are the places where Go, and so etcd, differs: Go holds a root
//! to its own dates and limits, and it accepts three kinds of leaf that webpki does not.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use rustls::{CertificateError, DistinguishedName};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity, VerifiedPath};

use super::certificate::{Certificate, Usage, refusal};
use super::protocol::ALGORITHMS;
use super::watched::Contents;
use crate::Error;

#[derive(Debug)]
pub struct Authorities {
    trusted: Vec<Trusted>,
    subjects: Vec<DistinguishedName>,
}

#[derive(Debug)]
struct Trusted {
    certificate: Certificate,
    /// `None` if it is trusted for itself only: its key must not be able to vouch for other names.
    anchor: Option<TrustAnchor<'static>>,
}

impl Authorities {
    pub fn parse(contents: Contents<'_>) -> Result<Self, Error> {
        Certificate::parse_pem(contents).map(Self::new)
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

    fn new(certificates: Vec<Certificate>) -> Self {
        let subjects = certificates.iter().map(|certificate| certificate.subject.clone().into()).collect();
        let trust = |certificate: Certificate| {
            let anchor =
                webpki::anchor_from_trusted_cert(&certificate.der).ok().map(|anchor| anchor.to_owned());
            Trusted { anchor: anchor.filter(|_| certificate.may_issue()), certificate }
        };
        Self { trusted: certificates.into_iter().map(trust).collect(), subjects }
    }

    /// When the last of the certificates expires, since a bundle holds an old CA beside the one that replaces it.
    pub fn expiry(&self) -> Option<i64> {
        self.trusted.iter().map(|trusted| trusted.certificate.expiry()).max()
    }

    /// Sent to clients, so that one with several certificates can choose.
    pub fn subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    pub fn verify(
        &self,
        leaf: &Certificate,
        intermediates: &[CertificateDer<'_>],
        usage: Usage,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        if !leaf.is_valid_at(now) {
            return Err(refusal("the certificate has expired or is not valid yet"));
        }
        if !leaf.is_for(usage) {
            return Err(refusal(match usage {
                Usage::Server => "the certificate's extended key usage lacks serverAuth",
                Usage::Client => "the certificate's extended key usage lacks clientAuth",
            }));
        }
        let issuers = self.issuers(usage, now);
        let is_pinned = self.trusted.iter().any(|trusted| trusted.certificate.der == leaf.der);
        if !(is_pinned || leaf.is_version_1 || leaf.is_ca) {
            return verify_chain(leaf, intermediates, &issuers, usage, now).map_err(|error| match error {
                webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer.into(),
                error => refusal(format!("the certificate chain is not acceptable: {error}")),
            });
        }
        if leaf.has_unknown_critical_extension {
            return Err(CertificateError::UnhandledCriticalExtension.into());
        }
        // Only webpki can check name constraints, so a CA that has them cannot vouch here.
        let mut unconstrained = issuers.iter().filter(|(_, anchor)| anchor.name_constraints.is_none());
        if is_pinned || unconstrained.any(|(issuer, _)| has_signed(issuer, leaf)) {
            return Ok(());
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    fn issuers(&self, usage: Usage, now: UnixTime) -> Vec<Issuer<'_>> {
        self.trusted
            .iter()
            .filter(|trusted| trusted.certificate.is_valid_at(now) && trusted.certificate.is_for(usage))
            .filter_map(|trusted| Some((&trusted.certificate, trusted.anchor.as_ref()?)))
            .collect()
    }
}

type Issuer<'a> = (&'a Certificate, &'a TrustAnchor<'static>);

fn verify_chain(
    leaf: &Certificate,
    intermediates: &[CertificateDer<'_>],
    issuers: &[Issuer<'_>],
    usage: Usage,
    now: UnixTime,
) -> Result<(), webpki::Error> {
    let anchors: Vec<_> = issuers.iter().map(|&(_, anchor)| anchor.clone()).collect();
    let usage = match usage {
        Usage::Server => KeyUsage::server_auth(),
        Usage::Client => KeyUsage::client_auth(),
    };
    let check_length = |path: &VerifiedPath<'_>| {
        let length = path.intermediate_certificates().count();
        let permits = |(root, anchor): &Issuer<'_>| {
            *anchor == path.anchor() && root.max_intermediates.is_none_or(|limit| length <= limit as usize)
        };
        issuers.iter().any(permits).then_some(()).ok_or(webpki::Error::PathLenConstraintViolated)
    };
    EndEntityCert::try_from(&leaf.der)?
        .verify_for_usage(ALGORITHMS.all, &anchors, intermediates, now, usage, None, Some(&check_length))
        .map(drop)
}

fn has_signed(issuer: &Certificate, leaf: &Certificate) -> bool {
    issuer.subject == leaf.issuer && is_signed_by(issuer, ALGORITHMS.all, &leaf.signed_part, &leaf.signature)
}

/// Whether `signer`'s key made `signature` with any of `algorithms`.
pub fn is_signed_by(
    signer: &Certificate,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(&signer.public_key).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}
