//! The way in for requests.

mod company;
mod reads;
mod writes;

use std::{sync::Arc, time::Duration};

use prost::Message;
use quorate_machine::{Command, Outcome, Refusal, State};
use quorate_planted::planted;
use quorate_runtime::spawn;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::{
    error::Halt,
    metrics::{Counted, METRICS},
    node::Core,
    replica::Replica,
};

/// For a client that is given no queues to share.
const QUEUED_BYTES: usize = 256 << 20;
/// The weight of a request beyond its bytes, which bounds the number of small ones.
const OVERHEAD_BYTES: usize = 2 << 10;

/// Why a request got no answer from the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unserved {
    /// A write may still take effect, or may have.
    TimedOut,
    /// The write may have taken effect: this member was sent a snapshot in place of that part of the log.
    OutcomeLost,
    Overloaded,
    Stopped,
}

/// The room for waiting writes, and as much again for waiting reads. Clones share it.
#[derive(Clone)]
pub struct Queues {
    writes: Arc<Semaphore>,
    reads: Arc<Semaphore>,
    capacity_bytes: usize,
}

impl Queues {
    pub fn new(capacity_bytes: usize) -> Self {
        let room = || Arc::new(Semaphore::new(capacity_bytes));
        Self { writes: room(), reads: room(), capacity_bytes }
    }

    pub fn capacity_bytes(&self) -> usize {
        self.capacity_bytes
    }

    pub fn write_bytes(&self) -> usize {
        self.capacity_bytes - self.writes.available_permits()
    }

    pub fn read_bytes(&self) -> usize {
        self.capacity_bytes - self.reads.available_permits()
    }

    /// An empty queue takes a request of any size.
    fn enter(&self, queue: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Unserved> {
        let weight = u32::try_from((bytes + OVERHEAD_BYTES).min(self.capacity_bytes)).unwrap_or(u32::MAX);
        queue.clone().try_acquire_many_owned(weight).map_err(|_| Unserved::Overloaded)
    }
}

/// Gathers requests into batches on the runtime that made it, so that other threads are woken once a batch.
#[derive(Clone)]
pub struct Client {
    writes: mpsc::UnboundedSender<writes::Write>,
    reads: mpsc::UnboundedSender<reads::Reader>,
    queues: Queues,
    timeout: Duration,
    halt: Halt,
    replica: Replica,
}

impl Client {
    pub(crate) fn start(core: &Arc<Core>) -> Self {
        let (writes, write_queue) = mpsc::unbounded_channel();
        let (reads, read_queue) = mpsc::unbounded_channel();
        spawn(writes::run(core.clone(), write_queue));
        spawn(reads::run(core.clone(), read_queue));
        Self {
            writes,
            reads,
            queues: Queues::new(QUEUED_BYTES),
            timeout: core.settings.request_timeout(),
            halt: core.halt.clone(),
            replica: core.replica.clone(),
        }
    }

    /// Has its requests wait in `queues`, which other clients may share.
    pub fn within(self, queues: Queues) -> Self {
        Self { queues, ..self }
    }

    /// Returns once a majority has synced the command and this member has applied it. It takes effect at
    /// most once, through any change of leader. One that is above the cluster level is refused, and never logged.
    pub async fn write(&self, command: impl Into<Command>) -> Result<Outcome, Unserved> {
        let command: Command = command.into();
        if command.level() > self.replica.level() && !planted!("ungated-command") {
            // A member that has yet to apply the rise must not refuse what the others already take.
            let state = self.linearize().await?;
            if command.level() > state.level {
                return Ok(Outcome { revision: state.keys.revision(), result: Err(Refusal::LevelTooLow) });
            }
        }
        let encoded = bytes::Bytes::from(command.encode_to_vec());
        // Before the wait, since only the encoded one counts against the queue.
        drop(command);
        let room = self.queues.enter(&self.queues.writes, encoded.len())?;
        let (answer, answered) = oneshot::channel();
        self.writes.send(writes::Write { command: encoded, answer, _room: room }).ok();
        let _pending = Counted::on(&METRICS.proposals_pending);
        self.await_answer(answered).await.flatten().inspect_err(|_| METRICS.proposals_failed.inc())
    }

    /// A state that holds every write acknowledged before this call.
    pub async fn linearize(&self) -> Result<State, Unserved> {
        let room = self.queues.enter(&self.queues.reads, 0)?;
        let (answer, answered) = oneshot::channel();
        self.reads.send(reads::Reader { answer, _room: room }).ok();
        Ok(self.await_answer(answered).await.inspect_err(|_| METRICS.reads_failed.inc())?.state.clone())
    }

    async fn await_answer<T>(&self, answered: oneshot::Receiver<T>) -> Result<T, Unserved> {
        let answer = tokio::time::timeout(self.timeout, answered).await.map_err(|_| Unserved::TimedOut)?;
        // What a halted member holds may be about to be set aside.
        answer.ok().filter(|_| !self.halt.is_reported()).ok_or(Unserved::Stopped)
    }
}
