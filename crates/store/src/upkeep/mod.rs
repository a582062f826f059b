//! Returning the space of compacted history.
//!
//! The writer first sweeps: in short steps it marks the records that a compaction has killed. Chores, which
//! run on another thread, then copy the live records out of mostly dead segments. The old files go once a
//! checkpoint that does without them is durable.

mod chore;
mod sweep;

pub use chore::{Chore, ChoreDone};
pub(crate) use sweep::Sweep;

/// The writer's bookkeeping for one segment.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// A bit for each record, as far as the last dead one.
    pub(crate) dead: Vec<u8>,
    pub(crate) dead_bytes: u32,
    pub(crate) checkpointed_bytes: u32,
    pub(crate) has_hint: bool,
}

impl Ledger {
    pub(crate) fn is_dead(&self, at: usize) -> bool {
        self.dead.get(at / 8).is_some_and(|bits| bits >> (at % 8) & 1 == 1)
    }

    fn mark_dead(&mut self, at: usize, bytes: u32) {
        if !self.is_dead(at) {
            self.dead.resize(self.dead.len().max(at / 8 + 1), 0);
            self.dead[at / 8] |= 1 << (at % 8);
            self.dead_bytes += bytes;
        }
    }
}
