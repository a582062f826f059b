//! etcd's hash of the history up to a revision.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_disk::Fault;

use crate::{HistoryHash, Revision, Rows, View, rows::Values, view::Compaction};

/// As in etcd.
const REMEMBERED_COMPACTIONS: usize = 10;

impl Compaction {
    fn hash(&self) -> Result<Option<HistoryHash>, Fault> {
        let mut before = self.before.lock();
        if let Some(view) = &*before {
            let hash = view.hash_keeping(self.revision, Values::at(view, self.revision))?;
            self.hash.get_or_init(|| hash);
            *before = None;
        }
        Ok(self.hash.get().copied())
    }
}

impl View {
    /// What etcd's HashKV answers, or `None` for a revision that is compacted or yet to come. It reads all
    /// the history up to `revision`.
    pub fn hash(&self, revision: Revision) -> Result<Option<HistoryHash>, Fault> {
        match self.hash_of_compaction(revision)? {
            Some(hash) => Ok(Some(hash)),
            None if revision > self.revision || (revision.0 > 0 && revision < self.compacted) => Ok(None),
            None => self.hash_of_remains(revision).map(Some),
        }
    }

    /// `None` unless this is one of the last few compactions since the store was opened.
    pub fn hash_of_compaction(&self, revision: Revision) -> Result<Option<HistoryHash>, Fault> {
        let found = self.compactions.iter().find(|compaction| compaction.revision == revision);
        found.map_or(Ok(None), |compaction| compaction.hash())
    }

    /// Like [`View::hash`], but of what compaction has left only, so it is the same after a restart.
    pub fn hash_of_remains(&self, revision: Revision) -> Result<HistoryHash, Fault> {
        let mut kept = Values::at(self, revision);
        // If no key is live at `revision`, etcd leaves nothing out of its hash. It counts the row of a bumped revision
        // as a live key.
        if kept.is_empty() && self.bumped.is_none() {
            kept = Values::at(self, self.compacted);
        }
        self.hash_keeping(revision, kept)
    }

    /// Whether [`View::hash_compactions`] has work to do.
    pub fn has_unhashed_compactions(&self) -> bool {
        self.compactions.iter().any(|compaction| compaction.hash.get().is_none())
    }

    /// Computes the hashes of recent compactions. Until then, the disk keeps the files that those have emptied.
    pub fn hash_compactions(&self) -> Result<(), Fault> {
        self.compactions.iter().try_for_each(|compaction| compaction.hash().map(drop))
    }

    /// Call it just before compacting. It is quick.
    pub(crate) fn remember_compaction(&mut self, revision: Revision) {
        let before = Mutex::new(Some(Self { compactions: Arc::default(), ..self.clone() }));
        let newest = Arc::new(Compaction { revision, before, hash: OnceLock::new() });
        let forgotten = (self.compactions.len() + 1).saturating_sub(REMEMBERED_COMPACTIONS);
        self.compactions = self.compactions[forgotten..].iter().cloned().chain([newest]).collect();
    }

    fn hash_keeping(&self, revision: Revision, kept: Values) -> Result<HistoryHash, Fault> {
        let (mut rows, mut hash) = (Rows::new(self, revision, kept), crc32c::crc32c(b"key"));
        while rows
            .advance(|key, value| hash = crc32c::crc32c_append(crc32c::crc32c_append(hash, key), value))?
        {
        }
        Ok(HistoryHash { hash, revision, compacted: self.compacted })
    }
}
