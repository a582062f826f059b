//! Why a peer cannot be reached, and the remedy for each cause.

use quorate_net::DialFailure;

use super::Finding;

#[derive(Clone, Copy)]
pub(super) enum Symptom {
    Dial(DialFailure),
    /// The peer answers, with another cluster id.
    OtherCluster,
    Unknown,
}

impl Symptom {
    /// For a failure that a member has met. It goes by the words, since `PeerTime` carries nothing else.
    pub(super) fn of_report(problem: &str) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| problem.contains(phrase));
        if says(&["is valid for"]) {
            Self::Dial(DialFailure::WrongName)
        } else if says(&["cluster ID mismatch"]) {
            Self::OtherCluster
        } else if says(&["certificate", "TLS", "corrupt message"]) {
            Self::Dial(DialFailure::Tls)
        } else if says(&["refused"]) {
            Self::Dial(DialFailure::Refused)
        } else if says(&["timed out", "deadline", "unreachable", "No route", "resolve", "lookup"]) {
            Self::Dial(DialFailure::Unreachable)
        } else {
            Self::Unknown
        }
    }
}

pub(super) fn explain_silence(name: &str, symptom: Symptom, failure: &str) -> Finding {
    let (check, remedy) = match symptom {
        Symptom::Dial(DialFailure::WrongName) => {
            ("certificate-names", "issue it a peer certificate that names the host of its peer URL")
        }
        Symptom::OtherCluster => (
            "founding-flags",
            "give all founders the same --initial-cluster and --initial-cluster-token; one that has started \
             with others also needs an empty data folder",
        ),
        Symptom::Dial(DialFailure::Tls) => (
            "peer-tls",
            "give all members https peer URLs, and current certificates from the CA in --peer-trusted-ca-file",
        ),
        Symptom::Dial(DialFailure::Refused) => {
            ("unreachable-port", "start it, and see that its --listen-peer-urls has that address and port")
        }
        Symptom::Dial(DialFailure::Unreachable) => (
            "unreachable-port",
            "see that its machine is up, that the name resolves, and that no firewall drops that port",
        ),
        Symptom::Unknown => {
            ("silent-member", "read its log; if it is gone for good, use `quorate member replace`")
        }
    };
    Finding::problem(check, format!("{name} cannot be reached: {failure}"), remedy)
}
