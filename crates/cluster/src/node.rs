//! What a running member's tasks share, and what it offers to the API.

use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use quorate_disk::Fault;
use quorate_machine::{Leases, Lineage, Machine, MemberId, Refusal, State};
use quorate_planted::planted;
use quorate_proto::quoratepb::Duties;
use quorate_runtime::spawn;
use quorate_store::Folder;
use tokio::sync::watch;

use crate::{
    AppendStats, Client, Error, Feed, Leadership, Settings, Unserved, Visitor,
    discovery::Surroundings,
    error::Halt,
    fitness::{Fitness, Space},
    hold::Hold,
    identity::Identity,
    leadership::{self, Contact},
    membership::{Applicants, Recoverer},
    peer::{Admission, Links, pass::Passes, wire::Hello},
    raft::{self, Raft},
    repair,
    replica::Replica,
    sequencer::{LONGEST_LEASE_STEP, Sequencer},
    settings::to_strings,
    vitals::{Elections, Respondent, Syncs},
};

type Reception = dyn Fn(Visitor) -> BoxFuture<'static, ()> + Send + Sync;

/// What a member is before it has a Raft.
pub(crate) struct Local {
    pub(crate) settings: Arc<Settings>,
    pub(crate) identity: Identity,
    pub(crate) replica: Replica,
    pub(crate) halt: Halt,
    pub(crate) space: Space,
    pub(crate) log: quorate_wal::Reader,
    pub(crate) logged_birth: AtomicU64,
    /// Raft has it lead, and no majority answers.
    pub(crate) has_lost_majority: AtomicBool,
    pub(crate) syncs: Arc<Syncs>,
    pub(crate) started: tokio::time::Instant,
    pub(crate) passes: Passes,
    pub(crate) is_stopping: AtomicBool,
}

impl Local {
    /// 0 until it is known.
    pub(crate) fn birth(&self) -> u64 {
        if self.identity.is_founder() {
            self.replica.published().state.members.birth
        } else {
            self.identity.birth
        }
    }

    /// What its calls carry: until it knows its birth id, the one that it would have if its log were committed.
    pub(crate) fn claimed_birth(&self) -> u64 {
        match self.birth() {
            0 if !planted!("claim-no-birth") => self.logged_birth.load(Ordering::Relaxed),
            known => known,
        }
    }

    pub(crate) fn hello(&self) -> Hello {
        let published = self.replica.published();
        let members = &published.state.members;
        Hello {
            cluster_id: self.identity.cluster_id,
            birth: self.birth(),
            member_id: self.identity.member_id,
            restored_from: self.identity.restored_from,
            peer_urls: to_strings(&self.settings.peer_urls),
            founded: !self.identity.is_founder() || self.log.last().is_some_and(|last| last.term > 0),
            members: members.list.clone(),
            applied: published.applied.map_or(0, |applied| applied.index),
            flock: self.settings.flock(),
            recoveries: self.identity.recoveries.clone(),
            highest_level: self.settings.highest_level.to_field(),
            level: published.state.level.to_field(),
            is_stopping: self.is_stopping.load(Ordering::Relaxed),
            ..Hello::default()
        }
    }
}

/// What the member's tasks share.
pub(crate) struct Core {
    pub(crate) local: Arc<Local>,
    pub(crate) raft: Raft,
    pub(crate) links: Arc<Links>,
    pub(crate) sequencer: Sequencer,
    pub(crate) contact: Contact,
    pub(crate) fitness: Fitness,
    pub(crate) leadership: watch::Receiver<Leadership>,
    pub(crate) admission: Admission,
    pub(crate) hold: Arc<Hold>,
    pub(crate) applicants: Applicants,
    pub(crate) surroundings: Surroundings,
    pub(crate) recoverer: Recoverer,
    pub(crate) folder: Folder,
    pub(crate) receiving_snapshot: tokio::sync::Mutex<()>,
    pub(crate) receive_visitor: OnceLock<Box<Reception>>,
    pub(crate) duties: parking_lot::Mutex<Duties>,
    pub(crate) elections: Elections,
    pub(crate) respondent: OnceLock<Arc<Respondent>>,
}

impl Deref for Core {
    type Target = Local;

    fn deref(&self) -> &Local {
        &self.local
    }
}

impl Core {
    pub(crate) fn waits_to_follow(&self) -> bool {
        self.settings.has_source && self.replica.lineage.borrow().is_on_its_own()
    }

    pub(crate) fn connection_ended(self: &Arc<Self>, caller: MemberId) {
        if self.leadership.borrow().leader == Some(caller) {
            spawn(leadership::check_on_leader(self.clone(), caller));
        }
    }
}

/// Log indexes, for status reports.
pub struct Progress {
    pub committed: u64,
    pub applied: u64,
}

/// A running member. It runs until the runtime that started it ends.
#[derive(Clone)]
pub struct Node {
    pub(crate) core: Arc<Core>,
    pub(crate) ready: watch::Receiver<bool>,
}

impl Node {
    /// Make one for each thread that takes requests, on that thread's runtime.
    pub fn client(&self) -> Client {
        Client::start(&self.core)
    }

    /// As clients are shown it. A standby takes its source's, and keeps it when it is promoted.
    pub fn cluster_id(&self) -> u64 {
        self.public_ids().0
    }

    /// As clients are shown it: Raft's, raised above those of the clusters that had this id before.
    pub fn term(&self) -> u64 {
        self.public_ids().1
    }

