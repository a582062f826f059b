//! Returning the space of compacted history.
//!
//! The writer first sweeps: in short steps it marks the records that a compaction has killed. Chores, which
//! run on another thread, then copy the live records out of mostly dead segments. The old files go once a
//! checkpoint that does without them is durable.

mod chore;
mod sweep;

pub use chore::{Chore, ChoreDone};
pub(crate) use sweep::Sweep;

use crate::bits;

/// The writer's bookkeeping for one segment.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// A bit for each record, as far as the last dead one.
    pub(crate) dead: Vec<u8>,
    pub(crate) dead_bytes: u32,
    pub(crate) checkpointed_bytes: u32,
    /// It has one, or is better off without.
    pub(crate) needs_no_hint: bool,
}

impl Ledger {
    pub(crate) fn is_dead(&self, at: usize) -> bool {
        bits::is_set(&self.dead, at)
    }

    fn mark_dead(&mut self, at: usize, bytes: u32) {
        if !self.is_dead(at) {
            bits::set(&mut self.dead, at);
            self.dead_bytes += bytes;
        }
    }
}
