//! Whether this member's disk and memory let it vote, lead and take writes.

mod doubt;
mod memory;
mod space;
mod stall;

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use doubt::{Doubt, resolve_doubt};
use parking_lot::Mutex;
pub(crate) use space::{Space, watch_space};
pub(crate) use stall::watch_for_stalls;

use crate::{peer::wire::Canvass, raft::Raft};

pub(crate) struct Fitness {
    raft: Raft,
    doubt: Mutex<Option<Doubt>>,
    stalled: AtomicBool,
}

impl Fitness {
    pub(crate) fn new(raft: Raft, doubt: Option<Doubt>) -> Self {
        let fitness = Self { raft, doubt: Mutex::default(), stalled: false.into() };
        fitness.set_doubt(doubt);
        fitness
    }

    pub(crate) fn may_stand(&self) -> bool {
        self.doubt.lock().is_none() && !self.is_stalled()
    }

    pub(crate) fn may_vote_for(&self, candidate: &Canvass) -> bool {
        self.doubt.lock().is_none_or(|doubt| doubt.admits(candidate))
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.stalled.load(Ordering::Relaxed)
    }

    fn set_doubt(&self, doubt: Option<Doubt>) {
        *self.doubt.lock() = doubt;
        self.raft.runtime_config().elect(self.may_stand());
    }

    fn set_stalled(&self, stalled: bool) {
        self.stalled.store(stalled, Ordering::Relaxed);
        self.raft.runtime_config().elect(self.may_stand());
    }
}
