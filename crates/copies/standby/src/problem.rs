use quorate_consensus::Unserved;
use quorate_disk::Fault;
use quorate_machine::Refusal;

use crate::decide::promotion::Obstacle;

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
    Promotion(#[from] Obstacle),
    #[error(transparent)]
    Snapshot(#[from] quorate_etcd_files::Error),
    #[error(transparent)]
    Disk(#[from] Fault),
    #[error("this standby cannot write to its own log ({})", describe(*.0))]
    Unlogged(Unserved),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Other(String),
}

fn describe(unserved: Unserved) -> &'static str {
    match unserved {
        Unserved::TimedOut => "the write timed out",
        Unserved::OutcomeLost => "the write's outcome is unknown",
        Unserved::Overloaded => "too many writes are waiting",
        Unserved::Stopped => "the member is stopping",
    }
}

impl From<Unserved> for Problem {
    fn from(unserved: Unserved) -> Self {
        Self::Unlogged(unserved)
    }
}
