//! The keys below `NAME/`, in the order of their creation. The oldest holds the lock, or leads.

use bytes::Bytes;
use quorate_proto::mvccpb::KeyValue;
use quorate_runtime::blocking;
use quorate_store::{KeyRange, Revision, Version, View};

use crate::{
    call::Call,
    limits::{FREE_BYTES, Ticket},
    status::Status,
};

/// A longer queue is scanned off the connection's thread.
const MOST_QUICK_KEYS: u64 = 512;

#[derive(Clone)]
pub(super) struct Queue {
    prefix: Bytes,
    end: Bytes,
}

impl Queue {
    pub(super) fn named(name: &[u8]) -> Self {
        // `0` is the byte after `/`.
        Self { prefix: [name, b"/"].concat().into(), end: [name, b"0"].concat().into() }
    }

    pub(super) fn keys(&self) -> KeyRange {
        KeyRange::from_wire(&self.prefix, &self.end)
    }

    pub(super) fn key_bytes(&self) -> usize {
        self.prefix.len() + self.end.len()
    }

    /// Go prints a negative number with a sign, in hexadecimal too.
    pub(super) fn key_of(&self, lease: i64) -> Bytes {
        let id = format!("{}{:x}", if lease < 0 { "-" } else { "" }, lease.unsigned_abs());
        [&self.prefix, id.as_bytes()].concat().into()
    }

    /// Checks that the caller may read the queue's keys. Every call does this before it learns anything of them.
    pub(super) async fn read(&self, call: &Call, serializable: bool) -> Result<View, Status> {
        call.read_keys(serializable, |auth, caller| auth.check_read(caller, &self.prefix, &self.end)).await
    }

    /// The oldest key at `revision`.
    pub(super) async fn front(
        &self,
        call: &Call,
        view: &View,
        revision: Revision,
    ) -> Result<Option<KeyValue>, Status> {
        let oldest = self.least(view, revision, |version| Some(version.created.0)).await;
        let Some((_, version)) = oldest else { return Ok(None) };
        let view = view.clone();
        let bytes = version.location.bytes();
        let read = move |_: &Ticket| (view.key_value(version.location), bytes);
        let found = if bytes <= FREE_BYTES {
            call.ticket.prepare(read).await
        } else {
            call.ticket.produce(read).await
        };
        found.map(Some).map_err(|fault| call.api.halt(fault))
    }

    /// The newest key at `revision` of those created before `created`.
    pub(super) async fn ahead_of(&self, view: &View, revision: Revision, created: Revision) -> Option<Bytes> {
        let rank = move |version: &Version| (version.created < created).then_some(-version.created.0);
        self.least(view, revision, rank).await.map(|(key, _)| key)
    }

    /// The key with the lowest rank, among those to which `rank` gives one. Ties go to the first in key order.
    async fn least(
        &self,
        view: &View,
        revision: Revision,
        rank: impl Fn(&Version) -> Option<i64> + Send + 'static,
    ) -> Option<(Bytes, Version)> {
        let (view, keys) = (view.clone(), self.keys());
        let is_quick = view.count(&keys, revision) <= MOST_QUICK_KEYS;
        let scan = move || {
            let (mut lowest, mut found) = (i64::MAX, None);
            view.for_each(&keys, revision, |key, version| {
                if let Some(rank) = rank(&version).filter(|rank| *rank < lowest) {
                    (lowest, found) = (rank, Some((Bytes::copy_from_slice(key), version)));
                }
            });
            found
        };
        if is_quick { scan() } else { blocking(scan).await }
    }
}

/// Whether the key that was created at `created` is still there.
pub(super) fn holds(view: &View, key: &[u8], created: Revision) -> bool {
    view.get(key, view.revision()).is_some_and(|version| version.created == created)
}
