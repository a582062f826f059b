//! How a member finds that its cluster has been recovered without it, and gives way.
//!
//! No two machines' clocks are compared. So a member cannot tell whether writes that the survivor lacked came before the
//! recovery, when they were knowingly given up, or after it. It gives up only those that were still on their way to the
//! survivor. With any others it neither gives way nor starts, and a person decides.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_consensus::{Timing, greet};
use quorate_disk::Fault;
use quorate_machine::Operation;
use quorate_planted::planted;
use quorate_protocol::{Birth, Hello, LONGEST_LEASE_STEP, Position, Round, Term};
use quorate_replica::Replica;
use quorate_wal::Reader;
use tokio::time::timeout;

use crate::{
    error::{Error, Kind},
    settings::Settings,
};

const BATCH_BYTES: usize = 1 << 20;

/// Goes through the entries that the survivor lacks, and tells a follower's usual lag from more.
///
/// The lag is measured in the steps of the lease clock, which one leader took on its own monotonic clock. So soon after
/// its last entry the survivor still had that leader, and cannot have begun a recovery.
struct Lag {
    survivors_term: Term,
    usual: Duration,
    so_far: Duration,
}

impl Lag {
    fn after(kept: Position, timing: Timing) -> Self {
        Self {
            survivors_term: kept.term,
            usual: timing.election_timeout.min(LONGEST_LEASE_STEP) / 2,
            so_far: Duration::ZERO,
        }
    }

    /// Whether the next round holds a write that may have been acknowledged after the recovery.
    fn is_exceeded_by(&mut self, term: Term, round: Round) -> bool {
        // Neither a renewal nor a compaction is data that anybody could miss.
        let is_write = |it: Operation| {
            it.changes_data() && !matches!(it, Operation::RenewLease(_) | Operation::Compact(_))
        };
        self.so_far = self.so_far.saturating_add(Duration::from_millis(round.lease_step_ms));
        (term != self.survivors_term || self.so_far >= self.usual) && round.operations().any(is_write)
    }
}

/// Why this member must stop, if `theirs` tells of a recovery of the cluster with this `birth`.
pub(super) fn verdict(
    settings: &Settings,
    replica: &Replica,
    log: &Reader,
    birth: Birth,
    theirs: &Hello,
) -> Option<Error> {
    let recovery = theirs.recoveries.iter().find(|recovery| recovery.former_birth == Some(birth))?;
    if planted!("trust-the-survivors-clock") && replica.published().state.written_unix_ms > recovery.unix_ms {
        return None;
    }
    let problem =
        format!("the cluster has been recovered without this member's data, at {}", theirs.address());
    let written_beyond = |kept| has_written_beyond(log, replica.applied(), kept, settings.timing);
    Some(match recovery.kept.map_or(Ok(true), written_beyond) {
        Ok(false) => Error::of_kind(Kind::LeftBehind(Box::new(theirs.clone())), problem),
        Ok(true) => Error::new(format!(
            "{problem}, and this member may hold acknowledged writes that the recovery lacks; to give those up and \
             rejoin, move the folder {:?} aside, and to keep them instead, stop the recovered members, move aside their \
             folders and run `quorate recover --data-dir` here",
            settings.places.member.path()
        )),
        Err(fault) => fault.into(),
    })
}

/// Whether this member has applied a write that a log which ends at `kept` lacks, other than by the usual lag.
fn has_written_beyond(
    log: &Reader,
    applied: Option<Position>,
    kept: Position,
    timing: Timing,
) -> Result<bool, Fault> {
    let is_lacked = |at: Position| at.term > kept.term || at.index > kept.index;
    let Some(last) = applied.filter(|applied| is_lacked(*applied)).map(|applied| applied.index.0) else {
        return Ok(false);
    };
    if log.purged().is_some_and(|purged| is_lacked(purged.into())) {
        return Ok(true);
    }
    let lacked =
        (0..=last).rev().take_while(|index| log.position(*index).is_some_and(|at| is_lacked(at.into())));
    let (mut next, mut lag) = (lacked.last().unwrap_or(last), Lag::after(kept, timing));
    while next <= last {
        let entries = log.read(next..last + 1, BATCH_BYTES)?;
        let Some(newest) = entries.last() else { return Ok(true) };
        next = newest.position.index + 1;
        for entry in entries {
            let term = Term(entry.position.term);
            if Round::of_entry(entry).is_some_and(|round| lag.is_exceeded_by(term, round)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Asks the others before Raft runs, or a lost majority that returns together would have a leader again before it
/// heard the news. `ours` is the greeting of a member that is still starting.
pub(crate) async fn check_not_left_behind(
    settings: &Settings,
    replica: &Replica,
    log: &Reader,
    birth: Birth,
    ours: &Hello,
    mut urls: Vec<String>,
) -> Result<(), Error> {
    let mut outcome = Ok(());
    let ask_all = async {
        if let Some(discovery) = &settings.discovery {
            urls.extend((discovery.lookup)().await.unwrap_or_default());
        }
        let mut answers: FuturesUnordered<_> =
            urls.iter().map(|url| greet(&settings.dialer, url, ours.clone())).collect();
        while let Some(answer) = answers.next().await {
            let Ok((_, theirs)) = answer else { continue };
            // Its own cluster serves, and so was not lost.
            if theirs.is_serving && theirs.birth == Some(birth) {
                outcome = Ok(());
                break;
            }
            if let Some(error) = verdict(settings, replica, log, birth, &theirs) {
                outcome = Err(error);
            }
        }
    };
    timeout(settings.timing.listening_time() / 2, ask_all).await.ok();
    outcome
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use quorate_machine::MemberId;
    use quorate_protocol::{Batch, Nonce};

    use super::*;
    use crate::samples::TIMING;

    fn round(lease_step_ms: u64, operation: Operation) -> Round {
        let batch = Batch::of_operations(Nonce(1), MemberId(1), [operation]).encode_to_vec().into();
        Round { lease_step_ms, batches: vec![batch], ..Round::default() }
    }

    #[test]
    fn only_writes_that_were_on_their_way_to_the_survivor_are_given_up() {
        let (put, after_the_survivor) =
            (|| Operation::Put(Default::default()), || Lag::after(Position::new(3, 10), TIMING));
        let mut lag = after_the_survivor();
        // The survivor's leader takes a write 0.1 s after the survivor's last entry.
        assert!(!lag.is_exceeded_by(Term(3), round(100, put())));
        // It goes on for a second, but only renews a lease.
        assert!(!lag.is_exceeded_by(Term(3), round(1000, Operation::RenewLease(1))));
        // By its next write the survivor may have been recovered.
        assert!(lag.is_exceeded_by(Term(3), round(0, put())));
        // Another leader's clock says nothing of how much later that was.
        assert!(after_the_survivor().is_exceeded_by(Term(4), round(0, put())));
    }
}
