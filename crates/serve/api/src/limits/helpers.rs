//! Permits for the helper threads on which a client thread runs its long scans and large reads.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::budget::Budget;

/// One permit for each helper thread. Work then waits here, where it can be canceled, and not in tokio's blocking
/// queue, where it cannot.
const HELPERS: usize = 4;
/// The same for small reads that only wait for the disk. They must not queue behind long scans.
const COLD_READERS: usize = 4;

pub(crate) struct Helpers {
    free_for_cold_reads: Arc<Semaphore>,
    free: Arc<Semaphore>,
    /// The queue of calls that wait for room in the buffer. Its head also waits for one of this thread's helpers, so a
    /// queue shared between threads would let a busy thread block an idle one.
    line: Mutex<()>,
}

impl Helpers {
    pub(crate) fn new() -> Self {
        Self {
            free_for_cold_reads: Arc::new(Semaphore::new(COLD_READERS)),
            free: Arc::new(Semaphore::new(HELPERS)),
            line: Mutex::new(()),
        }
    }

    pub(super) async fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_owned().await.ok()
    }

    pub(super) async fn take_for_cold_read(&self) -> Option<OwnedSemaphorePermit> {
        self.free_for_cold_reads.clone().acquire_owned().await.ok()
    }

    pub(super) async fn take_with_room(&self, buffer: &Budget) -> Option<OwnedSemaphorePermit> {
        let _first = self.line.lock().await;
        buffer.has_room().await;
        self.take().await
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn threads_share_the_room_but_do_not_wait_for_each_other() {
        let (buffer, busy, idle) = (Budget::new("test", "", 10), Helpers::new(), Helpers::new());
        let _taken = [(); HELPERS].map(|()| busy.take().now_or_never().unwrap());
        let mut waiting = pin!(busy.take_with_room(&buffer));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert!(idle.take_with_room(&buffer).now_or_never().is_some());
        let _all = buffer.overdraw(10);
        assert!(idle.take_with_room(&buffer).now_or_never().is_none());
    }
}
