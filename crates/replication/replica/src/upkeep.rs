//! When to checkpoint and to reclaim space, and the thread that does the slow parts.

use std::{sync::Arc, time::Duration};

use quorate_disk::{Fault, unless_full};
use quorate_runtime::Pace;
use quorate_store::{Chore, ChoreDone, Pulse, Revision, WriteBack};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    applied::{AppliedState, Durable},
    halt::Halt,
    metrics::METRICS,
    space::Space,
};

/// These bound what a start has to replay.
const BYTES_BETWEEN_CHECKPOINTS: usize = 16 << 20;
const ENTRIES_BETWEEN_CHECKPOINTS: u64 = 20_000;
/// Compacted history stays this long, so that a watcher which is only a moment behind is not cut off.
const WATCHERS_GRACE: Duration = Duration::from_secs(1);
const HURRIED_WATCHERS_GRACE: Duration = Duration::from_millis(50);
const PAUSE_WHEN_FULL: Duration = Duration::from_secs(1);

enum Job {
    Persist(Durable, Option<oneshot::Sender<()>>),
    /// Holds the place of a checkpoint that a full disk has refused, until that is worth trying again.
    AwaitSpace,
    Chore(Chore),
}

pub(crate) enum Finished {
    Persisted,
    Grace(Revision),
    Chore(Box<ChoreDone>),
    Abandoned(Chore),
}

#[derive(Default)]
struct SinceCheckpoint {
    bytes: usize,
    entries: u64,
    commands: u64,
}

/// The queues hold at most one chore, one checkpoint and one received snapshot.
pub(crate) struct Upkeep {
    jobs: mpsc::UnboundedSender<Job>,
    write_backs: mpsc::Sender<WriteBack>,
    finished: mpsc::UnboundedReceiver<Finished>,
    commands_between_checkpoints: u64,
    since: SinceCheckpoint,
    persisting: usize,
    /// The compaction that is in its grace, and since when.
    unreleased: Option<(Revision, Instant)>,
    /// Those who wait for space to come back, and whether they want every last byte.
    waiting: Vec<(bool, oneshot::Sender<()>)>,
}

impl Upkeep {
    pub(crate) fn start(
        durable: watch::Sender<Durable>,
        snapshot_count: Option<u64>,
        pulse: Arc<Pulse>,
        halt: &Halt,
        space: Space,
    ) -> Self {
        let (jobs, mut queue) = mpsc::unbounded_channel();
        let (report, finished) = mpsc::unbounded_channel();
        let (write_backs, mut due_write_backs) = mpsc::channel::<WriteBack>(1);
        halt.supervise("upkeep", async move {
            loop {
                let job = tokio::select! {
                    biased;
                    job = queue.recv() => if let Some(job) = job { job } else { return Ok(()) },
                    Some(write_back) = due_write_backs.recv() => {
                        write_back.run()?;
                        continue;
                    }
                };
                let finished = match job {
                    Job::Chore(chore) => {
                        match unless_full(run_gently(&chore, &pulse, &space, &mut due_write_backs))? {
                            Some(done) => Finished::Chore(Box::new(done)),
                            // The chore is given up rather than repeated, since a checkpoint that waits behind it may free the space.
                            None => {
                                space.ask_for_room();
                                sleep(PAUSE_WHEN_FULL).await;
                                Finished::Abandoned(chore)
                            }
                        }
                    }
                    Job::AwaitSpace => {
                        space.wait_for_room().await;
                        Finished::Persisted
                    }
                    Job::Persist(checkpoint, done) => {
                        let persist = || checkpoint.checkpoint.persist();
                        space.insist(|| METRICS.checkpoint_seconds.observe_closure_duration(persist)).await?;
                        // Dropped outside the lock: closing a removed file is slow.
                        drop(durable.send_replace(checkpoint));
                        done.map(|done| done.send(()));
                        Finished::Persisted
                    }
                };
                report.send(finished).ok();
            }
        });
        Self {
            jobs,
            write_backs,
            finished,
            commands_between_checkpoints: snapshot_count.unwrap_or(u64::MAX),
            since: SinceCheckpoint::default(),
            persisting: 0,
            unreleased: None,
            waiting: Vec::new(),
        }
    }

