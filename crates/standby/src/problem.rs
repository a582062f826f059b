use quorate_cluster::Unserved;
use quorate_disk::Fault;
use quorate_machine::Refusal;

/// Why a standby cannot go on for now: one sentence for the operator.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("this standby's leader has no --standby-of; give it to every member")]
    NoSource,
    #[error("the source cannot be used: {0}")]
    Unreachable(String),
    #[error("a call to the source has failed: {0}")]
    Call(#[from] quorate_client::Error),
    #[error(
        "another standby has fenced the source, and may have been promoted; to take over all the same, promote with --force --overrule"
    )]
    FencedByAnother,
    /// Only a snapshot can bring this standby up to date.
    #[error("the source's changes cannot be followed from here, since {0}")]
    NeedsSeed(&'static str),
    #[error(transparent)]
    Snapshot(#[from] quorate_archive::Error),
    #[error(transparent)]
    Disk(#[from] Fault),
    #[error("this standby cannot write to its own log ({0:?})")]
    Unlogged(Unserved),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Other(String),
}

impl From<Unserved> for Problem {
    fn from(unserved: Unserved) -> Self {
        Self::Unlogged(unserved)
    }
}
