//! Why a member stops, and whether it can do something about that by starting afresh.

use quorate_disk::Fault;
use quorate_protocol::{Hello, Outdated};
use quorate_replica::Reason;

/// Why a member cannot start, or cannot go on: one sentence for the operator.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// The message names the remedy, which is a person's to apply.
    Final,
    Removal,
    /// A file is damaged. For this kind and the next four, `repair` adds to the message what happens next.
    Damage,
    /// The files are whole, but a majority holds something else.
    Difference,
    /// This member founded a cluster by itself, and the one that it belongs to has now called with this greeting.
    FoundedTwice(Box<Hello>),
    /// Its cluster has been recovered or restored at another member, which has sent this greeting.
    LeftBehind(Box<Hello>),
    /// The founding that it took part in has come to nothing.
    FailedFounding,
    /// The process is to start afresh, and then goes on by itself.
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

impl From<&Fault> for Error {
    fn from(fault: &Fault) -> Self {
        let kind = if matches!(fault, Fault::Damaged { .. }) { Kind::Damage } else { Kind::Final };
        Self::of_kind(kind, fault.to_string())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::from(&fault)
    }
}

impl From<quorate_folder::Error> for Error {
    fn from(error: quorate_folder::Error) -> Self {
        match error {
            quorate_folder::Error::Fault(fault) => fault.into(),
            quorate_folder::Error::Unfit(message) => Self::new(message),
        }
    }
}

impl From<Outdated> for Error {
    fn from(outdated: Outdated) -> Self {
        Self::new(outdated.to_string())
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        let own = reason.downcast_ref::<Self>().cloned();
        own.or_else(|| reason.downcast_ref::<Fault>().map(Self::from))
            .unwrap_or_else(|| Self::new(reason.to_string()))
    }
}
