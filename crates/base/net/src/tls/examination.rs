//! Finding what is wrong with a member's own certificates, before anybody is refused for it.

use rustls::pki_types::UnixTime;
use rustls::sign::CertifiedKey;

use super::authorities::Authorities;
use super::certificate::{Certificate, Usage};
use super::chain::Flaw;
use super::watched::Watched;
use super::{Role, Settings, Tls};

impl Tls {
    /// For the files as they are now, each reason why others will refuse this member or be refused, with its remedy.
    pub fn flaws(&self) -> Vec<String> {
        let Settings { role, identity, dialing_identity, authorities, is_self_signed, .. } = &*self.0;
        let (now, trusted) = (UnixTime::now(), authorities.as_ref().map(Watched::current));
        if let Some(flaw) = trusted.as_ref().and_then(|trusted| trusted.date_flaw(now)) {
            return vec![format!("{}: {flaw}", role.flag("trusted-ca-file"))];
        }
        let mut shown = vec![("cert-file", identity, Usage::Server)];
        match dialing_identity {
            Some(dialing) => shown.push(("client-cert-file", dialing, Usage::Client)),
            None if *role == Role::Peer && trusted.is_some() => {
                shown.push(("cert-file", identity, Usage::Client))
            }
            None => {}
        }
        let examine = |(flag, identity, usage): (&str, &Watched<CertifiedKey>, _)| {
            Some(format!(
                "{}: {}",
                role.flag(flag),
                self.flaw_of(&identity.current(), trusted.as_deref(), usage, now)?
            ))
        };
        let mut flaws = Vec::from_iter(shown.into_iter().filter(|_| !is_self_signed).filter_map(examine));
        flaws.dedup();
        flaws
    }

    fn flaw_of(
        &self,
        identity: &CertifiedKey,
        trusted: Option<&Authorities>,
        usage: Usage,
        now: UnixTime,
    ) -> Option<String> {
        let chain = Vec::from_iter(identity.cert.iter().filter_map(|link| Certificate::parse(link)));
        let (leaf, intermediates) = chain.split_first()?;
        let is_for_peers = self.0.role == Role::Peer;
        // Where others judge it by CAs that this member does not have, it cannot tell which of the rest they need.
        let intermediates = if is_for_peers && trusted.is_some() { intermediates } else { &[] };
        match trusted.unwrap_or(&Authorities::new(Vec::new())).verify(leaf, intermediates, usage, now) {
            Err(Flaw::Other(flaw)) => return Some(flaw),
            // Clients may well trust another CA than the one that signs them. Peers hardly do.
            Err(flaw) if is_for_peers && trusted.is_some() && leaf.subject != leaf.issuer => {
                return Some(flaw.to_string());
            }
            _ => {}
        }
        (matches!(usage, Usage::Server) && is_for_peers && leaf.has_no_names()).then(|| {
            format!("the certificate {} has no SANs, and its CN does not count; issue it with a SAN for the host of each peer URL", leaf.title)
        })
    }

    /// Logs the flaws, if the files have changed since the last call.
    pub(super) fn warn_of_flaws(&self) {
        let Settings { identity, dialing_identity, authorities, examined, .. } = &*self.0;
        let loads = identity.loads()
            + dialing_identity.as_ref().map_or(0, Watched::loads)
            + authorities.as_ref().map_or(0, Watched::loads);
        if examined.swap(loads, std::sync::atomic::Ordering::Relaxed) != loads {
            for problem in self.flaws() {
                tracing::warn!(problem, "TLS connections will fail");
            }
        }
    }
}
