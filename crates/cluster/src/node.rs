//! Starting a member, and what it offers to the API.

use std::{
    ops::Deref,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use openraft::ReadPolicy;
use quorate_disk::Fault;
use quorate_machine::{Leases, Machine, MemberId, State};
use quorate_net::Listener;
use quorate_runtime::{blocking, spawn};
use quorate_store::{Folder, Store, Verify};
use quorate_wal::{CommitHint, Record, Wal};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::{
    AppendStats, Client, Error, Feed, Leadership, Settings, Unserved, Visitor, auto_compaction,
    error::Halt,
    hashing,
    identity::{Identity, store_folder},
    leadership::{self, Contact},
    membership::{self, Applicants},
    metrics::METRICS,
    peer::{self, Host, Links, wire::Hello},
    raft::{self, Log, Network, Raft, StateMachine},
    reachability,
    replica::{Replica, Restored},
    sequencer::{self, Sequencer},
    settings::to_strings,
};

/// What a member is before it has a Raft.
pub(crate) struct Local {
    pub(crate) settings: Arc<Settings>,
    pub(crate) identity: Identity,
    pub(crate) replica: Replica,
    pub(crate) halt: Halt,
    log: quorate_wal::Reader,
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
        }
    }
}

/// What the member's tasks share.
pub(crate) struct Core {
    local: Arc<Local>,
    pub(crate) raft: Raft,
    pub(crate) links: Arc<Links>,
    pub(crate) sequencer: Sequencer,
    pub(crate) contact: Contact,
    pub(crate) leadership: watch::Receiver<Leadership>,
    pub(crate) applicants: Applicants,
    pub(crate) folder: Folder,
    pub(crate) receiving_snapshot: tokio::sync::Mutex<()>,
    pub(crate) receive_visitor: OnceLock<Box<dyn Fn(Visitor) + Send + Sync>>,
}

impl Deref for Core {
    type Target = Local;

    fn deref(&self) -> &Local {
        &self.local
    }
}

impl Core {
    /// The index that a read must wait for, if a majority confirms that this member leads.
    pub(crate) async fn confirm_read(&self) -> Option<u64> {
        Some(self.raft.get_read_linearizer(ReadPolicy::ReadIndex).await.ok()?.read_log_id().index())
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
    ready: watch::Receiver<bool>,
}

impl Node {
    /// Returns once the member's own data is readable. One with no data first waits for its peers.
    ///
    /// Give it a runtime that serves no clients, so that a flood of requests cannot delay a heartbeat.
    pub async fn start(settings: Settings, listeners: Vec<Listener>) -> Result<Self, Error> {
        LazyLock::force(&METRICS);
        let settings = Arc::new(settings);
        let stored = Identity::load(&settings)?;
        let hello_while_starting = membership::hello_while_starting(&settings, stored.as_ref());
        let host = Arc::new(Host { hello_while_starting, core: OnceLock::new() });
        for listener in listeners {
            spawn(peer::serve(listener, host.clone()));
        }
        // An empty member that left its cluster would serve an empty store under that cluster's id.
        let force = settings.force_new_cluster && (stored.is_some() || settings.seed.is_some());
        if settings.force_new_cluster && !force {
            warn!("ignoring --force-new-cluster, since the data folder is empty");
        }
        let identity = match stored {
            Some(identity) => identity,
            None => {
                let identity = membership::found_or_join(&settings).await?;
                let settings = settings.clone();
                blocking(move || identity.create(&settings).map(|()| identity)).await?
            }
        };
        let node = Self::open(settings, identity, force).await?;
        host.core.get_or_init(|| node.core.clone());
        if node.core.settings.verify_everything {
            hashing::check_at_start(&node.core).await?;
        }
        Ok(node)
    }

