//! All that the rest of quorate asks of Raft, in the protocol's types.

use std::{collections::BTreeSet, fmt, sync::Arc};

use futures_util::FutureExt;
use openraft::{
    ChangeMembers, Instant as _, ServerState, StorageHelper, async_runtime::WatchReceiver,
    impls::OneshotResponder, metrics::RaftServerMetrics, raft::TransferLeaderRequest,
    type_config::alias::WatchReceiverOf,
};
use quorate_machine::MemberId;
use quorate_protocol::{
    Configuration, EncodedRound, LogIndex, Position, RaftId, Seat, SyncedTerm, Term, Vote,
};
use quorate_replica::Replica;
use quorate_wal::Reader;

use super::{
    config::config,
    convert,
    error::RaftError,
    log::Log,
    network::Network,
    state_machine::StateMachine,
    status::{Follower, RaftStatus, Role},
    types::{Metrics, StoredMembership, Types},
};
use crate::settings::{Ids, Timing};

#[derive(Clone)]
pub struct Raft {
    pub me: Ids,
    pub(super) inner: openraft::Raft<Types, StateMachine>,
    /// The log as far as it is on disk.
    pub(super) synced: Reader,
}

/// One step from a configuration to the next.
#[derive(Clone, Debug, PartialEq)]
pub enum SeatChange {
    AddLearner(RaftId, Seat),
    RemoveLearner(RaftId),
    /// Through a joint configuration. The voters that are left out lose their seats.
    SetVoters(BTreeSet<RaftId>),
    RemoveVoters(BTreeSet<RaftId>),
}

impl fmt::Display for SeatChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let list = |disks: &BTreeSet<RaftId>| Vec::from_iter(disks.iter().map(RaftId::to_string)).join(", ");
        match self {
            Self::AddLearner(disk, seat) => {
                write!(formatter, "add the learner {disk} for member {}", seat.member)
            }
            Self::RemoveLearner(disk) => write!(formatter, "remove the learner {disk}"),
            Self::SetVoters(disks) => write!(formatter, "make the voters {}", list(disks)),
            Self::RemoveVoters(disks) => write!(formatter, "remove the voters {}", list(disks)),
        }
    }
}

/// Raft's own configuration, which is shared and not copied, since each round of reads needs it.
pub(crate) struct Voters(Arc<StoredMembership>);

impl Voters {
    pub(crate) fn is_quorum(&self, present: &BTreeSet<RaftId>) -> bool {
        self.0
            .membership()
            .get_joint_config()
            .iter()
            .all(|set| 2 * set.intersection(present).count() > set.len())
    }

    pub(crate) fn beside(&self, present: &BTreeSet<RaftId>) -> impl Iterator<Item = MemberId> {
        let absent = self.0.voter_ids().filter(|voter| !present.contains(voter));
        absent.filter_map(|voter| Some(self.0.membership().get_node(&voter)?.member))
    }
}

/// Tells of changes to this member's role, its vote and the configuration.
pub(crate) struct Roles(WatchReceiverOf<Types, RaftServerMetrics<Types>>);

impl Roles {
    /// Returns false once Raft has stopped.
    pub(crate) async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}

impl Raft {
    /// Hands all that is known to be committed to the replica. Raft takes no step until [`Raft::run`].
    pub(crate) async fn replay(
        me: Ids,
        timing: Timing,
        network: Network,
        log: Log,
        replica: Replica,
    ) -> Result<Self, RaftError> {
        let synced = log.synced.clone();
        let built =
            openraft::Raft::build(me.raft_id, config(timing)?, network, log, StateMachine::new(replica))
                .await;
        Ok(Self { me, inner: built.map_err(|fatal| RaftError::CannotStart(fatal.to_string()))?, synced })
    }

    /// Whether the last configuration in the log has a seat for this disk alone. It is false if the log cannot be
    /// read, which [`Raft::replay`] then reports.
    pub(crate) async fn is_alone_in(mut log: Log, replica: Replica, raft_id: RaftId) -> bool {
        let found = StorageHelper::new(&mut log, &mut StateMachine::new(replica)).get_membership().await;
        found.is_ok_and(|seats| seats.effective().nodes().map(|(seated, _)| *seated).eq([raft_id]))
    }

    pub(crate) fn run(&self) {
        self.inner.run();
    }

    pub(super) fn look<T>(&self, look: impl FnOnce(&Metrics) -> T) -> T {
        look(&self.inner.metrics().borrow_watched())
    }

    pub fn status(&self) -> RaftStatus {
        self.look(|metrics| {
            let follower = |(raft_id, matching): (&RaftId, &Option<_>)| {
                let answered = metrics.heartbeat.as_ref().and_then(|all| *all.get(raft_id)?);
                let silent_for = answered.map(|at| at.into_inner().elapsed());
                (*raft_id, Follower { matching: matching.map(convert::position), silent_for })
            };
            RaftStatus {
                raft_id: self.me.raft_id,
                term: Term(metrics.current_term),
                is_leader: metrics.state.is_leader(),
                configuration: convert::configuration(metrics.membership_config.membership()),
                committed_configuration: convert::configuration(
                    metrics.committed_membership_config.membership(),
                ),
                last_index: metrics.last_log_index.map(LogIndex),
                committed: metrics.local_committed.map(|id| LogIndex(id.index)),
                followers: metrics.replication.iter().flatten().map(follower).collect(),
            }
        })
    }

