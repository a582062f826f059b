//! Why a peer cannot be reached, and the remedy for each cause.

use quorate_net::DialFailure;
use quorate_proto::quoratepb::{Finding, PeerFailure};

use crate::findings::problem;

#[derive(Clone, Copy)]
pub enum Symptom {
    Dial(DialFailure),
    /// The peer answers, with another cluster id.
    OtherCluster,
    Unknown,
}

impl Symptom {
    /// For a failure that a member has met.
    pub fn of_report(failure: PeerFailure) -> Self {
        match failure {
            PeerFailure::Refused => Self::Dial(DialFailure::Refused),
            PeerFailure::Unreachable => Self::Dial(DialFailure::Unreachable),
            PeerFailure::WrongName => Self::Dial(DialFailure::WrongName),
            PeerFailure::Tls => Self::Dial(DialFailure::Tls),
            PeerFailure::OtherCluster => Self::OtherCluster,
            PeerFailure::Other => Self::Unknown,
        }
    }
}

pub fn explain_silence(name: &str, symptom: Symptom, failure: &str) -> Finding {
    let (check, remedy) = match symptom {
        Symptom::Dial(DialFailure::WrongName) => {
            ("certificate-names", "issue it a peer certificate that names the host of its peer URL")
        }
        Symptom::OtherCluster => (
            "founding-flags",
            "give all founders the same --initial-cluster and --initial-cluster-token; one that has started \
             with others also needs another --data-dir, and its old folder may hold the only copy of some data",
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
    problem(check, format!("{name} cannot be reached: {failure}"), remedy)
}
