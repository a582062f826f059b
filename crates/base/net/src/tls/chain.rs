//! Whether a certificate descends from a trusted one, by the rules of Go, and so of etcd.
//!
//! webpki cannot be asked this, since it refuses what Go takes and users have: a leaf that is of version 1 or is marked as
//! a CA, and policies that are marked as critical. It checks every signature, and any chain that has name constraints.

use std::cell::Cell;

use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, RawPublicKeyEntity};

use super::certificate::{Certificate, Usage};
use super::protocol::ALGORITHMS;

/// Go's bound on the work that a stranger's chain can cause.
const MOST_SIGNATURES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    /// It begins as in etcd's log, since that is what administrators search for.
    #[error(
        "certificate signed by unknown authority {0}; add that CA to the trusted ones, and put any intermediate CA after the certificate in its file"
    )]
    UnknownIssuer(String),
    #[error("{0}")]
    Other(String),
}

/// The search for one leaf's chain.
pub struct Search<'a> {
    pub trusted: &'a [Certificate],
    pub intermediates: &'a [Certificate],
    pub usage: Usage,
    pub now: UnixTime,
}

impl Search<'_> {
    pub fn verify(&self, leaf: &Certificate) -> Result<(), Flaw> {
        self.check_untrusted(leaf, "certificate")?;
        match self.trusted.iter().any(|trusted| trusted.der == leaf.der) {
            true => Ok(()),
            false => self.extend(leaf, &[], &Cell::new(MOST_SIGNATURES)),
        }
    }

    /// Looks for a way up from the last of `above`, which are the intermediates so far. Of several flaws it returns one
    /// that says more than that the issuer is unknown.
    fn extend(&self, leaf: &Certificate, above: &[&Certificate], budget: &Cell<usize>) -> Result<(), Flaw> {
        let child = above.last().copied().unwrap_or(leaf);
        let mut flaw = Flaw::UnknownIssuer(child.issuer_title.clone());
        let is_new = |it: &&Certificate| it.der != leaf.der && above.iter().all(|used| used.der != it.der);
        let intermediates = self.intermediates.iter().filter(is_new).map(|it| (it, false));
        for (issuer, is_trusted) in self.trusted.iter().map(|it| (it, true)).chain(intermediates) {
            if issuer.subject != child.issuer || budget.replace(budget.get().saturating_sub(1)) == 0 {
                continue;
            }
            let outcome = self.check_link(child, issuer, above.len()).and_then(|()| match is_trusted {
                true => self.check_name_constraints(leaf, above, issuer),
                false => {
                    // Version 1 has no way to say "CA", which only being trusted makes up for.
                    refuse(issuer, "CA", (!issuer.is_ca).then(|| NO_CA.into()))?;
                    self.check_untrusted(issuer, "CA")?;
                    self.extend(leaf, &[above, &[issuer]].concat(), budget)
                }
            });
            match outcome {
                Ok(()) => return Ok(()),
                Err(found) if matches!(flaw, Flaw::UnknownIssuer(_)) => flaw = found,
                Err(_) => {}
            }
        }
        Err(flaw)
    }

    fn check_link(
        &self,
        child: &Certificate,
        issuer: &Certificate,
        intermediates: usize,
    ) -> Result<(), Flaw> {
        let weak_hash = "is signed with SHA-1 or MD5, which can be forged; sign it again with SHA-256";
        refuse(child, "certificate", child.is_signed_with_weak_hash.then(|| weak_hash.into()))?;
        refuse(issuer, "CA", issuer.key_flaw.clone())?;
        // The identifier, which follows the tag and the length of its sequence. Parameters can be written in several ways.
        let named = child.trailer.get(3).and_then(|length| child.trailer.get(2..4 + usize::from(*length)));
        let algorithms = ALGORITHMS
            .all
            .iter()
            .copied()
            .filter(|it| named.is_some_and(|named| it.signature_alg_id().starts_with(named)));
        if !is_signed_by(issuer, &Vec::from_iter(algorithms), &child.signed_part, &child.signature) {
            return Err(Flaw::UnknownIssuer(format!("{}, or by another key of that name", issuer.title)));
        }
        refuse(issuer, "CA", (!issuer.may_issue()).then(|| NO_CA.into()))?;
        let is_too_deep = issuer.max_intermediates.is_some_and(|most| intermediates > most as usize);
        let too_deep =
            "allows fewer intermediate CAs than this chain has; issue it again with a greater pathlen";
        refuse(issuer, "CA", is_too_deep.then(|| too_deep.into()))?;
        refuse(issuer, "CA", self.use_flaw(issuer))
    }

    fn check_untrusted(&self, certificate: &Certificate, kind: &str) -> Result<(), Flaw> {
        let unknown = "has a critical extension that is not supported; issue it again without that, or not marked as critical";
        refuse(certificate, kind, certificate.has_unknown_critical_extension.then(|| unknown.into()))?;
        refuse(certificate, kind, certificate.key_flaw.clone().or_else(|| self.use_flaw(certificate)))
    }

    fn use_flaw(&self, certificate: &Certificate) -> Option<String> {
        let name = if matches!(self.usage, Usage::Server) { "serverAuth" } else { "clientAuth" };
        let misused = || format!("lacks {name} in its extended key usage; issue it again with that");
        certificate.date_flaw(self.now).or_else(|| (!certificate.is_for(self.usage)).then(misused))
    }

    fn check_name_constraints(
        &self,
        leaf: &Certificate,
        above: &[&Certificate],
        root: &Certificate,
    ) -> Result<(), Flaw> {
        let Some(constrained) = above.iter().chain([&root]).find(|it| it.has_name_constraints) else {
            return Ok(());
        };
        let verify = || {
            let anchors = [webpki::anchor_from_trusted_cert(&root.der)?];
            let intermediates = Vec::from_iter(above.iter().map(|it| it.der.clone()));
            EndEntityCert::try_from(&leaf.der)?
                .verify_for_usage(
                    ALGORITHMS.all,
                    &anchors,
                    &intermediates,
                    self.now,
                    UsageChecked,
                    None,
                    None,
                )
                .map(drop)
        };
        let flaw = verify().err().map(|error| match error {
            webpki::Error::NameConstraintViolation => {
                format!("may not vouch for all of the SANs {}; keep to its name constraints", leaf.names())
            }
            _ => "has name constraints, which are checked only for a certificate of version 3 that is no CA, in a chain \
                  with no critical policies; issue one of that kind".into(),
        });
        refuse(constrained, "CA", flaw)
    }
}

const NO_CA: &str =
    "may not sign certificates; issue it again with CA:TRUE, and keyCertSign in any key usage";

fn refuse(certificate: &Certificate, kind: &str, flaw: Option<String>) -> Result<(), Flaw> {
    flaw.map_or(Ok(()), |flaw| Err(Flaw::Other(format!("the {kind} {} {flaw}", certificate.title))))
}

struct UsageChecked;

impl ExtendedKeyUsageValidator for UsageChecked {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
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
