//! How a member finds that its cluster has been recovered without it, and gives way.
//!
//! No two machines' clocks are compared. So a member cannot tell whether writes that the survivor lacked came before the
//! recovery, when they were knowingly given up, or after it. It gives up only those that were still on their way to the
//! survivor. With any others it neither gives way nor starts, and a person decides.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Operation, State};
use quorate_planted::planted;
use tokio::time::timeout;

use super::hello_while_starting;
use crate::{
    Error,
    error::Kind,
    node::{Core, Local},
    peer::{greet, wire::Hello},
    raft::Position,
    sequencer::{LONGEST_LEASE_STEP, Round},
};

const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Recovery {
    #[prost(fixed64, tag = 1)]
    pub(crate) former_birth: u64,
    /// Only release 0.1 reads it.
    #[prost(uint64, tag = 2)]
    pub(crate) unix_ms: u64,
    /// Where the survivor's log ended. `None` from release 0.1.
    #[prost(message, optional, tag = 3)]
    pub(crate) kept: Option<Position>,
}

/// Why this member must stop, if `theirs` tells of a recovery of its cluster.
fn verdict(local: &Local, theirs: &Hello) -> Option<Error> {
    let birth = local.birth();
    let recovery = theirs.recoveries.iter().find(|recovery| recovery.former_birth == birth && birth != 0)?;
    if planted!("trust-the-survivors-clock")
        && local.replica.published().state.written_unix_ms > recovery.unix_ms
    {
        return None;
    }
    let problem =
        format!("the cluster has been recovered without this member's data, at {:?}", theirs.peer_urls);
    Some(match recovery.kept.map_or(Ok(true), |kept| has_written_beyond(local, kept)) {
        Ok(false) => Error::of_kind(Kind::Outlived(Box::new(theirs.clone())), problem),
        Ok(true) => Error::new(format!(
            "{problem}, and this member may hold acknowledged writes that the recovery lacks; to give those up and \
             rejoin, move the folder {:?} aside, and to keep them instead, stop the recovered members, empty their \
             folders and run `quorate recover --data-dir` here",
            local.settings.data_dir.path()
        )),
        Err(fault) => fault.into(),
    })
}

/// Whether it has applied a write that a log which ends at `kept` lacks, other than by a follower's usual lag.
///
/// That lag is measured in the steps of the lease clock, which one leader took on its own monotonic clock. So soon after
/// its last entry the survivor still had that leader, and cannot have begun a recovery.
fn has_written_beyond(local: &Local, kept: Position) -> Result<bool, Fault> {
    let is_lacked = |at: &quorate_wal::Position| at.term > kept.term || at.index > kept.index;
    let Some(applied) = local.replica.applied().filter(|applied| is_lacked(&(*applied).into())) else {
        return Ok(false);
    };
    if local.log.purged().is_some_and(|purged| is_lacked(&purged)) {
        return Ok(true);
    }
    let lacked = (0..=applied.index)
        .rev()
        .take_while(|index| local.log.position(*index).as_ref().is_some_and(is_lacked));
    let mut next = lacked.last().unwrap_or(applied.index);
    let (usual_lag, mut lag) = (local.settings.election_timeout.min(LONGEST_LEASE_STEP) / 2, Duration::ZERO);
    // A lease that is given up was only being kept alive, and compaction is not data.
    let is_write =
        |it: Operation| it.changes_data() && !matches!(it, Operation::RenewLease(_) | Operation::Compact(_));
    while next <= applied.index {
        let entries = local.log.read(next..applied.index + 1, BATCH_BYTES)?;
        let Some(last) = entries.last() else { return Ok(true) };
        next = last.position.index + 1;
        for entry in entries {
            let is_of_another_leader = entry.position.term != kept.term;
            let Some(round) = Round::of_entry(entry) else { continue };
            lag = lag.saturating_add(Duration::from_millis(round.lease_step_ms));
            if (is_of_another_leader || lag >= usual_lag) && round.operations().any(is_write) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Not while it has a leader, which may have acknowledged writes that this member has yet to apply. Nor does a member
/// that is running stop for writes of its own: it may be in no more than an election.
pub(crate) fn yield_to_recovered(core: &Core, theirs: &Hello) {
    if core.leadership.borrow().leader.is_none()
        && let Some(error) = verdict(core, theirs).filter(|error| error.kind != Kind::Final)
    {
        core.halt.report(error);
    }
}

/// Before Raft runs, or a lost majority that returns together would have a leader again before it heard the news.
pub(crate) async fn check_not_outlived(local: &Local, state: &State) -> Result<(), Error> {
    let (settings, birth, mut outcome) = (&local.settings, local.birth(), Ok(()));
    if birth == 0 {
        return Ok(());
    }
    let ours = hello_while_starting(settings, Some(&local.identity));
    let ask_all = async {
        let others = state.members.list.iter().filter(|member| member.id != local.identity.member_id);
        let mut urls: Vec<String> = others.flat_map(|member| member.peer_urls.clone()).collect();
        if let Some(discovery) = &settings.discovery {
            urls.extend((discovery.lookup)().await.unwrap_or_default());
        }
        let mut answers: FuturesUnordered<_> =
            urls.iter().map(|url| greet(&settings.dialer, url, ours.clone())).collect();
        while let Some(answer) = answers.next().await {
            let Ok((_, theirs)) = answer else { continue };
            if theirs.is_serving && theirs.birth == birth {
                outcome = Ok(());
                break;
            }
            if let Some(error) = verdict(local, &theirs) {
                outcome = Err(error);
            }
        }
    };
    timeout(settings.listening_time() / 2, ask_all).await.ok();
    outcome
}
