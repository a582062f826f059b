use std::sync::Arc;

use quorate_disk::Fault;
use tokio::sync::watch;

/// Why a member cannot start, or cannot go on: one sentence for the operator.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

const REMOVED: &str = "this member has been permanently removed from the cluster; to return, it needs \
                       `etcdctl member add` and an empty data folder";

impl Error {
    pub(crate) fn removed() -> Self {
        Self(REMOVED.into())
    }

    /// The one reason to stop that is no failure.
    pub fn is_removal(&self) -> bool {
        self.0 == REMOVED
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self(fault.to_string())
    }
}

/// Carries the first reason to stop from whichever thread finds it to whoever ends the process.
#[derive(Clone, Default)]
pub(crate) struct Halt(Arc<watch::Sender<Option<Error>>>);

impl Halt {
    pub(crate) fn report(&self, error: impl Into<Error>) {
        self.0.send_modify(|first| {
            first.get_or_insert(error.into());
        });
    }

    /// Gives `work` a thread of its own. A fault in it halts the member.
    pub(crate) fn supervise(
        &self,
        name: &str,
        work: impl Future<Output = Result<(), Fault>> + Send + 'static,
    ) {
        let halt = self.clone();
        let work = async move { work.await.unwrap_or_else(|fault| halt.report(fault)) };
        if let Err(error) = quorate_runtime::dedicated(name, work) {
            self.report(Error(format!("cannot start the {name} thread: {error}")));
        }
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub(crate) async fn reported(&self) -> Error {
        let mut reports = self.0.subscribe();
        loop {
            if let Some(error) = reports.borrow_and_update().clone() {
                return error;
            }
            // The sender is in `self`, so this cannot fail.
            reports.changed().await.ok();
        }
    }
}
