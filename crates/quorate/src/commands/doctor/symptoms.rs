//! Telling failures apart. It goes by their words, since members report theirs as text.

use super::Finding;

fn has_any(failure: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| failure.contains(phrase))
}

/// Whether an endpoint has given this command no answer, rather than turned it away.
pub(super) fn is_silence(failure: &str) -> bool {
    has_any(
        failure,
        &["Connection refused", "no answer", "timed out", "No route", "is unreachable", "lookup"],
    )
}

/// From a failure to greet a peer.
pub(super) fn explain_silence(name: &str, failure: &str) -> Finding {
    let says = |phrases: &[&str]| has_any(failure, phrases);
    let (check, remedy) = if says(&["is valid for"]) {
        ("certificate-names", "issue it a peer certificate that names the host of its peer URL")
    } else if says(&["cluster ID mismatch"]) {
        let remedy = "give all founders the same --initial-cluster and --initial-cluster-token; one that has started \
                      with others also needs an empty data folder";
        ("founding-flags", remedy)
    } else if says(&["certificate", "TLS", "corrupt message"]) {
        (
            "peer-tls",
            "give all members https peer URLs, and current certificates from the CA in --peer-trusted-ca-file",
        )
    } else if says(&["refused"]) {
        ("unreachable-port", "start it, and see that its --listen-peer-urls has that address and port")
    } else if says(&["timed out", "deadline", "unreachable", "No route", "resolve", "lookup"]) {
        (
            "unreachable-port",
            "see that its machine is up, that the name resolves, and that no firewall drops that port",
        )
    } else {
        ("silent-member", "read its log; if it is gone for good, use `quorate member replace`")
    };
    Finding::problem(check, format!("{name} cannot be reached: {failure}"), remedy)
}
