//! openraft, fitted to our log, state machine and network.

mod format;
mod log;
mod network;
mod pacing;
mod runtime;
mod state_machine;
mod trim;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
pub(crate) use format::{
    Position, Seat, Seating, Vote, founding_entry, from_stored, sole_seating, to_stored,
};
pub(crate) use log::{LOST_WRITES, Log};
pub(crate) use network::Network;
use openraft::{
    SnapshotPolicy,
    async_runtime::WatchReceiver,
    impls::{BoxedErrorSource, InlineBatch, OneshotResponder},
    type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf},
    vote::leader_id_std::{CommittedLeaderId, LeaderId},
};
pub(crate) use state_machine::{SnapshotData, StateMachine};
pub(crate) use trim::trim_log;

use crate::{Error, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Types;

impl openraft::RaftTypeConfig for Types {
    type D = Payload;
    type R = ();
    type NodeId = u64;
    type Node = Seat;
    type Term = u64;
    /// One leader a term, which is what lets a member learn the fate of a write it forwarded.
    type LeaderId = LeaderId<u64, u64>;
    type Vote = openraft::Vote<Self::LeaderId>;
    type Payload = openraft::EntryPayload<Payload, u64, Seat>;
    type Entry = openraft::Entry<CommittedLeaderId<u64>, Self::Payload>;
    type AsyncRuntime = runtime::Runtime;
    type Responder<T: Send + 'static> = OneshotResponder<Self, T>;
    type Batch<T: Send + 'static> = InlineBatch<T>;
    type ErrorSource = BoxedErrorSource;
}

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type RaftVote = VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, Seat>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;

/// An encoded [`Round`](crate::sequencer::Round). It is never printed: it holds users' data.
#[derive(Clone)]
pub(crate) struct Payload(pub(crate) Bytes);

impl fmt::Display for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub(crate) fn metrics(raft: &Raft) -> Metrics {
    raft.metrics().borrow_watched().clone()
}

/// Whether the disk behind a seat has lately answered this leader. The member's process may answer while that
/// disk is gone, which a newer seat of the same member gives away.
pub(crate) fn is_live(metrics: &Metrics, raft_id: u64, within: Duration) -> bool {
    let seats = metrics.membership_config.membership();
    let member = seats.get_node(&raft_id).map(Seat::member);
    let is_superseded = seats
        .learner_ids()
        .any(|other| other != raft_id && seats.get_node(&other).map(Seat::member) == member);
    raft_id == metrics.id || (!is_superseded && has_answered(metrics, raft_id, within))
}

/// Only a leader knows.
pub(crate) fn has_answered(metrics: &Metrics, raft_id: u64, within: Duration) -> bool {
    let answered = metrics.heartbeat.as_ref().and_then(|all| *all.get(&raft_id)?);
    answered.is_some_and(|at| openraft::Instant::elapsed(&at.into_inner()) < within)
}

pub(crate) fn config(settings: &Settings) -> Result<Arc<openraft::Config>, Error> {
    let tenths = |count: u64| (settings.election_timeout.as_millis() as u64).max(10) * count / 10;
    let config = openraft::Config {
        // A follower waits for the maximum, then for a random time between the two: 1.1 to 1.4 timeouts.
        election_timeout_min: tenths(4),
        election_timeout_max: tenths(7),
        // openraft also takes this as the time limit of a heartbeat, so it is long. The real heartbeats
        // are triggered by `leadership`.
        heartbeat_interval: tenths(3),
        heartbeat_min_interval: Some(0),
        enable_pre_vote: Some(true),
        // A restarted leader has forgotten which forwarded writes it had, so it needs a new term.
        enable_leader_restore: Some(false),
        // Refill a follower that has lost the end of its log, rather than stall on it.
        allow_log_reversion: Some(true),
        // Checkpoints and `trim` decide these by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 1024,
        // Raft answers no heartbeat while this is full, so it must outlast a long apply. It holds only positions.
        state_machine_channel_size: Some(1 << 16),
        backoff: format!("{0}ms {0}ms {0}ms", settings.retry_interval().as_millis().max(1)),
        ..Default::default()
    };
    Ok(Arc::new(
        config.validate().map_err(|error| Error::new(format!("--election-timeout is unusable: {error}")))?,
    ))
}
