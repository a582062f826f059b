//! A session: sends batches to the leader until each is applied or known to be void.
//!
//! A batch is stamped with a term and can enter the log in that term only. This member applies the same
//! log, so it sees either the batch, a later batch of the session, or a later term. In the last two cases
//! the batch will never be applied, and its commands go out again in a new one.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use quorate_machine::{MemberId, Outcome};
use quorate_protocol::{Batch, Body, Nonce, Proposal, Term};
use quorate_replica::{Fate, Replica};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    time::{Instant, sleep},
};

use super::linger::Linger;
use crate::{
    leadership::LeadershipWatch,
    peer::Links,
    sequencer::{QUICK_ROUND, Sequencer},
    settings::Timing,
    unserved::Unserved,
};

const BATCHES_IN_FLIGHT: usize = 2;
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Write {
    pub(super) command: Bytes,
    pub(super) answer: oneshot::Sender<Result<Outcome, Unserved>>,
    pub(super) _room: OwnedSemaphorePermit,
}

struct Sent {
    number: u64,
    proposal: Proposal,
    writes: Vec<Write>,
    at: Instant,
}

struct Session {
    id: Nonce,
    member: MemberId,
    /// The term of the last entry applied here, and of everything in `sent`.
    term: Term,
    last_number: u64,
    unsent: VecDeque<Write>,
    sent: VecDeque<Sent>,
    linger: Linger,
}

/// The ways to the leader's sequencer.
pub(super) struct Route {
    pub(super) me: MemberId,
    pub(super) sequencer: Sequencer,
    pub(super) links: Arc<Links>,
}

impl Route {
    fn send(&self, leader: MemberId, proposal: Proposal) {
        match leader == self.me {
            true => self.sequencer.propose(leader, proposal),
            false => self.links.to(leader).tell(Body::Propose(proposal)),
        }
    }
}

pub(super) async fn run(
    route: Route,
    replica: Replica,
    mut leadership: LeadershipWatch,
    timing: Timing,
    mut queue: mpsc::UnboundedReceiver<Write>,
) {
    let id = Nonce(quorate_runtime::random_id());
    let mut fates = replica.sessions.register(id);
    let mut session = Session::new(id, route.me, replica.applied().unwrap_or_default().term);
    // A batch is sent again after this long, in case a connection broke or a leader that lives on dropped it.
    let patience = timing.election_timeout / 2;
    let mut review = std::pin::pin!(sleep(patience));
    let (mut gathering, mut is_gathering) = (std::pin::pin!(sleep(patience)), false);
    let mut overlap = std::pin::pin!(sleep(patience));
    let mut is_held = false;
    loop {
        let mut reviewing = false;
        tokio::select! {
            biased;
            Some(fate) = fates.recv() => session.learn(fate),
            () = &mut review, if !session.is_idle() => reviewing = true,
            () = &mut gathering, if is_gathering => session.linger = Linger::default(),
            () = &mut overlap, if is_held => {}
            write = queue.recv() => match write {
                Some(write) => session.unsent.push_back(write),
                None => return,
            },
            Ok(()) = leadership.changed() => {}
        }
        session.unsent.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        if reviewing {
            review.as_mut().reset(Instant::now() + patience / 2);
            session.forget_abandoned();
        }

        let wait = session.linger.patience(session.unsent.len()).filter(|_| !session.unsent.is_empty());
        if let Some(wait) = wait.filter(|_| !is_gathering) {
            gathering.as_mut().reset(Instant::now() + wait);
        }
        (is_gathering, is_held) = (wait.is_some(), false);

        let current = *leadership.borrow_and_update();
        let Some(leader) = current.leader.filter(|_| current.term == session.term) else { continue };
        if reviewing && session.sent.front().is_some_and(|oldest| oldest.at.elapsed() >= patience) {
            for sent in &mut session.sent {
                sent.at = Instant::now();
                route.send(leader, sent.proposal.clone());
            }
        }
        while !is_gathering && let Some(proposal) = session.next_proposal() {
            route.send(leader, proposal);
        }
        if let Some(until) = session.held_until().filter(|_| !session.unsent.is_empty()) {
            if overlap.deadline() != until {
                overlap.as_mut().reset(until);
            }
            is_held = true;
        }
    }
}

impl Session {
    fn new(id: Nonce, member: MemberId, term: Term) -> Self {
        Self {
            id,
            member,
            term,
            last_number: 0,
            unsent: VecDeque::new(),
            sent: VecDeque::new(),
            linger: Linger::default(),
        }
    }

    fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.sent.is_empty()
    }

    fn forget_abandoned(&mut self) {
        self.unsent.retain(|write| !write.answer.is_closed());
        self.sent.retain(|sent| sent.writes.iter().any(|write| !write.answer.is_closed()));
    }

    /// Until when the next batch waits for the last one. A crowd is cheaper in one batch than in two, unless that is
    /// full or rounds are slow.
    fn held_until(&self) -> Option<Instant> {
        let last = self.sent.back().filter(|last| last.proposal.batch.len() < BATCH_BYTES)?;
        Some(last.at + QUICK_ROUND).filter(|until| self.linger.is_crowd() && Instant::now() < *until)
    }

    fn next_proposal(&mut self) -> Option<Proposal> {
        if self.sent.len() >= BATCHES_IN_FLIGHT || self.held_until().is_some() {
            return None;
        }
        let (mut writes, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(write) = self.unsent.pop_front()
        {
            // Nobody expects a write that they gave up on before it left this member.
            if !write.answer.is_closed() {
                bytes += write.command.len();
                writes.push(write);
            }
        }
        if writes.is_empty() {
            return None;
        }
        self.last_number += 1;
        let commands = writes.iter().map(|write| write.command.clone()).collect();
        let batch = Batch { session: self.id, number: self.last_number, member: self.member, commands };
        let proposal = Proposal::new(self.term, &batch);
        self.sent.push_back(Sent {
            number: batch.number,
            proposal: proposal.clone(),
            writes,
            at: Instant::now(),
        });
        Some(proposal)
    }

    fn learn(&mut self, fate: Fate) {
        match fate {
            Fate::Applied { number, outcomes } => {
                let sent: usize = self.sent.iter().map(|sent| sent.writes.len()).sum();
                self.linger = Linger::of(sent + self.unsent.len());
                self.start_over_before(number);
                let applied = self.sent.pop_front_if(|sent| sent.number == number);
                for (write, outcome) in applied.into_iter().flat_map(|sent| sent.writes).zip(outcomes) {
                    write.answer.send(Ok(outcome)).ok();
                }
            }
            Fate::NewTerm(term) if term > self.term => {
                self.start_over_before(u64::MAX);
                self.term = term;
            }
            Fate::Skipped { term, number } if term >= self.term => {
                while let Some(lost) =
                    self.sent.pop_front_if(|sent| term > self.term || sent.number <= number)
                {
                    lost.writes
                        .into_iter()
                        .for_each(|write| drop(write.answer.send(Err(Unserved::OutcomeLost))));
                }
                self.term = term;
            }
            // Stale: from before the term that `Session::new` was given.
            Fate::NewTerm(_) | Fate::Skipped { .. } => {}
        }
    }

    /// Puts the writes of void batches back at the head of the queue, in their order.
    fn start_over_before(&mut self, number: u64) {
        let void = self.sent.partition_point(|sent| sent.number < number);
        for write in self.sent.drain(..void).flat_map(|sent| sent.writes).rev() {
            self.unsent.push_front(write);
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use quorate_machine::Reply;
    use quorate_store::Revision;
    use tokio::sync::Semaphore;

    use super::*;

    type Answered = oneshot::Receiver<Result<Outcome, Unserved>>;

    /// A session in term 1 that has sent "a" as batch 1 and "b" as batch 2.
    fn two_in_flight() -> (Session, [Answered; 2]) {
        let mut session = Session::new(Nonce(9), MemberId(1), Term(1));
        let answers = ["a", "b"].map(|command| {
            let (answer, answered) = oneshot::channel();
            let _room = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
            session.unsent.push_back(Write { command: command.into(), answer, _room });
            session.next_proposal().unwrap();
            answered
        });
        (session, answers)
    }

    fn next(session: &mut Session) -> Option<(u64, u64, Vec<Bytes>)> {
        let proposal = session.next_proposal()?;
        let batch = Batch::decode(proposal.batch).unwrap();
        Some((proposal.term.0, batch.number, batch.commands))
    }

    fn applied(number: u64) -> Fate {
        Fate::Applied { number, outcomes: vec![Outcome { revision: Revision(5), result: Ok(Reply::Done) }] }
    }

    #[test]
    fn only_what_was_not_applied_goes_to_the_next_leader() {
        let (mut session, [mut a, mut b]) = two_in_flight();
        session.learn(applied(1));
        session.learn(Fate::NewTerm(Term(2)));
        assert!(matches!(a.try_recv(), Ok(Ok(_))) && b.try_recv().is_err());
        assert_eq!(next(&mut session), Some((2, 3, vec!["b".into()])));
    }

    #[test]
    fn an_overtaken_batch_goes_out_again() {
        let (mut session, [_a, mut b]) = two_in_flight();
        session.learn(applied(2));
        assert!(matches!(b.try_recv(), Ok(Ok(_))));
        assert_eq!(next(&mut session), Some((1, 3, vec!["a".into()])));
    }

    #[test]
    fn what_a_snapshot_may_hold_is_never_sent_again() {
        for (term, number, second_is_lost) in [(1, 1, false), (2, 0, true)] {
            let (mut session, [mut a, mut b]) = two_in_flight();
            session.learn(Fate::Skipped { term: Term(term), number });
            assert!(matches!(a.try_recv(), Ok(Err(Unserved::OutcomeLost))));
            assert_eq!(matches!(b.try_recv(), Ok(Err(Unserved::OutcomeLost))), second_is_lost);
            assert_eq!(next(&mut session), None);
        }
    }
}
