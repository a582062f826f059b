//! What a thread that serves clients holds, and the bounds on its waiting requests.

use std::{sync::Arc, time::Duration};

use prost::Message;
use quorate_machine::{Command, Operation, Outcome, Refusal, Role, State};
use quorate_planted::planted;
use quorate_replica::{Halt, Replica};
use quorate_runtime::spawn;
use tokio::sync::{mpsc, oneshot};

use super::{reads, writes};
use crate::{
    budget::Budget,
    hold::Hold,
    leadership::LeadershipWatch,
    metrics::{Counted, METRICS},
    read_index::ReadIndex,
    sequencer::Sequencer,
    unserved::Unserved,
};

/// For a client that is given no queues to share.
const QUEUED_BYTES: usize = 256 << 20;
/// The weight of a request beyond its bytes, which bounds the number of small ones.
const OVERHEAD_BYTES: usize = 2 << 10;

/// The room for waiting writes, and as much again for waiting reads. Clones share it.
#[derive(Clone)]
pub struct Queues {
    writes: Budget,
    reads: Budget,
}

impl Queues {
    pub fn new(capacity_bytes: usize) -> Self {
        Self { writes: Budget::new(capacity_bytes), reads: Budget::new(capacity_bytes) }
    }

    pub fn capacity_bytes(&self) -> usize {
        self.writes.capacity_bytes
    }

    pub fn write_bytes(&self) -> usize {
        self.writes.taken_bytes()
    }

    pub fn read_bytes(&self) -> usize {
        self.reads.taken_bytes()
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
    hold: Arc<Hold>,
    replica: Replica,
}

/// Makes a [`Client`] for each thread.
#[derive(Clone)]
pub struct Clients {
    pub(crate) sequencer: Sequencer,
    pub(crate) read_index: Arc<ReadIndex>,
    pub(crate) leadership: LeadershipWatch,
    pub(crate) hold: Arc<Hold>,
    pub(crate) halt: Halt,
}

impl Clients {
    /// The client's tasks run on the calling runtime.
    pub fn start(&self) -> Client {
        let ReadIndex { raft, timing, links, replica } = &*self.read_index;
        let ((writes, write_queue), (reads, read_queue)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let route =
            writes::Route { me: raft.me.member, sequencer: self.sequencer.clone(), links: links.clone() };
        spawn(writes::run(route, replica.clone(), self.leadership.clone(), *timing, write_queue));
        spawn(reads::run(self.read_index.clone(), self.leadership.clone(), read_queue));
        Client {
            writes,
            reads,
            queues: Queues::new(QUEUED_BYTES),
            timeout: timing.request_timeout(),
            halt: self.halt.clone(),
            hold: self.hold.clone(),
            replica: replica.clone(),
        }
    }
}

impl Client {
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
        let changes_data = command.operation.as_ref().is_some_and(Operation::changes_data);
        // Only the encoded command counts against the queue, so the other must not be kept while it waits.
        drop(command);
        let room = self.queues.writes.take(encoded.len() + OVERHEAD_BYTES).ok_or(Unserved::Overloaded)?;
        if changes_data {
            self.hold.wait_out().await?;
        }
        let (answer, answered) = oneshot::channel();
        self.writes.send(writes::Write { command: encoded, answer, _room: room }).ok();
        let _pending = Counted::on(&METRICS.proposals_pending);
        let outcome =
            self.await_answer(answered).await.flatten().inspect_err(|_| METRICS.proposals_failed.inc())?;
        // The write may have waited through an outage, in which a standby may have taken over.
        if changes_data
            && self.hold.wait_out().await?
            && self.replica.lineage.borrow().role() == Role::Superseded
        {
            return Err(Unserved::OutcomeLost);
        }
        Ok(outcome)
    }

    /// A state that holds every write acknowledged before this call.
    pub async fn linearize(&self) -> Result<State, Unserved> {
        let room = self.queues.reads.take(OVERHEAD_BYTES).ok_or(Unserved::Overloaded)?;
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
