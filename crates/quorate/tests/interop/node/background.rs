//! Work that goes on beside a test, whatever the test waits for.

use std::thread::{self, JoinHandle};

use tokio::{sync::oneshot, task::LocalSet};

/// Dropping it stops the work, and fails the test if the work has panicked.
pub struct Background(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Background {
    pub fn spawn(work: impl AsyncFnOnce() + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            LocalSet::new().block_on(&runtime, async {
                tokio::select! {
                    _ = stopped => {}
                    () = work() => {}
                }
            });
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || thread::panicking(), "the test's own nodes or volumes have failed");
    }
}
