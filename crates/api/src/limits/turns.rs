//! The right to use one of a thread's helpers.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::Budget;

/// As many as a thread of clients has helpers, so that no queue forms where it cannot be canceled.
const TURNS: usize = 4;

pub(crate) struct Turns {
    free: Arc<Semaphore>,
    /// Those who wait for room. The first also waits for a helper, so threads cannot share a line.
    line: Mutex<()>,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(TURNS)), line: Mutex::new(()) }
    }

    pub(super) async fn take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_owned().await.ok()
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
        let (buffer, busy, idle) = (Budget::new("test", "", 10), Turns::new(), Turns::new());
        let _taken = [(); TURNS].map(|()| busy.take().now_or_never().unwrap());
        let mut waiting = pin!(busy.take_with_room(&buffer));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert!(idle.take_with_room(&buffer).now_or_never().is_some());
        let _all = buffer.overdraw(10);
        assert!(idle.take_with_room(&buffer).now_or_never().is_none());
    }
}