    pub(crate) fn count_entry(&mut self, bytes: usize, commands: u64) {
        self.since.bytes += bytes;
        self.since.entries += 1;
        self.since.commands += commands;
    }

    pub(crate) fn report_when_reclaimed(&mut self, thorough: bool, done: oneshot::Sender<()>) {
        self.waiting.push((thorough, done));
    }

    pub(crate) fn checkpoint(
        &mut self,
        state: &mut AppliedState,
        done: Option<oneshot::Sender<()>>,
    ) -> Result<(), Fault> {
        self.jobs.send(Job::Persist(state.checkpoint()?, done)).ok();
        self.persisting += 1;
        self.since = SinceCheckpoint::default();
        Ok(())
    }

    /// Does a little, and starts what is due. Returns whether the store's view changed.
    pub(crate) fn step(&mut self, state: &mut AppliedState) -> Result<bool, Fault> {
        let store = state.machine.store();
        let swept = store.can_sweep();
        store.sweep()?;
        if self.write_backs.capacity() > 0
            && let Some(write_back) = store.next_write_back()
        {
            self.write_backs.try_send(write_back).ok();
        }
        if store.view().released() < store.view().compacted() {
            self.unreleased.get_or_insert_with(|| (store.view().compacted(), Instant::now()));
        }

        let due = self.since.bytes >= BYTES_BETWEEN_CHECKPOINTS
            || self.since.entries >= ENTRIES_BETWEEN_CHECKPOINTS
            || self.since.commands >= self.commands_between_checkpoints
            || store.has_retired_files();
        let can = self.persisting == 0 && state.machine.can_checkpoint();
        if due && can && unless_full(self.checkpoint(state, None))?.is_none() {
            self.jobs.send(Job::AwaitSpace).ok();
            self.persisting += 1;
        }

        let store = state.machine.store();
        if let Some(chore) = store.next_chore(self.waiting.iter().any(|(thorough, _)| *thorough))? {
            self.jobs.send(Job::Chore(chore)).ok();
        }
        if store.is_settled() && self.persisting == 0 && self.unreleased.is_none() {
            for (_, done) in self.waiting.drain(..) {
                done.send(()).ok();
            }
        }
        Ok(swept)
    }

    pub(crate) async fn finished(&mut self) -> Option<Finished> {
        let Some((revision, since)) = self.unreleased else { return self.finished.recv().await };
        let grace = if self.waiting.is_empty() { WATCHERS_GRACE } else { HURRIED_WATCHERS_GRACE };
        tokio::select! {
            finished = self.finished.recv() => finished,
            () = sleep_until(since + grace) => Some(Finished::Grace(revision)),
        }
    }

    pub(crate) fn accept(&mut self, finished: Finished, state: &mut AppliedState) {
        match finished {
            Finished::Persisted => self.persisting -= 1,
            Finished::Grace(revision) => {
                self.unreleased = None;
                state.machine.store().release(revision);
            }
            Finished::Chore(done) => state.machine.store().finish_chore(*done),
            Finished::Abandoned(chore) => state.machine.store().abandon_chore(&chore),
        }
    }
}

/// While a few writes go on, it leaves them most of the disk's time. It does not rest when they fill blocks as fast as it
/// reads them, or when the disk is full, since space would then never come back.
fn run_gently(
    chore: &Chore,
    pulse: &Arc<Pulse>,
    space: &Space,
    write_backs: &mut mpsc::Receiver<WriteBack>,
) -> Result<ChoreDone, Fault> {
    let (mut pace, mut has_writes) = (Pace::start(), pulse.listen());
    chore.run(&mut || {
        let has_written_back = write_backs.try_recv().ok().map(WriteBack::run).transpose()?.is_some();
        pace.rest_if(has_writes() && !has_written_back && !space.is_full());
        Ok(())
    })
}
