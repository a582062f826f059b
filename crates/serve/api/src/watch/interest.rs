//! What a watch asks for, and what one read of history yields for it.

use quorate_store::{Change, KeyRange, Revision};

use crate::message::Message;

/// What a watch asked for.
pub(crate) struct Interest {
    pub(crate) id: i64,
    pub(crate) keys: KeyRange,
    pub(crate) puts: bool,
    pub(crate) deletes: bool,
    pub(crate) previous: bool,
    pub(crate) fragment_bytes: Option<usize>,
    pub(crate) created_at: Revision,
    pub(crate) compacted_at_creation: Revision,
}

impl Interest {
    pub(crate) fn wants(&self, change: &Change) -> bool {
        if change.is_deletion { self.deletes } else { self.puts }
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.puts, self.deletes, self.previous) == (other.puts, other.deletes, other.previous)
            && self.keys == other.keys
    }

    pub(crate) fn key_bytes(&self) -> usize {
        match &self.keys {
            KeyRange::One(key) | KeyRange::From(key) => key.len(),
            KeyRange::Between(start, end) => start.len() + end.len(),
        }
    }
}

pub(crate) struct Delivery {
    pub(crate) id: i64,
    pub(crate) responses: Vec<Message>,
    pub(crate) events: usize,
    /// The revision to read next; `None` where the watch has ended because its history is gone.
    pub(crate) next: Option<Revision>,
}
