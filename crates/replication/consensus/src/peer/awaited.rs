//! How much of the log a follower's own clients are waiting for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;

/// A number of entries. The follower is told at once when any of them is committed.
#[derive(Default)]
pub(crate) struct Awaited {
    entries: AtomicU64,
    has_grown: Notify,
}

impl Awaited {
    pub(crate) fn include(&self, index: u64) {
        if self.entries.fetch_max(index + 1, Relaxed) <= index {
            self.has_grown.notify_waiters();
        }
    }

    pub(crate) async fn exceeds(&self, entries: u64) {
        loop {
            let has_grown = self.has_grown.notified();
            if self.entries.load(Relaxed) > entries {
                return;
            }
            has_grown.await;
        }
    }
}
