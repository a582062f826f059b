//! The member's state, its readiness and its end.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use quorate_consensus::{
    AppendStats, Client, Clients, Elections, Fitness, Hold, LeadershipWatch, Links, Raft, Stats, Unserved,
};
use quorate_disk::Fault;
use quorate_folder::Identity;
use quorate_machine::{Leases, Lineage, Machine, MemberId, Refusal, State};
use quorate_protocol::{Body, LONGEST_LEASE_STEP};
use quorate_replica::{Feed, Halt, Replica};
use tokio::sync::watch;

use crate::{
    capacity::Capacity,
    discovery::Surroundings,
    error::Error,
    peers::{Answers, Gate, Visitor},
    profile::Profile,
    repair,
    settings::Settings,
};

/// Log indexes, for status reports.
pub struct Progress {
    pub committed: u64,
    pub applied: u64,
}

/// A running member. It runs until the runtime that started it ends.
#[derive(Clone)]
pub struct Node(pub(super) Arc<Handles>);

/// What [`Node`]'s methods pass their calls on to. No task of the member is given this.
pub(super) struct Handles {
    pub(super) settings: Arc<Settings>,
    pub(super) profile: Arc<Profile>,
    pub(super) replica: Replica,
    pub(super) raft: Raft,
    pub(super) links: Arc<Links>,
    pub(super) leadership: LeadershipWatch,
    pub(super) elections: Elections,
    pub(super) fitness: Fitness,
    pub(super) clients: Clients,
    pub(super) hold: Arc<Hold>,
    pub(super) stats: Arc<Stats>,
    pub(super) capacity: Arc<Capacity>,
    pub(super) surroundings: Arc<Surroundings>,
    pub(super) answers: Arc<Answers>,
    pub(super) gate: Arc<Gate>,
    pub(super) ready: watch::Receiver<bool>,
    pub(super) halt: Halt,
}

impl Node {
    /// Make one for each thread that takes requests, on that thread's runtime.
    pub fn client(&self) -> Client {
        self.0.clients.start()
    }

    /// The id that clients are shown. A standby takes its source's, and keeps it when it is promoted.
    pub fn cluster_id(&self) -> u64 {
        self.public_ids().0
    }

    /// The term that clients are shown: Raft's, raised above those of the clusters that had this id before.
    pub fn term(&self) -> u64 {
        self.public_ids().1
    }

    /// The cluster id and the term.
    pub fn public_ids(&self) -> (u64, u64) {
        let term = self.0.leadership.borrow().term.0;
        self.0.replica.lineage.borrow().public_ids(self.0.profile.identity.cluster_id.0, term)
    }

    pub fn lineage(&self) -> &watch::Receiver<Arc<Lineage>> {
        &self.0.replica.lineage
    }

    /// Whether it was told to be a standby, and has not become one. Nothing may change its data meanwhile.
    pub fn waits_to_follow(&self) -> bool {
        self.0.settings.has_source && self.lineage().borrow().is_on_its_own()
    }

    /// Refuses while this member, told to be a standby, has no copy of its source. Its empty store would be a wrong
    /// answer, and has no users to keep anyone out. Once this has passed it always does.
    pub fn check_has_data(&self) -> Result<(), Refusal> {
        // The role and the keys come from one state, since the role changes while the store is still empty.
        let state = &self.0.replica.published().state;
        if self.0.settings.has_source && state.lineage.is_on_its_own() && state.is_unused() {
            return Err(Refusal::NoCopy);
        }
        state.lineage.check_readable(true)
    }

    pub fn member_id(&self) -> MemberId {
        self.0.raft.me.member
    }

    pub fn is_learner(&self) -> bool {
        self.0.replica.published().state.members.get(self.member_id()).is_some_and(|me| me.is_learner)
    }

    pub fn free_disk_bytes(&self) -> Result<u64, Fault> {
        Ok(self.0.settings.places.member.space()?.free_bytes)
    }

