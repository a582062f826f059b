//! The clients. Each draws from a generator of its own, and none waits for anything without a deadline.

mod caller;
mod compactor;
mod ending;
mod holder;
mod journal;
mod user;
mod watcher;

use std::{sync::Arc, time::Duration};

use caller::Caller;
use fastrand::Rng;
use journal::{Journal, Phase};
use quorate_harness::Client;
use tokio::task::JoinSet;

use crate::History;

const WATCHERS: usize = 3;
const LEASE_HOLDERS: usize = 2;

/// Makes a new connection to some member. Clients reconnect after errors, and now and then.
pub type Connect = Arc<dyn Fn(&mut Rng) -> Client + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    /// Those that read and write keys. A few more watch, hold leases and compact.
    pub clients: usize,
    /// A client's mean rest between two calls. Calls come in bursts.
    pub pause: Duration,
    /// In bytes. Most values are far smaller.
    pub largest_value: usize,
}

/// Dropping it ends its clients.
pub struct Workload {
    journal: Arc<Journal>,
    callers: JoinSet<()>,
    watchers: JoinSet<()>,
    recorder: JoinSet<()>,
    inspector: Caller,
}

impl Workload {
    /// The cluster must be new, and have no other writer and no automatic compaction. It need not be up yet.
    pub fn start(options: Options, connect: Connect) -> Self {
        let journal = Arc::new(Journal::new());
        let (mut rng, mut next_id) = (Rng::with_seed(options.seed), crate::history::Watch::RECORDER);
        let mut caller = || {
            next_id += 1;
            Caller::new(next_id - 1, rng.fork(), options, connect.clone(), journal.clone())
        };
        let (mut callers, mut watchers, mut recorder) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        recorder.spawn(watcher::record(caller()));
        for _ in 0..WATCHERS {
            watchers.spawn(watcher::run(caller()));
        }
        for _ in 0..LEASE_HOLDERS {
            callers.spawn(holder::run(caller()));
        }
        for _ in 0..options.clients {
            callers.spawn(user::run(caller()));
        }
        callers.spawn(compactor::run(caller()));
        Self { inspector: caller(), journal, callers, watchers, recorder }
    }

    /// So far. It shows whether the cluster makes progress.
    pub fn acknowledged_writes(&self) -> u64 {
        self.journal.known().acknowledged_writes
    }

    /// What has been recorded so far, to read after a failure of another kind. It will not pass the check.
    pub fn abandon(self) -> History {
        self.journal.copy()
    }

    /// Call it once all faults are healed. It lets the leases run out, reads each member's final state and lets
    /// the watchers catch up. What does not happen in time is recorded, and fails the check.
    pub async fn finish(mut self, healthy_members: &[Client]) -> History {
        self.journal.enter(Phase::Ending);
        self.callers.join_all().await;
        ending::read(&mut self.inspector, healthy_members).await;
        self.journal.enter(Phase::CatchingUp);
        self.watchers.join_all().await;
        // Last, since a write that was given up on may land even now, and be seen by a watcher.
        self.journal.enter(Phase::Closing);
        self.recorder.join_all().await;
        self.journal.copy()
    }
}
