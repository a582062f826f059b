//! Whether this member's disk lets it vote and lead.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use quorate_protocol::{Position, RequestVote, Term};

use crate::raft::Raft;

/// How a member votes while its log may lack entries that it has acknowledged.
#[derive(Clone, Copy)]
pub(crate) enum Doubt {
    Abstains,
    /// For a candidate whose log ends no lower than `log`. The term keeps it from repeating a vote that was lost.
    VotesOnlyFor {
        log: Option<Position>,
        after_term: Term,
    },
}

impl Doubt {
    /// `committed` is what this member had applied, and so may not help anyone to overwrite.
    pub(crate) fn at_start(
        is_torn: bool,
        last: Option<Position>,
        committed: Option<Position>,
    ) -> Option<Self> {
        match is_torn {
            true => Some(Self::Abstains),
            false => (last < committed).then_some(Self::VotesOnlyFor { log: committed, after_term: Term(0) }),
        }
    }

    fn admits(self, candidate: &RequestVote) -> bool {
        matches!(self, Self::VotesOnlyFor { log, after_term } if candidate.last >= log && candidate.vote.term > after_term)
    }
}

#[derive(Clone)]
pub struct Fitness {
    raft: Raft,
    doubt: Arc<Mutex<Option<Doubt>>>,
    is_stalled: Arc<AtomicBool>,
}

impl Fitness {
    pub(crate) fn new(raft: Raft, doubt: Option<Doubt>) -> Self {
        let fitness = Self { raft, doubt: Arc::default(), is_stalled: Arc::default() };
        fitness.set_doubt(doubt);
        fitness
    }

    pub(crate) fn may_stand(&self) -> bool {
        self.doubt.lock().is_none() && !self.is_stalled()
    }

    pub(crate) fn may_vote_for(&self, candidate: &RequestVote) -> bool {
        self.doubt.lock().is_none_or(|doubt| doubt.admits(candidate))
    }

    /// Whether the disk has kept this member waiting for seconds.
    pub fn is_stalled(&self) -> bool {
        self.is_stalled.load(Ordering::Relaxed)
    }

    pub(crate) fn set_doubt(&self, doubt: Option<Doubt>) {
        *self.doubt.lock() = doubt;
        self.raft.allow_elections(self.may_stand());
    }

    pub(crate) fn set_stalled(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, Ordering::Relaxed);
        self.raft.allow_elections(self.may_stand());
    }
}
