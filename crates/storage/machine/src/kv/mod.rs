//! The meaning of Range, Put, DeleteRange and Txn.

mod branch;
mod check;
mod compare;
mod range;
mod sort;
mod work;
mod write;

pub use branch::{is_read_only, read_txn};
pub use check::{check_delete, check_put, check_range, check_txn};
use quorate_store::Revision;
pub use range::{Read, Selection};
pub(crate) use write::Writer;

/// The answer to one operation. Ranges are left unread: only the member that has the client reads them,
/// and not on the thread that applies commands.
#[derive(Clone)]
pub enum OpReply {
    Range(Box<Read>),
    Put { revision: Revision, previous: Option<Box<Read>> },
    Delete { revision: Revision, deleted: u64, previous: Option<Box<Read>> },
    Txn { succeeded: bool, replies: Vec<OpReply> },
}

impl OpReply {
    pub(crate) fn has_changed_keys(&self) -> bool {
        match self {
            Self::Range(_) => false,
            Self::Put { .. } => true,
            Self::Delete { deleted, .. } => *deleted > 0,
            Self::Txn { replies, .. } => replies.iter().any(Self::has_changed_keys),
        }
    }
}