    async fn open(settings: Arc<Settings>, mut identity: Identity, force: bool) -> Result<Self, Error> {
        let (halt, folder) = (Halt::default(), store_folder(&settings)?);
        let verify = if settings.verify_everything { Verify::Everything } else { Verify::Summaries };
        let (store_files, wal_dir, disk_id) = (folder.clone(), settings.wal_dir.clone(), identity.disk_id);
        let (restored, wal) = tokio::join!(
            blocking(move || Restored::new(Store::open(&store_files, verify)?)),
            blocking(move || Wal::open(&wal_dir, disk_id)),
        );
        let (restored, mut wal) = (restored?, wal?);
        if wal.cut_torn_frame() {
            warn!("the last write to the log was not whole, and has been cut off");
        }
        // A crash can fall between installing a snapshot and purging the log that it replaces.
        let (log, applied) = (wal.reader(), restored.meta().last_log_id.map(raft::Position::from));
        if let Some(applied) =
            applied.filter(|applied| log.last().is_none_or(|last| last.index < applied.index))
        {
            wal.write(&[Record::PurgeThrough(applied.into())])?;
        }
        let (hint, mut hinted) = CommitHint::open(&settings.wal_dir, disk_id)?;
        if force {
            if log.last().is_none() {
                return Err(Error("--force-new-cluster needs data, and this member has received none yet; use it on another member".into()));
            }
            hinted = Some(membership::force_new_cluster(&settings, &mut identity, &mut wal)?);
        }
        let committed = hinted.and_then(|hinted| log.last_committed(hinted));
        let replica = Replica::start(restored, hint, &settings, &halt)?;
        let local = Arc::new(Local { settings, identity, replica, halt, log });

        let links = Arc::new(Links::new(local.clone()));
        let (log, machine) =
            (Log::start(wal, committed, &local.halt), StateMachine::new(local.replica.clone()));
        let replay = async {
            let config = raft::config(&local.settings)?;
            let built =
                Raft::build(local.identity.raft_id, config, Network(links.clone()), log, machine).await;
            let raft = built.map_err(|fatal| Error(format!("cannot start Raft: {fatal}")))?;
            match local.replica.inspect(|machine, _| machine.state()).await {
                Some(state) => Ok((raft, state)),
                None => Err(local.halt.reported().await),
            }
        };
        let (raft, state) = tokio::select! {
            biased;
            error = local.halt.reported() => Err(error),
            replayed = replay => replayed,
        }?;
        membership::check_folder(&local.settings, &local.identity, &state.members.list)?;
        // A lone voter applies only what it has synced itself.
        let is_alone = state.members.list.len() == 1;
        if is_alone
            && local.identity.has_served
            && hinted.map(|hinted| hinted.index) > local.log.last().map(|last| last.index)
        {
            return Err(Fault::damaged(local.settings.wal_dir.path(), "the end of the log is missing").into());
        }
        raft.run();
        info!(
            member = %local.identity.member(),
            cluster = format!("{:x}", local.identity.cluster_id),
            revision = state.keys.revision().0,
            "opened the data folder"
        );

        let (sequencer, proposals) = Sequencer::new();
        let term = local.log.vote().map_or(0, |vote| vote.term);
        let (leadership_sender, leadership) = watch::channel(Leadership { term, leader: None });
        let (ready_sender, ready) = watch::channel(false);
        let (contact, applicants, receiving_snapshot, receive_visitor) = Default::default();
        let core = Arc::new(Core {
            local,
            raft,
            links,
            sequencer,
            contact,
            leadership,
            applicants,
            folder,
            receiving_snapshot,
            receive_visitor,
        });
        let client = Client::start(&core);
        spawn(sequencer::run(core.clone(), proposals));
        spawn(leadership::monitor(core.clone(), leadership_sender));
        spawn(leadership::campaign(core.clone()));
        spawn(reachability::resign_when_unreachable(core.clone()));
        spawn(raft::trim_log(core.clone(), core.log.clone()));
        spawn(hashing::hash_compactions(core.clone()));
        spawn(membership::manage_seats(core.clone()));
        spawn(membership::arrive(core.clone(), client.clone(), ready_sender));
        if let Some(interval) = core.settings.history_check_interval {
            spawn(hashing::check_regularly(core.clone(), client.clone(), interval, false));
        }
        if let Some(interval) = core.settings.compaction_check_interval {
            spawn(hashing::check_regularly(core.clone(), client.clone(), interval, true));
        }
        if let Some(policy) = core.settings.auto_compaction {
            spawn(auto_compaction::run(core.clone(), client, policy));
        }
        Ok(Self { core, ready })
    }

    /// Make one for each thread that takes requests, on that thread's runtime.
    pub fn client(&self) -> Client {
        Client::start(&self.core)
    }

    pub fn cluster_id(&self) -> u64 {
        self.core.identity.cluster_id
    }

    pub fn member_id(&self) -> MemberId {
        self.core.identity.member()
    }

    pub fn is_learner(&self) -> bool {
        self.core.replica.published().state.members.get(self.member_id()).is_some_and(|me| me.is_learner)
    }

    pub fn free_disk_bytes(&self) -> Result<u64, Fault> {
        self.core.settings.data_dir.free_bytes()
    }

    /// Sets, once, who takes the connections to the peer port that come from tools rather than members.
    pub fn receive_visitors(&self, receive: impl Fn(Visitor) + Send + Sync + 'static) {
        self.core.receive_visitor.get_or_init(|| Box::new(receive));
    }

    pub fn election_timeout(&self) -> Duration {
        self.core.settings.election_timeout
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
        self.core.replica.inspect(|machine, _| look(machine)).await.ok_or(Unserved::Stopped)
    }

    /// Looks at the leases. `look` is also told the age of the lease clock.
    pub async fn inspect_leases<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Leases, Duration) -> T + Send + 'static,
    ) -> Result<T, Unserved> {
        self.core.replica.inspect(|machine, age| look(machine.leases(), age)).await.ok_or(Unserved::Stopped)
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

    /// Returns when the member cannot go on. The process must then end.
    pub async fn halted(&self) -> Error {
        self.core.halt.reported().await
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
