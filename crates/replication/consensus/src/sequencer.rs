//! The leader's funnel: it gathers every member's waiting batches into one log entry, and times leases.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use quorate_machine::{MemberId, Operation};
use quorate_planted::planted;
use quorate_protocol::{Batch, Flaw, LONGEST_LEASE_STEP, Nonce, Proposal, Round, Term};
use quorate_replica::Replica;
use quorate_runtime::{random_id, spawn, until_tick};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{
    budget::{Budget, Share},
    hold::Hold,
    raft::Raft,
    sharing::Sharing,
};

/// While this many await their majority, the next entry fills up. So the busier the cluster, the cheaper each write.
const ENTRIES_IN_FLIGHT: usize = quorate_machine::STEPS_IN_FLIGHT;
/// No second entry starts beside one that is younger than this. If that takes longer, the disk or the network is slow,
/// and overlapping them pays.
pub(crate) const QUICK_ROUND: Duration = Duration::from_millis(5);
const SLOW_COMMIT: Duration = Duration::from_millis(100);
const ENTRY_BYTES: usize = 1 << 20;
/// A batch of this size is worth a round by itself.
const SHARED_BYTES: usize = 16 << 10;
const QUEUE_LENGTH: usize = 1024;
/// How often the lease clock moves while there are leases and no writes. An election loses at most this.
const LEASE_TICK: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Sequencer {
    me: MemberId,
    replica: Replica,
    queue: mpsc::Sender<(Proposal, Share)>,
    budget: Budget,
}

impl Sequencer {
    pub(crate) fn start(
        raft: Raft,
        replica: Replica,
        hold: Arc<Hold>,
        has_source: bool,
        capacity_bytes: usize,
    ) -> Self {
        let (me, (queue, proposals)) = (raft.me.member, mpsc::channel(QUEUE_LENGTH));
        spawn(run(raft, replica.clone(), hold, has_source, proposals));
        Self { me, replica, queue, budget: Budget::new(capacity_bytes) }
    }

    /// A proposal that finds no room is dropped, and its session sends it again. One that is flawed is dropped too,
    /// and its writes time out.
    pub(crate) fn propose(&self, proposer: MemberId, proposal: Proposal) {
        match proposal.check(proposer, self.replica.level()) {
            Ok(()) => self.enqueue(proposal),
            Err(_) if planted!("ungated-command") || planted!("log-unchecked") => self.enqueue(proposal),
            // The proposer may have applied a rise of the level first, and sends the batch again.
            Err(Flaw::AboveLevel) => {}
            Err(flaw) => warn!(member = %proposer, reason = %flaw, "refused a proposal"),
        }
    }

    /// For what only a leader may log, and only in its own `term`. Unlike a client's write, it is never sent again.
    pub fn propose_as_leader(&self, term: Term, operations: impl IntoIterator<Item = Operation>) {
        self.enqueue(Proposal::new(term, &Batch::of_operations(Nonce(random_id()), self.me, operations)));
    }

    fn enqueue(&self, proposal: Proposal) {
        if let Some(share) = self.budget.take(proposal.batch.len()) {
            self.queue.try_send((proposal, share)).ok();
        }
    }
}

/// How much of this leader's time has been logged.
struct LeaseClock {
    term: Term,
    logged_until: Instant,
}

impl LeaseClock {
    /// Time before this member led in `term` is not counted.
    fn unlogged(&mut self, term: Term) -> Duration {
        if term > self.term {
            *self = Self { term, logged_until: Instant::now() };
        }
        self.logged_until.elapsed()
    }

    fn take_step_ms(&mut self, term: Term) -> u64 {
        let whole_ms = self.unlogged(term).as_millis() as u64;
        self.logged_until += Duration::from_millis(whole_ms);
        whole_ms.min(LONGEST_LEASE_STEP.as_millis() as u64)
    }
}

async fn run(
    raft: Raft,
    replica: Replica,
    hold: Arc<Hold>,
    has_source: bool,
    mut queue: mpsc::Receiver<(Proposal, Share)>,
) {
    // A cluster that was told to be a standby, and is not one yet, must change nothing.
    let waits_to_follow = || has_source && replica.lineage.borrow().is_on_its_own();
    let mut clock = LeaseClock { term: Term(0), logged_until: Instant::now() };
    let mut in_flight = FuturesUnordered::new();
    let (mut in_flight_term, mut slow_commit_ms) = (Term(0), 0);
    let mut waiting: VecDeque<(Proposal, Share)> = VecDeque::new();
    let mut lease_check = std::pin::pin!(sleep(Duration::ZERO));
    let mut overlap = std::pin::pin!(sleep(Duration::ZERO));
    let (mut overlap_from, mut sharing, mut shared_from) = (Instant::now(), Sharing::default(), None);
    loop {
        let mut check_leases = false;
        let is_held = !waiting.is_empty() && in_flight.len() < ENTRIES_IN_FLIGHT;
        let held_until = shared_from.take().unwrap_or(overlap_from);
        if is_held && overlap.deadline() != held_until {
            overlap.as_mut().reset(held_until);
        }
        let waited = waiting.len();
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
        if waiting.len() > waited && waiting.len() + in_flight.len() > 1 {
            sharing.note_overlap();
        }

        // This asks Raft itself, since the published leadership may lag behind what a proposing member already knows.
        let term = raft.leading_term();
        waiting.retain(|(proposal, _)| Some(proposal.term) == term);
        let mut tick_due = false;
        if check_leases {
            let next_expiry = replica.published().state.next_expiry.filter(|_| !waits_to_follow());
            let pause = match next_expiry {
                Some(Duration::ZERO) if term.is_some() => LEASE_TICK / 100,
                Some(_) => until_tick(LEASE_TICK / 5),
                None => until_tick(LEASE_TICK / 2),
            };
            lease_check.as_mut().reset(Instant::now() + pause);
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
            // A lone voter's round is one sync and no message, which is cheaper than the wait.
            if waiting.front().is_some_and(|(first, _)| first.batch.len() < SHARED_BYTES)
                && !raft.role().is_only_voter
            {
                shared_from = sharing.wait(waiting.len());
                if shared_from.is_some() {
                    break;
                }
            }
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
                lease_step_ms: if waits_to_follow() || hold.is_on() { 0 } else { step_ms },
                unix_ms,
                leader: raft.me.member,
                slow_commit_ms: std::mem::take(&mut slow_commit_ms),
                batches,
            };
            let Some(outcome) = raft.write(term, round.encoded()).await else { return };
            let logged = Instant::now();
            overlap_from = if bytes < ENTRY_BYTES { logged + QUICK_ROUND } else { logged };
            in_flight.push(outcome.map(move |_| logged.elapsed()));
        }
    }
}
