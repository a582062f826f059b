//! The leader's funnel: it gathers every member's waiting batches into one log entry, and times leases.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use openraft::{EntryPayload, impls::OneshotResponder};
use prost::Message;
use quorate_machine::{Command, Operation};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    budget::{Budget, Share},
    node::Core,
    peer::wire::Proposal,
    raft::{Payload, from_stored},
};

/// While these await their majority, the next entry fills up. So the busier, the cheaper each write.
const ENTRIES_IN_FLIGHT: usize = quorate_machine::STEPS_IN_FLIGHT;
/// An entry this young is worth waiting for. Behind an older one, disk or network is slow, and overlap pays.
pub(crate) const QUICK_ROUND: Duration = Duration::from_millis(5);
const SLOW_COMMIT: Duration = Duration::from_millis(100);
const ENTRY_BYTES: usize = 1 << 20;
const QUEUE_LENGTH: usize = 1024;
/// How often the lease clock moves while there are leases and no writes. An election loses at most this.
const LEASE_TICK: Duration = Duration::from_millis(500);
/// A leader that was paused must not charge the pause to holders who could not renew.
pub(crate) const LONGEST_LEASE_STEP: Duration = Duration::from_secs(1);

/// The payload of one log entry.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Round {
    #[prost(uint64, tag = 1)]
    pub(crate) lease_step_ms: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) unix_ms: u64,
    #[prost(fixed64, tag = 3)]
    pub(crate) leader: u64,
    /// Encoded [`Batch`]es.
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub(crate) batches: Vec<Bytes>,
    /// How long an entry that was committed since the last was logged took, if that was slow.
    #[prost(uint64, tag = 5)]
    pub(crate) slow_commit_ms: u64,
}

impl Round {
    /// `None` for an entry of Raft's own.
    pub(crate) fn of_entry(entry: quorate_wal::Entry) -> Option<Self> {
        let EntryPayload::Normal(payload) = from_stored(entry)?.payload else { return None };
        Self::decode(payload.body()).ok()
    }

    /// For a look at the log. It leaves out what it cannot read, which applying must not.
    pub(crate) fn operations(self) -> impl Iterator<Item = Operation> {
        let batches = self.batches.into_iter().filter_map(|batch| Batch::decode(batch).ok());
        batches
            .flat_map(|batch| batch.commands)
            .filter_map(|command| Command::decode(command).ok()?.operation)
    }
}

/// Commands from one [`Client`](crate::Client).
///
/// A batch takes effect only if its number is above all that its session has had applied in this term.
/// So it can be sent again freely, and one that is overtaken is known to be void.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Batch {
    #[prost(fixed64, tag = 1)]
    pub(crate) session: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) number: u64,
    #[prost(fixed64, tag = 3)]
    pub(crate) member: u64,
    /// Encoded `Command`s.
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub(crate) commands: Vec<Bytes>,
}

pub(crate) struct Sequencer {
    queue: mpsc::Sender<(Proposal, Share)>,
    budget: Budget,
}

impl Sequencer {
    pub(crate) fn new(capacity_bytes: usize) -> (Self, mpsc::Receiver<(Proposal, Share)>) {
        let (queue, proposals) = mpsc::channel(QUEUE_LENGTH);
        (Self { queue, budget: Budget::new(capacity_bytes) }, proposals)
    }

    /// A proposal may be dropped without a word. Its session sends it again.
    pub(crate) fn propose(&self, proposal: Proposal) {
        if let Some(share) = self.budget.take(proposal.batch.len()) {
            self.queue.try_send((proposal, share)).ok();
        }
    }
}

/// How much of this leader's time has been logged.
struct LeaseClock {
    term: u64,
    logged_until: Instant,
}

impl LeaseClock {
    /// Time before this member led in `term` is not counted.
    fn unlogged(&mut self, term: u64) -> Duration {
        if term > self.term {
            *self = Self { term, logged_until: Instant::now() };
        }
        self.logged_until.elapsed()
    }