    pub(crate) fn role(&self) -> Role {
        self.look(|metrics| Role {
            term: Term(metrics.current_term),
            vote: convert::vote(metrics.vote),
            is_leader: metrics.state.is_leader(),
            is_only_voter: metrics.membership_config.voter_ids().eq([metrics.id]),
            since_majority_answered: metrics.last_quorum_acked.map(|at| at.into_inner().elapsed()),
        })
    }

    pub(crate) fn roles(&self) -> Roles {
        Roles(self.inner.server_metrics())
    }

    pub(crate) fn failure(&self) -> Option<RaftError> {
        self.look(|metrics| {
            metrics.running_state.as_ref().err().map(|fatal| RaftError::Stopped(fatal.to_string()))
        })
    }

    pub fn is_leader(&self) -> bool {
        self.inner.is_leader()
    }

    /// `None` unless this member leads.
    pub fn leading_term(&self) -> Option<Term> {
        self.inner.as_leader().ok().map(|leader| Term(leader.term()))
    }

    /// The last entry that is on disk.
    pub fn last_synced(&self) -> Option<Position> {
        self.synced.last().map(Position::from)
    }

    /// A vote takes effect only once it is synced, so the synced term is the one that others can rely on.
    pub(crate) fn synced_term(&self) -> SyncedTerm {
        SyncedTerm { raft_id: self.me.raft_id, term: Term(self.synced.vote().map_or(0, |vote| vote.term)) }
    }

    /// Unlike [`Raft::status`], it is right even before Raft's first step. `None` once Raft has stopped.
    pub(crate) async fn configuration_now(&self) -> Option<Configuration> {
        let look = self.inner.with_raft_state(|state| state.membership_state.effective().clone());
        Some(convert::configuration(look.await.ok()?.membership()))
    }

    /// If this member leads: its term, the last entry that it knows to be committed, and the voters, all from
    /// one instant.
    pub(crate) async fn leaders_view(&self) -> Option<(Term, Option<Position>, Voters)> {
        let look = self.inner.with_raft_state(|state| {
            let vote = (state.server_state == ServerState::Leader).then_some(*state.vote_ref());
            (vote, state.local_committed().copied(), Arc::clone(state.membership_state.effective()))
        });
        let (vote, committed, seats) = look.await.ok()?;
        let vote =
            vote.map(convert::vote).filter(|vote| vote.elected && vote.candidate == self.me.raft_id)?;
        Some((vote.term, committed.map(convert::position), Voters(seats)))
    }

    /// Logs a round, provided that this member still leads in `term`. The future that it returns ends when the round is
    /// committed or lost. `None` once Raft has stopped.
    pub(crate) async fn write(
        &self,
        term: Term,
        round: EncodedRound,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (responder, outcome) = OneshotResponder::new_pair();
        self.inner.write(round).with_leader(term.0).responder(responder).await.ok()?;
        Some(outcome.map(drop))
    }

    /// Returns whether the change has been committed.
    pub async fn change_seats(&self, change: SeatChange) -> bool {
        let change = match change {
            SeatChange::AddLearner(raft_id, seat) => ChangeMembers::AddNodes([(raft_id, seat)].into()),
            SeatChange::RemoveLearner(raft_id) => ChangeMembers::RemoveNodes([raft_id].into()),
            SeatChange::SetVoters(voters) => ChangeMembers::ReplaceAllVoters(voters),
            SeatChange::RemoveVoters(voters) => ChangeMembers::RemoveVoters(voters),
        };
        self.inner.change_membership(change, false).await.is_ok()
    }

    pub(crate) async fn send_heartbeats(&self) {
        if self.is_leader() {
            self.inner.trigger().heartbeat().await.ok();
        }
    }

    /// Whether Raft's own timer may start an election.
    pub(crate) fn allow_elections(&self, is_allowed: bool) {
        self.inner.runtime_config().elect(is_allowed);
    }

    pub(crate) async fn start_pre_vote(&self) {
        self.inner.trigger().elect(true).await.ok();
    }

    /// Lets this member vote at once, though it has lately heard from the leader that `vote` elected.
    pub(crate) async fn end_lease_of(&self, vote: Vote) {
        // openraft ends a lease at a transfer of leadership, so this feigns one from the dead leader to itself.
        let transfer = TransferLeaderRequest::new(convert::raft_vote(vote), vote.candidate, None);
        self.inner.handle_transfer_leader(transfer).await.ok();
    }

    /// Returns false once Raft has stopped.
    pub(crate) async fn transfer_leadership(&self, successor: RaftId) -> bool {
        self.inner.trigger().transfer_leader(successor).await.is_ok()
    }
}