    /// The cluster id and the term.
    pub fn public_ids(&self) -> (u64, u64) {
        let term = self.core.leadership.borrow().term;
        self.core.replica.lineage.borrow().public_ids(self.core.identity.cluster_id, term)
    }

    pub fn lineage(&self) -> &watch::Receiver<Arc<Lineage>> {
        &self.core.replica.lineage
    }

    /// It was told to be a standby, and has not become one. Nothing may change its data meanwhile.
    pub fn waits_to_follow(&self) -> bool {
        self.core.waits_to_follow()
    }

    /// Refuses while this member, told to be a standby, has no copy of its source. Its empty store would be a wrong
    /// answer, and has no users to keep anyone out. Once this has passed it always does.
    pub fn check_has_data(&self) -> Result<(), Refusal> {
        // All from one instant, since the role changes while the store is still empty.
        let state = &self.core.replica.published().state;
        if self.core.settings.has_source && state.lineage.is_on_its_own() && state.is_unused() {
            return Err(Refusal::NoCopy);
        }
        state.lineage.check_readable(true)
    }

    pub fn member_id(&self) -> MemberId {
        self.core.identity.member()
    }

    pub fn is_learner(&self) -> bool {
        self.core.replica.published().state.members.get(self.member_id()).is_some_and(|me| me.is_learner)
    }

    pub fn free_disk_bytes(&self) -> Result<u64, Fault> {
        Ok(self.core.settings.data_dir.space()?.free_bytes)
    }

    /// Sets, once, who takes the connections to the peer port that come from tools rather than members.
    pub fn receive_visitors<F: Future<Output = ()> + Send + 'static>(
        &self,
        receive: impl Fn(Visitor) -> F + Send + Sync + 'static,
    ) {
        self.core.receive_visitor.get_or_init(|| Box::new(move |visitor| receive(visitor).boxed()));
    }

    pub fn election_timeout(&self) -> Duration {
        self.core.settings.election_timeout
    }

    pub fn shortest_lease_seconds(&self) -> i64 {
        self.core.settings.shortest_lease_seconds()
    }

    /// What this member has applied, which may be behind the cluster.
    pub fn state(&self) -> State {
        self.core.replica.published().state.clone()
    }

    /// Waits for a state that `suffices`. `None` once the member has halted.
    pub async fn state_when(&self, suffices: impl Fn(&State) -> bool) -> Option<State> {
        Some(self.core.replica.published_when(|published| suffices(&published.state)).await?.state.clone())
    }

    /// Cheaper than all of [`Node::state`].
    pub fn auth(&self) -> Arc<quorate_machine::Auth> {
        self.core.replica.published().state.auth.clone()
    }

    pub fn append_stats(&self) -> AppendStats {
        self.core.links.appends.stats()
    }

    pub fn feed(&self) -> &Arc<Feed> {
        &self.core.replica.feed
    }

    pub fn leadership(&self) -> &watch::Receiver<Leadership> {
        &self.core.leadership
    }

    pub fn progress(&self) -> Progress {
        let applied = self.core.replica.published().applied.map_or(0, |applied| applied.index);
        let committed = raft::metrics(&self.core.raft).local_committed.map_or(0, |id| id.index);
        Progress { committed: committed.max(applied), applied }
    }

    /// Looks at the whole machine. Writes wait meanwhile, so `look` must be quick.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Result<T, Unserved> {
        self.core.replica.inspect(look).await.ok_or(Unserved::Stopped)
    }

    /// The leases that this member has applied, and the time since their clock last moved.
    pub fn leases(&self) -> (Leases, Duration) {
        let published = self.core.replica.published();
        (published.leases.clone(), published.lease_clock_moved.elapsed().min(LONGEST_LEASE_STEP))
    }

    /// Returns once the applier has shown that it is not stuck.
    pub async fn makes_progress(&self) -> Result<(), Unserved> {
        self.core.replica.makes_progress().await.ok_or(Unserved::Stopped)
    }

    /// Returns once the space of compacted history has been given back: if `thorough`, all of it.
    pub async fn reclaim_space(&self, thorough: bool) -> Result<(), Unserved> {
        self.core.replica.reclaim(thorough).await.ok_or(Unserved::Stopped)
    }

    /// Whether this folder had caught up before this start. Until then its state says nothing of the cluster's.
    pub fn has_served_before(&self) -> bool {
        self.core.identity.has_served
    }

    pub fn is_ready(&self) -> bool {
        *self.ready.borrow()
    }

    /// Returns once this member has first caught up with a leader.
    pub async fn ready(&self) {
        if self.ready.clone().wait_for(|ready| *ready).await.is_err() {
            std::future::pending().await
        }
    }

    /// Returns when the member cannot go on. The process must then end, or start afresh.
    pub async fn halted(&self) -> Error {
        let error = self.core.halt.reported().await;
        let identity = Identity { birth: self.core.birth(), ..self.core.identity.clone() };
        repair::conclude(&self.core.settings, identity, Some(self.state()), error).await
    }

    /// Whether it has found a reason to stop. It must then answer no more requests.
    pub fn is_halted(&self) -> bool {
        self.core.halt.is_reported()
    }

    /// Whether its disk has kept it waiting for seconds.
    pub fn is_stalled(&self) -> bool {
        self.core.fitness.is_stalled()
    }

    /// Halts the member over a fault that a reader met.
    pub fn halt(&self, fault: Fault) {
        self.core.halt.report(fault);
    }

    /// If this member leads, returns once another does.
    pub async fn hand_over(&self) {
        leadership::hand_over(&self.core, |_| true).await;
    }
}