    fn take_step_ms(&mut self, term: u64) -> u64 {
        let whole_ms = self.unlogged(term).as_millis() as u64;
        self.logged_until += Duration::from_millis(whole_ms);
        whole_ms.min(LONGEST_LEASE_STEP.as_millis() as u64)
    }
}

pub(crate) async fn run(core: Arc<Core>, mut queue: mpsc::Receiver<(Proposal, Share)>) {
    let mut clock = LeaseClock { term: 0, logged_until: Instant::now() };
    let mut in_flight = FuturesUnordered::new();
    let (mut in_flight_term, mut slow_commit_ms) = (0, 0);
    let mut waiting: VecDeque<(Proposal, Share)> = VecDeque::new();
    let mut lease_check = std::pin::pin!(sleep(Duration::ZERO));
    let mut overlap = std::pin::pin!(sleep(Duration::ZERO));
    let mut overlap_from = Instant::now();
    loop {
        let mut check_leases = false;
        let is_held = !waiting.is_empty() && in_flight.len() < ENTRIES_IN_FLIGHT;
        if is_held && overlap.deadline() != overlap_from {
            overlap.as_mut().reset(overlap_from);
        }
        tokio::select! {
            biased;
            Some(took) = in_flight.next() => if took > SLOW_COMMIT {
                slow_commit_ms = slow_commit_ms.max(Duration::as_millis(&took) as u64);
            },
            Some(proposal) = queue.recv(), if waiting.len() < QUEUE_LENGTH => waiting.push_back(proposal),
            () = &mut lease_check => check_leases = true,
            () = &mut overlap, if is_held => {}
        }
        while waiting.len() < QUEUE_LENGTH
            && let Ok(proposal) = queue.try_recv()
        {
            waiting.push_back(proposal);
        }

        // Raft's own view, which is never behind that of a member that proposes to this one.
        let term = core.raft.as_leader().ok().map(|leader| leader.term());
        waiting.retain(|(proposal, _)| Some(proposal.term) == term);
        let mut tick_due = false;
        if check_leases {
            let next_expiry =
                term.and(core.replica.published().state.next_expiry).filter(|_| !core.waits_to_follow());
            let overdue = next_expiry == Some(Duration::ZERO);
            lease_check
                .as_mut()
                .reset(Instant::now() + if overdue { LEASE_TICK / 100 } else { LEASE_TICK / 5 });
            let unlogged = term.map(|term| clock.unlogged(term));
            tick_due = next_expiry.is_some_and(|wait| unlogged >= Some(wait.min(LEASE_TICK)));
        }
        let Some(term) = term else { continue };
        if std::mem::replace(&mut in_flight_term, term) != term {
            in_flight.clear();
        }

        while in_flight.len() < ENTRIES_IN_FLIGHT
            && (in_flight.is_empty() || Instant::now() >= overlap_from)
            && (!waiting.is_empty() || (tick_due && in_flight.is_empty()))
        {
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while bytes < ENTRY_BYTES
                && let Some((proposal, _)) = waiting.pop_front()
            {
                bytes += proposal.batch.len();
                batches.push(proposal.batch);
            }
            let unix_ms = quorate_runtime::unix_ms();
            let step_ms = clock.take_step_ms(term);
            let round = Round {
                // Leases that cannot be renewed must not run out.
                lease_step_ms: if core.waits_to_follow() || core.hold.is_on() { 0 } else { step_ms },
                unix_ms,
                leader: core.identity.member_id,
                slow_commit_ms: std::mem::take(&mut slow_commit_ms),
                batches,
            };
            let (responder, outcome) = OneshotResponder::new_pair();
            let write = core.raft.write(Payload::encode(&round)).with_leader(term);
            if write.responder(responder).await.is_err() {
                return;
            }
            let logged = Instant::now();
            overlap_from = if bytes < ENTRY_BYTES { logged + QUICK_ROUND } else { logged };
            in_flight.push(outcome.map(move |_| logged.elapsed()));
        }
    }
}
