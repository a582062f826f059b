//! What the writer knows beyond its view: which records are dead, and how far it has come in marking them.

use crate::{Revision, View, bits, types::RecordId};

/// The writer's bookkeeping for one segment.
#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// A bit for each record, as far as the last dead one.
    pub(crate) dead: Vec<u8>,
    pub(crate) dead_bytes: u32,
    pub(crate) checkpointed_bytes: u32,
    pub(crate) written_back_bytes: u32,
    /// The segment has a hint file, or its keys are too large for one to be worthwhile.
    pub(crate) needs_no_hint: bool,
}

impl Ledger {
    pub(crate) fn is_dead(&self, at: usize) -> bool {
        bits::is_set(&self.dead, at)
    }

    pub(crate) fn mark_dead(&mut self, at: usize, bytes: u32) {
        if !self.is_dead(at) {
            bits::set(&mut self.dead, at);
            self.dead_bytes += bytes;
        }
    }
}

/// The progress of [`Store::sweep`](crate::Store::sweep).
pub(crate) struct Sweep {
    pub(crate) finished: Revision,
    /// The compaction being swept. A newer one waits until this sweep has finished.
    pub(crate) target: Revision,
    pub(crate) next: RecordId,
}

impl Sweep {
    pub(crate) fn after(finished: Revision, view: &View) -> Self {
        let next = view.first_record_at(finished).map_or(view.next_id, |found| found.slot.id);
        Self { finished, target: finished, next }
    }
}
