//! This member's copy of the state, and the two threads that own it: one applies, one persists.

mod applier;
mod fingerprints;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod restored;
mod sessions;
mod upkeep;

use std::{sync::Arc, time::Duration};

use fingerprints::Fingerprints;
use openraft::type_config::alias::SnapshotMetaOf;
use quorate_disk::Fault;
use quorate_machine::{Leases, Level, Lineage, Machine, State};
use quorate_store::{Checkpoint, Pulse};
use quorate_wal::CommitHint;
pub(crate) use restored::Restored;
pub(crate) use sessions::{Fate, Sessions};
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};

use crate::{
    Feed,
    error::Halt,
    fitness::Space,
    raft::{Entry, Position, Types},
};

/// In batches of entries. When it is full, Raft waits.
const QUEUE_LENGTH: usize = 32;
const PULSE_INTERVAL: Duration = Duration::from_millis(50);

/// The state after a whole number of entries.
pub(crate) struct Published {
    pub(crate) state: State,
    pub(crate) applied: Option<Position>,
    pub(crate) leases: Leases,
    pub(crate) lease_clock_moved: Instant,
}

impl Published {
    pub(crate) fn has_applied(&self, index: u64) -> bool {
        self.applied.is_some_and(|applied| applied.index >= index)
    }
}

/// A checkpoint that is on disk.
#[derive(Clone)]
pub(crate) struct Durable {
    pub(crate) checkpoint: Arc<Checkpoint>,
    pub(crate) meta: SnapshotMetaOf<Types>,
}

type Inspection = Box<dyn FnOnce(&Machine) + Send>;

enum Task {
    Apply(Vec<Entry>),
    Install(Box<Restored>, oneshot::Sender<()>),
    Inspect(Inspection),
    Reclaim { thorough: bool, done: oneshot::Sender<()> },
}

/// Its methods give `None` once the applier has stopped on a fault.
#[derive(Clone)]
pub(crate) struct Replica {
    tasks: mpsc::Sender<Task>,
    published: watch::Receiver<Arc<Published>>,
    durable: watch::Receiver<Durable>,
    pulse: Arc<Pulse>,
    /// The published one, for those who would not be woken by every write.
    pub(crate) lineage: watch::Receiver<Arc<Lineage>>,
    pub(crate) feed: Arc<Feed>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) fingerprints: Arc<Fingerprints>,
    /// For one listener.
    pub(crate) members_changed: Arc<Notify>,
}

impl Replica {
    pub(crate) fn start(
        mut restored: Restored,
        hint: CommitHint,
        snapshot_count: Option<u64>,
        highest_level: Level,
        halt: &Halt,
        space: Space,
    ) -> Result<Self, Fault> {
        // It equals the checkpoint that was just opened, and so needs no persisting.
        let (durable_sender, durable) = watch::channel(restored.checkpoint()?);
        let first = restored.published(Instant::now());
        let feed = Arc::new(Feed::new(first.state.keys.clone()));
        let (lineage_sender, lineage) = watch::channel(first.state.lineage.clone());
        let (published_sender, published) = watch::channel(Arc::new(first));
        let (tasks, queue) = mpsc::channel(QUEUE_LENGTH);
        let replica = Self {
            tasks,
            published,
            durable,
            pulse: restored.machine.store().folder().pulse().clone(),
            lineage,
            feed,
            sessions: Arc::default(),
            fingerprints: Arc::default(),
            members_changed: Arc::default(),
        };

        let upkeep = upkeep::Upkeep::start(durable_sender, snapshot_count, halt, space);
        let outlets = applier::Outlets {
            hint,
            published: published_sender,
            lineage: lineage_sender,
            feed: replica.feed.clone(),
            sessions: replica.sessions.clone(),
            fingerprints: replica.fingerprints.clone(),
            members_changed: replica.members_changed.clone(),
        };
        halt.supervise("apply", applier::run(restored, queue, upkeep, outlets, highest_level));
        Ok(replica)
    }

    pub(crate) fn published(&self) -> Arc<Published> {
        self.published.borrow().clone()
    }

    pub(crate) fn applied(&self) -> Option<Position> {
        self.published.borrow().applied
    }

    pub(crate) fn level(&self) -> Level {
        self.published.borrow().state.level
    }

    /// Waits for a published state that `suffices`.
    pub(crate) async fn published_when(
        &self,
        suffices: impl Fn(&Published) -> bool,
    ) -> Option<Arc<Published>> {
        self.published.clone().wait_for(|published| suffices(published)).await.ok().map(|found| found.clone())
    }

    pub(crate) fn durable(&self) -> watch::Receiver<Durable> {
        self.durable.clone()
    }

    /// Returns once the entries are queued.
    pub(crate) async fn apply(&self, entries: Vec<Entry>) -> Option<()> {
        self.tasks.send(Task::Apply(entries)).await.ok()
    }

    /// Returns once the new state is durable.
    pub(crate) async fn install(&self, restored: Box<Restored>) -> Option<()> {
        self.ask(|done| Task::Install(restored, done)).await
    }

    /// Looks at the machine after all that is queued.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> Option<T> {
        self.ask(|seen| Task::Inspect(Box::new(move |machine| drop(seen.send(look(machine)))))).await
    }

    /// Returns once the applier has either done all that is queued, or got further with a long task.
    pub(crate) async fn makes_progress(&self) -> Option<()> {
        let before = self.pulse.beats();
        let has_beaten = async {
            while self.pulse.beats() == before {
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
    pub(crate) async fn reclaim(&self, thorough: bool) -> Option<()> {
        self.ask(|done| Task::Reclaim { thorough, done }).await
    }

    async fn ask<T>(&self, task: impl FnOnce(oneshot::Sender<T>) -> Task) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tasks.send(task(answer)).await.ok()?;
        answered.await.ok()
    }
}
