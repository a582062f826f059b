//! Noticing that keys are about to take more memory than this member has.

use tracing::{info, warn};

use crate::{Node, node::Core};

impl Node {
    /// About the memory that keys, their revisions and leases take, and how much they may.
    pub fn index_bytes(&self) -> (u64, u64) {
        (index_bytes(&self.core), self.core.settings.most_index_bytes)
    }
}

fn index_bytes(core: &Core) -> u64 {
    let published = core.replica.published();
    let keys = &published.state.keys;
    // Freeing these takes a later revision. Counted in full, they could keep the alarm that prevents one.
    let forgiven = keys.last_deletions_bytes() / 2;
    keys.memory_bytes().saturating_sub(forgiven) + published.leases.memory_bytes()
}

/// Logs each change of the answer.
pub(super) fn is_index_full(core: &Core, was_full: bool) -> bool {
    let (used_bytes, limit_bytes) = (index_bytes(core), core.settings.most_index_bytes);
    // The margin keeps the alarm from flapping.
    let is_full = used_bytes > if was_full { limit_bytes - limit_bytes / 10 } else { limit_bytes };
    match (was_full, is_full) {
        (false, true) => warn!(
            used_bytes,
            limit_bytes,
            "keys and their history have filled their share of memory; writes that add data are refused until keys \
             are deleted, compacted and defragmented, or this member has more memory"
        ),
        (true, false) => info!("there is memory for more keys again"),
        _ => {}
    }
    is_full
}
