//! Tying a peer's certificate to the address that it calls from.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use tokio::task::JoinSet;

use super::certificate::Certificate;

/// Passes if the certificate lists the address, lists a name for it, or lists nothing at all.
pub async fn check(certificate: &Certificate, source: IpAddr) -> io::Result<()> {
    let Certificate { addresses, dns_names, .. } = certificate;
    if addresses.contains(&source) || certificate.has_no_names() {
        return Ok(());
    }
    // All at once, so that a name whose lookup hangs does not hold up one that matches.
    let mut lookups = JoinSet::new();
    for name in dns_names.iter().filter(|name| !name.starts_with("*.")) {
        let name = name.clone();
        lookups.spawn_blocking(move || resolves_to(&name, source));
    }
    if !dns_names.is_empty() {
        let patterns = dns_names.clone();
        lookups.spawn_blocking(move || {
            dns_lookup::lookup_addr(&source).is_ok_and(|name| matches_any(&patterns, &name))
        });
    }
    while let Some(outcome) = lookups.join_next().await {
        if matches!(outcome, Ok(true)) {
            return Ok(());
        }
    }
    let reason = format!(
        "{source} does not match any of its certificate's SANs ({}); add it to them or set \
         --peer-skip-client-san-verification",
        certificate.names()
    );
    Err(io::Error::new(io::ErrorKind::PermissionDenied, reason))
}

fn resolves_to(name: &str, source: IpAddr) -> bool {
    (name, 0)
        .to_socket_addrs()
        .is_ok_and(|mut found| found.any(|address| address.ip().to_canonical() == source))
}

/// Here alone etcd lets a wildcard stand for several labels.
fn matches_any(patterns: &[String], name: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    patterns
        .iter()
        .any(|pattern| *pattern == name || (pattern.starts_with("*.") && name.ends_with(&pattern[1..])))
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_match_whole_labels_of_a_reverse_lookup() {
        let patterns = ["*.etcd.local".to_owned(), "solo".to_owned()];
        for (name, expected) in [
            ("M1.etcd.local.", true),
            ("a.b.etcd.local", true),
            ("solo", true),
            ("etcd.local", false),
            ("notetcd.local", false),
            ("a.solo", false),
        ] {
            assert_eq!(super::matches_any(&patterns, name), expected, "{name}");
        }
    }
}
