//! etcd's hash of the history up to a revision.
//!
//! At a compaction's revision that hash covers the *older* rows, up to the previous compaction, that are still their
//! keys' values, and then all *newer* rows, even those that the compaction removes. A CRC can be joined from those of its
//! parts. So each compaction digests only what has changed, and the older rows are read only if somebody asks.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_disk::Fault;

use crate::{
    HistoryHash, Revision, RowKey, Rows, View,
    digest::Digest,
    rows::Values,
    segment::Rest,
    view::{Compaction, Digested},
};

/// As in etcd.
const REMEMBERED_COMPACTIONS: usize = 10;
/// For each compaction, at 32 bytes a row. A larger store may keep one for every [`KEYS_PER_REPLACED`] keys. Where more have
/// been replaced, the earlier hashes are computed at once. That reads all values for each, as etcd does for every compaction.
const MOST_REPLACED: u64 = if cfg!(test) { 2 } else { 100_000 };
const KEYS_PER_REPLACED: u64 = 16;
/// etcd's hash begins with the name of its bucket.
const BUCKET: &[u8] = b"key";

fn add_row(digest: &mut Digest, key: &[u8], value: &[u8]) {
    digest.add(key);
    digest.add(value);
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

    /// `None` unless this is one of the last few compactions since the store was opened. It reads all values.
    pub fn hash_of_compaction(&self, revision: Revision) -> Result<Option<HistoryHash>, Fault> {
        let Some(at) = self.compactions.iter().position(|it| it.revision == revision) else {
            return Ok(None);
        };
        if let Some(known) = *self.compactions[at].hash.lock() {
            return Ok(Some(known));
        }
        self.digest_compactions(&mut || Ok(()))?;
        self.hash_of_first(&self.compactions[at..], &mut || Ok(()))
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

    /// Whether [`View::digest_compactions`] has work to do.
    pub fn has_undigested_compactions(&self) -> bool {
        self.compactions.iter().any(|compaction| compaction.changes.get().is_none())
    }

    /// Reads what recent compactions have changed. Until then, the disk keeps the files that those have emptied.
    pub fn digest_compactions(&self, rest: Rest) -> Result<(), Fault> {
        for (at, compaction) in self.compactions.iter().enumerate() {
            let mut before = compaction.before.lock();
            let Some(view) = &*before else { continue };
            let changes = view.digest_through(compaction.revision, rest)?;
            for first in (0..at).filter(|_| changes.replaced.is_none()) {
                view.hash_of_first(&self.compactions[first..at], rest)?;
            }
            compaction.changes.get_or_init(|| changes);
            *before = None;
        }
        Ok(())
    }

    /// Call it just before compacting. It is quick.
    pub(crate) fn remember_compaction(&mut self, revision: Revision) {
        let before = Mutex::new(Some(Self { compactions: Arc::default(), ..self.clone() }));
        let newest = Arc::new(Compaction {
            revision,
            previous: self.compacted,
            bumped: self.bumped,
            before,
            changes: OnceLock::new(),
            hash: Mutex::default(),
        });
        let forgotten = (self.compactions.len() + 1).saturating_sub(REMEMBERED_COMPACTIONS);
        self.compactions = self.compactions[forgotten..].iter().cloned().chain([newest]).collect();
    }

    fn hash_keeping(&self, revision: Revision, kept: Values) -> Result<HistoryHash, Fault> {
        let (mut rows, mut digest) = (Rows::new(self, revision, kept), Digest::default());
        digest.add(BUCKET);
        while rows.advance(|key, value| add_row(&mut digest, key, value))? {}
        Ok(HistoryHash { hash: digest.crc, revision, compacted: self.compacted })
    }

    /// Of the changes from the last compaction up to `revision`.
    fn digest_through(&self, revision: Revision, rest: Rest) -> Result<Digested, Fault> {
        let (mut rows, mut newer_rows) = (Rows::uncompacted(self, revision), Digest::default());
        while rows.advance(|key, value| add_row(&mut newer_rows, key, value))? {
            rest()?;
        }
        let (mut next, mut older_ids) = (self.first_record_at(self.compacted.next()), Vec::new());
        while let Some(newer) = next.filter(|newer| newer.slot.summary.revision <= revision) {
            let older = self.find(newer.slot.previous).map(|older| older.slot);
            let older = older.filter(|it| it.summary.revision <= self.compacted && !it.summary.is_deletion());
            older_ids.extend(older.map(|slot| slot.id));
            if older_ids.len() as u64 > MOST_REPLACED.max(self.live_keys() / KEYS_PER_REPLACED) {
                return Ok(Digested { newer_rows, replaced: None });
            }
            next = self.first_record(|slot| slot.id <= newer.slot.id);
        }
        // So that the files are read in order.
        older_ids.sort_unstable();
        let mut replaced = Vec::with_capacity(older_ids.len());
        for older in older_ids.into_iter().filter_map(|id| self.find(id)) {
            let mut digest = Digest::default();
            replaced.push((older.read_row(self, |key, value| add_row(&mut digest, key, value))?, digest));
        }
        Ok(Digested { newer_rows, replaced: Some(replaced) })
    }

    /// The `compactions` must be digested, and end with this view's last.
    fn hash_of_first(
        &self,
        compactions: &[Arc<Compaction>],
        rest: Rest,
    ) -> Result<Option<HistoryHash>, Fault> {
        let Some((first, later)) = compactions.split_first() else { return Ok(None) };
        let mut known = first.hash.lock();
        if known.is_none()
            && let Some(changes) = first.changes.get()
            && let Some(mut digest) = self.digest_older_rows(first, later, rest)?
        {
            digest.join(changes.newer_rows);
            *known =
                Some(HistoryHash { hash: digest.crc, revision: first.revision, compacted: first.previous });
        }
        Ok(*known)
    }

    /// Those that are still here, together with those that the `later` compactions have removed.
    fn digest_older_rows(
        &self,
        of: &Compaction,
        later: &[Arc<Compaction>],
        rest: Rest,
    ) -> Result<Option<Digest>, Fault> {
        let through = of.previous;
        let mut removed: Vec<(RowKey, Digest)> = Vec::new();
        for compaction in later {
            let Some(replaced) = compaction.changes.get().and_then(|it| it.replaced.as_ref()) else {
                return Ok(None);
            };
            removed.extend(replaced.iter().filter(|(key, _)| key.revision <= through));
        }
        removed.sort_unstable_by_key(|(key, _)| *key);
        let (mut removed, mut digest) = (removed.into_iter().peekable(), Digest::default());
        let mut rows =
            Rows::new(&Self { bumped: of.bumped, ..self.clone() }, through, Values::at(self, self.compacted));
        digest.add(BUCKET);
        while rows.advance(|key, value| {
            while let Some((_, row)) = removed.next_if(|(earlier, _)| Some(*earlier) < RowKey::decode(key)) {
                digest.join(row);
            }
            add_row(&mut digest, key, value);
        })? {
            rest()?;
        }
        removed.for_each(|(_, row)| digest.join(row));
        Ok(Some(digest))
    }
}