    /// Sets, once, who takes the connections to the peer port that come from tools rather than members.
    pub fn receive_visitors<F: Future<Output = ()> + Send + 'static>(
        &self,
        receive: impl Fn(Visitor) -> F + Send + Sync + 'static,
    ) {
        self.0.gate.receive_visitor.get_or_init(|| Box::new(move |visitor| receive(visitor).boxed()));
    }

    pub fn election_timeout(&self) -> Duration {
        self.0.settings.timing.election_timeout
    }

    pub fn shortest_lease_seconds(&self) -> i64 {
        self.0.settings.timing.shortest_lease_seconds()
    }

    /// What this member has applied, which may be behind the cluster.
    pub fn state(&self) -> State {
        self.0.replica.published().state.clone()
    }

    /// Waits for a state that `suffices`. `None` once the member has halted.
    pub async fn state_when(&self, suffices: impl Fn(&State) -> bool) -> Option<State> {
        Some(self.0.replica.published_when(|published| suffices(&published.state)).await?.state.clone())
    }

    /// Cheaper than all of [`Node::state`].
    pub fn auth(&self) -> Arc<quorate_machine::Auth> {
        self.0.replica.published().state.auth.clone()
    }

    pub fn append_stats(&self) -> AppendStats {
        self.0.stats.appends()
    }

    pub fn feed(&self) -> &Arc<Feed> {
        &self.0.replica.feed
    }

    pub fn leadership(&self) -> &LeadershipWatch {
        &self.0.leadership
    }

    pub fn progress(&self) -> Progress {
        let applied = self.0.replica.applied().unwrap_or_default().index;
        Progress {
            committed: self.0.raft.status().committed.unwrap_or_default().max(applied).0,
            applied: applied.0,
        }
    }

    /// Whether a full disk or memory, here or on another member, rules out writes that add data. They must be refused
    /// before they are logged, as the log takes space too.
    pub fn lacks_space(&self) -> bool {
        self.0.capacity.is_lacking()
    }

    /// About the memory that keys, their revisions and leases take, and how much they may.
    pub fn index_bytes(&self) -> (u64, u64) {
        self.0.capacity.index_bytes()
    }

    /// For after a read that must be current. It returns false at once, except just after an outage of a cluster that
    /// has a standby. It then waits and returns true, and the read must be made again.
    pub async fn wait_out_hold(&self) -> Result<bool, Unserved> {
        self.0.hold.wait_out().await
    }

    /// Looks at the whole machine. Writes wait meanwhile, so `look` must be quick.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Result<T, Unserved> {
        self.0.replica.inspect(look).await.ok_or(Unserved::Stopped)
    }

    /// The leases that this member has applied, and the time since their clock last moved.
    pub fn leases(&self) -> (Leases, Duration) {
        let published = self.0.replica.published();
        (published.leases.clone(), published.lease_clock_moved.elapsed().min(LONGEST_LEASE_STEP))
    }

    /// Returns once the applier has shown that it is not stuck.
    pub async fn makes_progress(&self) -> Result<(), Unserved> {
        self.0.replica.makes_progress().await.ok_or(Unserved::Stopped)
    }

    /// Returns once the space of compacted history has been given back: if `thorough`, all of it.
    pub async fn reclaim_space(&self, thorough: bool) -> Result<(), Unserved> {
        self.0.replica.reclaim(thorough).await.ok_or(Unserved::Stopped)
    }

    /// Whether this folder had caught up before this start. Until then its state says nothing of the cluster's.
    pub fn has_served_before(&self) -> bool {
        self.0.profile.identity.has_served
    }

    pub fn is_ready(&self) -> bool {
        *self.0.ready.borrow()
    }

    /// Returns once this member has first caught up with a leader.
    pub async fn ready(&self) {
        if self.0.ready.clone().wait_for(|ready| *ready).await.is_err() {
            std::future::pending().await
        }
    }

    /// Returns when the member cannot go on. The process must then end, or start afresh.
    pub async fn halted(&self) -> Error {
        let error = self.0.halt.reported().await.into();
        let identity = Identity { birth: self.0.profile.birth(), ..self.0.profile.identity.clone() };
        repair::conclude(&self.0.settings, identity, Some(self.state()), error).await
    }

    /// Whether it has found a reason to stop. It must then answer no more requests.
    pub fn is_halted(&self) -> bool {
        self.0.halt.is_reported()
    }

    /// Whether its disk has kept it waiting for seconds.
    pub fn is_stalled(&self) -> bool {
        self.0.fitness.is_stalled()
    }

    /// Halts the member over a fault that a reader met.
    pub fn halt(&self, fault: Fault) {
        self.0.halt.report(fault);
    }

    /// `None` unless that other member answers within an election timeout.
    pub(super) async fn call(&self, member: MemberId, body: Body) -> Option<Body> {
        tokio::time::timeout(self.election_timeout(), self.0.links.to(member).call(body)).await.ok()?
    }

    /// If this member leads, returns once another does.
    pub async fn hand_over(&self) {
        self.0.elections.transfer_leadership(|_| true).await;
    }
}
