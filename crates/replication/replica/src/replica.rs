//! The handle to the two threads that own the state.

use std::{sync::Arc, time::Duration};

use quorate_disk::Fault;
use quorate_machine::{Level, Lineage, Machine, Members};
use quorate_protocol::{Entry, Position};
use quorate_store::Folder;
use quorate_wal::CommitHint;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};

use crate::{
    applied::{AppliedState, Durable, Published},
    applier::{self, Task},
    feed::Feed,
    fingerprints::Fingerprints,
    halt::Halt,
    sessions::Sessions,
    space::Space,
    upkeep,
};

/// The applier's queue, in runs of entries. When it is full, Raft waits.
const QUEUE_LENGTH: usize = 32;
const PULSE_INTERVAL: Duration = Duration::from_millis(50);

/// Its methods give `None` once the applier has stopped on a fault.
#[derive(Clone)]
pub struct Replica {
    tasks: mpsc::Sender<Task>,
    published: watch::Receiver<Arc<Published>>,
    durable: watch::Receiver<Durable>,
    folder: Folder,
    /// The published state's, on a channel of its own for those who must not be woken by every write.
    pub lineage: watch::Receiver<Arc<Lineage>>,
    pub feed: Arc<Feed>,
    pub sessions: Arc<Sessions>,
    pub fingerprints: Arc<Fingerprints>,
    /// It wakes one listener only.
    pub members_changed: Arc<Notify>,
}

#[derive(Clone, Copy)]
pub struct Tuning {
    /// Checkpoint at least every this many commands.
    pub snapshot_count: Option<u64>,
    pub highest_level: Level,
    /// An entry that takes longer to apply is logged.
    pub slow_apply: std::time::Duration,
}

impl Replica {
    pub fn start(
        mut state: AppliedState,
        hint: CommitHint,
        tuning: Tuning,
        halt: &Halt,
        space: Space,
    ) -> Result<Self, Fault> {
        // It equals the checkpoint that was just opened, and so needs no persisting.
        let (durable_sender, durable) = watch::channel(state.checkpoint()?);
        let first = state.published(Instant::now());
        let feed = Arc::new(Feed::new(first.state.keys.clone()));
        let (lineage_sender, lineage) = watch::channel(first.state.lineage.clone());
        let (published_sender, published) = watch::channel(Arc::new(first));
        let (tasks, queue) = mpsc::channel(QUEUE_LENGTH);
        let replica = Self {
            tasks,
            published,
            durable,
            folder: state.machine.store().folder().clone(),
            lineage,
            feed,
            sessions: Arc::default(),
            fingerprints: Arc::default(),
            members_changed: Arc::default(),
        };

        let upkeep = upkeep::Upkeep::start(
            durable_sender,
            tuning.snapshot_count,
            replica.folder.pulse().clone(),
            halt,
            space,
        );
        let outlets = applier::Outlets {
            hint,
            published: published_sender,
            lineage: lineage_sender,
            feed: replica.feed.clone(),
            sessions: replica.sessions.clone(),
            fingerprints: replica.fingerprints.clone(),
            members_changed: replica.members_changed.clone(),
        };
        halt.supervise(
            "apply",
            applier::run(state, queue, upkeep, outlets, tuning.highest_level, tuning.slow_apply),
        );
        Ok(replica)
    }

    pub fn published(&self) -> Arc<Published> {
        self.published.borrow().clone()
    }

    pub fn applied(&self) -> Option<Position> {
        self.published.borrow().applied
    }

    /// The store's. A snapshot's files must be written through this very handle, which numbers them.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn members(&self) -> Arc<Members> {
        self.published.borrow().state.members.clone()
    }

    /// As applied here. The cluster's may be higher, and is never lower.
    pub fn level(&self) -> Level {
        self.published.borrow().state.level
    }

    /// Waits for a published state that `suffices`.
    pub async fn published_when(&self, suffices: impl Fn(&Published) -> bool) -> Option<Arc<Published>> {
        self.published.clone().wait_for(|published| suffices(published)).await.ok().map(|found| found.clone())
    }

    pub fn durable(&self) -> watch::Receiver<Durable> {
        self.durable.clone()
    }

    /// Returns once the entries are queued.
    pub async fn apply(&self, entries: Vec<Entry>) -> Option<()> {
        self.tasks.send(Task::Apply(entries)).await.ok()
    }

    /// Returns once the new state is durable.
    pub async fn install(&self, state: Box<AppliedState>) -> Option<()> {
        self.ask(|done| Task::Install(state, done)).await
    }

    /// Looks at the machine after all that is queued.
    pub async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Option<T> {
        self.ask(|seen| Task::Inspect(Box::new(move |machine| drop(seen.send(look(machine)))))).await
    }

    /// Returns once the applier has either done all that is queued, or got further with a long task.
    pub async fn makes_progress(&self) -> Option<()> {
        let mut has_moved = self.folder.pulse().listen();
        let has_beaten = async {
            while !has_moved() {
                tokio::time::sleep(PULSE_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            reached = self.inspect(|_| ()) => reached,
            () = has_beaten => Some(()),
        }
    }

    /// Returns once the space of compacted history has been given back.
    pub async fn reclaim(&self, thorough: bool) -> Option<()> {
        self.ask(|done| Task::Reclaim { thorough, done }).await
    }

    async fn ask<T>(&self, task: impl FnOnce(oneshot::Sender<T>) -> Task) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tasks.send(task(answer)).await.ok()?;
        answered.await.ok()
    }
}
