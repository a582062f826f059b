//! The steps of a promotion. To drain the source is to fence it, and then copy all that it wrote before the fence.
//!
//! [`begin`] says whether to drain. A drain takes its [`preparations`], raises the fence, copies the rest and ends
//! with [`check_fence`]. [`conclude`] then says whether to promote.

use std::time::Duration;

use quorate_machine::{Attempt, Role};
use quorate_store::Revision;

/// How long a forced promotion tries to lose nothing after all.
const FORCED_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("this cluster has a CORRUPT alarm; mend that first")]
    Corrupt,
    #[error("the source is a standby itself; promote that one first")]
    SourceIsStandby,
    #[error("the source's fence did not hold; try again")]
    FenceBroken,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Start {
    /// Without `patience`, for as long as the copy advances.
    Drain { patience: Option<Duration> },
    /// This cluster is a fenced or superseded primary, which has no source to drain.
    Promote,
}

/// What is done before the fence, while the source still takes writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Preparation {
    CheckV2,
    CatchUp,
    CompareKeys,
    CopyTables,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Drain {
    /// With the source's last revision.
    Complete(Revision),
    FencedByAnother,
    Failed,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Without `drained`, the source's last writes may be lost.
    Promote {
        drained: Option<Revision>,
    },
    /// Record the epoch that the other standby may have taken, and then promote to one above it.
    Overrule {
        rival_epoch: u64,
    },
    Abandon,
}

pub(crate) fn begin(attempt: Attempt, role: Role, is_corrupt: bool) -> Result<Start, Obstacle> {
    match attempt.force {
        _ if is_corrupt => Err(Obstacle::Corrupt),
        false => Ok(Start::Drain { patience: None }),
        true if role == Role::Standby => Ok(Start::Drain { patience: Some(FORCED_PATIENCE) }),
        true => Ok(Start::Promote),
    }
}

/// They end by catching up again, since writers wait from the fence until the standby has the rest.
pub(crate) fn preparations(attempt: Attempt, source: Role) -> Result<&'static [Preparation], Obstacle> {
    use Preparation::*;
    match source {
        _ if attempt.force => Ok(&[]),
        Role::Standby => Err(Obstacle::SourceIsStandby),
        _ => Ok(&[CheckV2, CatchUp, CompareKeys, CopyTables, CatchUp]),
    }
}

/// `fence` and `revision` are the source's at the end of the drain. Somebody may have disarmed etcd's alarm meanwhile.
pub(crate) fn check_fence(
    attempt: Attempt,
    drained: Revision,
    fence: u64,
    revision: Revision,
) -> Result<(), Obstacle> {
    if (fence, revision) == (attempt.token, drained) { Ok(()) } else { Err(Obstacle::FenceBroken) }
}

/// `epoch` is this cluster's after the drain.
pub(crate) fn conclude(attempt: Attempt, epoch: u64, drain: Drain) -> Verdict {
    match drain {
        Drain::Complete(revision) => Verdict::Promote { drained: Some(revision) },
        Drain::FencedByAnother if attempt.force && attempt.overrule => {
            Verdict::Overrule { rival_epoch: epoch + 1 }
        }
        Drain::Failed if attempt.force => Verdict::Promote { drained: None },
        Drain::FencedByAnother | Drain::Failed => Verdict::Abandon,
    }
}

#[cfg(test)]
mod tests {
    use super::{Preparation::*, *};

    const PLANNED: Attempt = Attempt { token: 7, force: false, overrule: false };
    const FORCED: Attempt = Attempt { force: true, ..PLANNED };
    const OVERRULING: Attempt = Attempt { overrule: true, ..FORCED };
    const LAST: Revision = Revision(40);
    const LOSSLESS: Verdict = Verdict::Promote { drained: Some(LAST) };

    #[test]
    fn a_planned_promotion_checks_everything_before_the_fence_and_loses_nothing() {
        assert_eq!(begin(PLANNED, Role::Standby, false), Ok(Start::Drain { patience: None }));
        assert_eq!(
            preparations(PLANNED, Role::Primary).unwrap(),
            [CheckV2, CatchUp, CompareKeys, CopyTables, CatchUp]
        );
        assert_eq!(check_fence(PLANNED, LAST, PLANNED.token, LAST), Ok(()));
        assert_eq!(conclude(PLANNED, 0, Drain::Complete(LAST)), LOSSLESS);
    }

    #[test]
    fn a_planned_promotion_is_abandoned_if_the_fence_is_lifted_or_a_write_passes_it() {
        assert_eq!(check_fence(PLANNED, LAST, 0, LAST), Err(Obstacle::FenceBroken));
        assert_eq!(check_fence(PLANNED, LAST, PLANNED.token, LAST.next()), Err(Obstacle::FenceBroken));
        assert_eq!(conclude(PLANNED, 0, Drain::Failed), Verdict::Abandon);
    }

    #[test]
    fn a_forced_promotion_tries_briefly_to_drain_and_goes_on_either_way() {
        assert_eq!(begin(FORCED, Role::Standby, false), Ok(Start::Drain { patience: Some(FORCED_PATIENCE) }));
        assert!(preparations(FORCED, Role::Primary).unwrap().is_empty());
        assert_eq!(conclude(FORCED, 0, Drain::Complete(LAST)), LOSSLESS);
        assert_eq!(conclude(FORCED, 0, Drain::Failed), Verdict::Promote { drained: None });
    }

    #[test]
    fn only_overruling_passes_the_fence_of_another_standby() {
        assert_eq!(conclude(PLANNED, 3, Drain::FencedByAnother), Verdict::Abandon);
        assert_eq!(conclude(FORCED, 3, Drain::FencedByAnother), Verdict::Abandon);
        assert_eq!(conclude(OVERRULING, 3, Drain::FencedByAnother), Verdict::Overrule { rival_epoch: 4 });
    }

    #[test]
    fn a_fenced_primary_is_forced_without_a_drain() {
        assert_eq!(begin(FORCED, Role::Fenced, false), Ok(Start::Promote));
    }

    #[test]
    fn a_chain_of_standbys_is_promoted_in_order_and_a_corrupt_cluster_never() {
        assert_eq!(preparations(PLANNED, Role::Standby), Err(Obstacle::SourceIsStandby));
        assert_eq!(begin(OVERRULING, Role::Standby, true), Err(Obstacle::Corrupt));
    }
}
