//! Carrying the first reason to stop from whichever thread finds it to whoever ends the process.

use std::{error::Error, io, sync::Arc};

use quorate_disk::Fault;
use tokio::sync::watch;

/// Each layer has its own errors. Whoever ends the process tells them apart by type.
pub type Reason = Arc<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("cannot start the {0} thread: {1}")]
struct NoThread(String, io::Error);

#[derive(Clone, Default)]
pub struct Halt(Arc<watch::Sender<Option<Reason>>>);

impl Halt {
    pub fn report(&self, error: impl Error + Send + Sync + 'static) {
        self.0.send_modify(|first| {
            first.get_or_insert(Arc::new(error));
        });
    }

    /// Gives `work` a thread of its own. A fault in it halts the member.
    pub fn supervise(&self, name: &str, work: impl Future<Output = Result<(), Fault>> + Send + 'static) {
        let halt = self.clone();
        let work = async move { work.await.unwrap_or_else(|fault| halt.report(fault)) };
        if let Err(error) = quorate_runtime::dedicated(name, work) {
            self.report(NoThread(name.into(), error));
        }
    }

    pub fn is_reported(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub async fn reported(&self) -> Reason {
        let mut reports = self.0.subscribe();
        loop {
            if let Some(reason) = reports.borrow_and_update().clone() {
                return reason;
            }
            // The sender is in `self`, so this cannot fail.
            reports.changed().await.ok();
        }
    }
}
