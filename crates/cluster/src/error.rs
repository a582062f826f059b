use std::sync::Arc;

use quorate_disk::Fault;
use tokio::sync::watch;

use crate::peer::wire::Hello;

/// Why a member cannot start, or cannot go on: one sentence for the operator.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Final,
    Removal,
    /// The message has no remedy yet, here and in the next two.
    Damage,
    /// The files are whole, but a majority holds something else.
    Difference,
    /// It founded a cluster by itself, and the one that it belongs to has now called.
    Twin(Box<Hello>),
    /// Its cluster has been recovered or restored at another member, which has greeted so.
    Outlived(Box<Hello>),
    /// It is of a founding that has come to nothing.
    Stillborn,
    Restart,
}

impl Error {
    pub(crate) fn new(message: String) -> Self {
        Self::of_kind(Kind::Final, message)
    }

    pub(crate) fn of_kind(kind: Kind, message: String) -> Self {
        Self { message, kind }
    }

    pub(crate) fn removed() -> Self {
        let message = "the member has been permanently removed from the cluster; to return, start it with \
                       --join on an empty data folder";
        Self::of_kind(Kind::Removal, message.into())
    }

    /// The one reason to stop that is no failure.
    pub fn is_removal(&self) -> bool {
        self.kind == Kind::Removal
    }

    /// Whether the member will repair itself if its process starts afresh.
    pub fn wants_restart(&self) -> bool {
        self.kind == Kind::Restart
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = if matches!(fault, Fault::Damaged { .. }) { Kind::Damage } else { Kind::Final };
        Self::of_kind(kind, fault.to_string())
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
            self.report(Error::new(format!("cannot start the {name} thread: {error}")));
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
