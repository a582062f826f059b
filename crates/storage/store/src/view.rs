//! The store at one instant.

use std::{
    ops::ControlFlow,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use quorate_disk::Fault;
use quorate_proto::mvccpb::KeyValue;

use crate::{
    HistoryHash, KeyRange, LeaseId, Revision, RowKey,
    digest::Digest,
    index::{self, Head, Index},
    record::{self, Summary},
    segment::{BLOCK_BYTES, Segment, Slot},
    types::RecordId,
};

/// Reading across a gap this small is cheaper than a second read.
const BRIDGED_GAP_BYTES: u32 = 2 << 10;

/// Cheap to clone. It keeps its files readable, whatever is compacted or rewritten meanwhile.
///
/// Methods that take a revision expect one from [`View::released`] to [`View::revision`].
#[derive(Clone)]
pub struct View {
    pub(crate) index: Index,
    pub(crate) segments: Arc<[Arc<Segment>]>,
    pub(crate) next_id: RecordId,
    pub(crate) revision: Revision,
    pub(crate) compacted: Revision,
    pub(crate) released: Revision,
    pub(crate) size: Size,
    /// See [`View::last_deletions_bytes`].
    pub(crate) last_deletions_bytes: u64,
    /// Where `etcdutl snapshot restore --bump-revision` last moved the revision to.
    pub(crate) bumped: Option<Revision>,
    /// The last few compactions since this store was opened, oldest first.
    pub(crate) compactions: Arc<[Arc<Compaction>]>,
}

/// A recent compaction, and what it takes to give etcd's hash at its revision.
pub(crate) struct Compaction {
    pub(crate) revision: Revision,
    pub(crate) previous: Revision,
    /// As it was then. A later bump takes its place in the view.
    pub(crate) bumped: Option<Revision>,
    /// The store just before the compaction. It holds on to the removed records until they have been digested.
    pub(crate) before: Mutex<Option<View>>,
    pub(crate) changes: OnceLock<Digested>,
    /// Locked while it is computed, since all members ask at about the same time.
    pub(crate) hash: Mutex<Option<HistoryHash>>,
}

/// What has changed between two compactions.
pub(crate) struct Digested {
    pub(crate) newer_rows: Digest,
    /// The older rows that those have replaced. `None` where they are too many to keep.
    pub(crate) replaced: Option<Vec<(RowKey, Digest)>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub stored_bytes: u64,
    /// The part that compaction has freed and a rewrite has yet to return.
    pub dead_bytes: u64,
}

impl Size {
    pub fn in_use_bytes(&self) -> u64 {
        self.stored_bytes - self.dead_bytes
    }
}

/// One value of a key, without its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub created: Revision,
    pub modified: Revision,
    pub version: i64,
    pub lease: Option<LeaseId>,
    pub location: Location,
}

/// Where a `KeyValue` is. Valid only in the view that gave it.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    segment: u32,
    start: u32,
    key_value_bytes: u32,
    note_bytes: u16,
}

impl Location {
    /// The size of the encoded `KeyValue`.
    pub fn bytes(&self) -> usize {
        self.key_value_bytes as usize
    }

    fn end(&self) -> u32 {
        self.start + record::HEADER_BYTES as u32 + self.key_value_bytes + u32::from(self.note_bytes)
    }
}

/// A record, with its segment's place in the view and its own in the segment.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) segment: usize,
    pub(crate) at: usize,
    pub(crate) slot: Slot,
}

impl Found {
    pub(crate) fn location(&self) -> Location {
        let summary = self.slot.summary;
        Location {
            segment: self.segment as u32,
            start: self.slot.offset,
            key_value_bytes: summary.key_value_bytes,
            note_bytes: summary.note_bytes,
        }
    }

    pub(crate) fn version(&self) -> Option<Version> {
        let summary = self.slot.summary;
        (!summary.is_deletion()).then(|| Version {
            created: summary.created,
            modified: summary.revision,
            version: summary.version,
            lease: summary.lease,
            location: self.location(),
        })
    }
}

impl View {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The oldest revision that can be read; -1 before the first compaction.
    pub fn compacted(&self) -> Revision {
        self.compacted
    }

    /// The oldest revision whose history is still whole. It trails [`View::compacted`] for a moment.
    pub fn released(&self) -> Revision {
        self.released
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn live_keys(&self) -> u64 {
        self.index.live_keys()
    }

    /// About the memory that the keys and the places of all their revisions take.
    pub fn memory_bytes(&self) -> u64 {
        let slots: usize = self.segments.iter().map(|segment| segment.slots().len()).sum();
        self.index.memory_bytes() + (slots * size_of::<Slot>()) as u64
    }

    /// The part of [`View::memory_bytes`] that is for keys deleted at the very revision of the last swept compaction. A
    /// watch may start there, so only a later compaction frees it.
    pub fn last_deletions_bytes(&self) -> u64 {
        self.last_deletions_bytes
    }

    pub(crate) fn measure_deletions_at(&mut self, revision: Revision) {
        let in_segment = |segment: &Arc<Segment>| -> u64 {
            let slots = segment.slots();
            let first = slots.partition_point(|slot| slot.summary.revision < revision);
            let changes =
                slots[first..].iter().map(|slot| slot.summary).take_while(|it| it.revision == revision);
            // A deletion's `KeyValue` is little more than its key.
            let bytes = |it: Summary| index::cost(1, it.key_value_bytes as usize) + size_of::<Slot>() as u64;
            changes.filter(Summary::is_deletion).map(bytes).sum()
        };
        self.last_deletions_bytes = self.segments.iter().map(in_segment).sum();
    }

    pub fn get(&self, key: &[u8], revision: Revision) -> Option<Version> {
        self.version_at(self.index.get(key)?, revision)
    }

    /// Visits the keys that were live at `revision`, in order.
    pub fn scan<B>(
        &self,
        range: &KeyRange,
        revision: Revision,
        mut visit: impl FnMut(&[u8], Version) -> ControlFlow<B>,
    ) -> Option<B> {
        let visited =
            self.index.scan_at(range, revision, &mut |key, head| match self.version_at(head, revision) {
                Some(version) => visit(key, version),
                None => ControlFlow::Continue(()),
            });
        visited.break_value()
    }

    /// Like [`View::scan`], to the end.
    pub fn for_each(&self, range: &KeyRange, revision: Revision, mut visit: impl FnMut(&[u8], Version)) {
        self.scan::<()>(range, revision, |key, version| {
            visit(key, version);
            ControlFlow::Continue(())
        });
    }

    /// Visits each key with that prefix that a read or a watch can still see: with the size of its value, unless it is deleted,
    /// and that of its other changes.
    pub fn for_each_size(&self, prefix: &Bytes, mut visit: impl FnMut(&[u8], Option<u64>, u64)) {
        let _ = self.index.scan(&KeyRange::From(prefix.clone()), &mut |key, head| {
            if !key.starts_with(prefix) {
                return ControlFlow::Break(());
            }
            let (mut current, mut all) = (None, 0);
            for (age, Found { slot: Slot { summary, .. }, .. }) in self.chain(head).enumerate() {
                let bytes = u64::from(summary.key_value_bytes);
                current = current.or((age == 0 && !summary.is_deletion()).then_some(bytes));
                all += if summary.is_deletion() && summary.revision < self.compacted { 0 } else { bytes };
                if summary.revision <= self.compacted {
                    break;
                }
            }
            if all > 0 {
                visit(key, current, all - current.unwrap_or(0));
            }
            ControlFlow::Continue(())
        });
    }

    /// Visits the keys that have a lease now, in order, without looking up the others.
    pub fn for_each_leased(&self, mut visit: impl FnMut(&[u8], Version)) {
        let _: ControlFlow<()> = self.index.scan(&KeyRange::all(), &mut |key, head| {
            if head.leased
                && let Some(version) = self.version_at(head, self.revision)
            {
                visit(key, version);
            }
            ControlFlow::Continue(())
        });
    }

    pub fn count(&self, range: &KeyRange, revision: Revision) -> u64 {
        self.index.count(range, revision, &|head| self.version_at(head, revision).is_some())
    }

    /// Visits the encoded `KeyValue` at each location, reading neighbours together.
    pub fn read(&self, mut locations: &[Location], mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        let mut buffer = Vec::new();
        while let Some(first) = locations.first() {
            let follows = |pair: &&[Location]| {
                pair[1].segment == first.segment
                    && (pair[0].end()..=pair[0].end() + BRIDGED_GAP_BYTES).contains(&pair[1].start)
                    && pair[1].end() - first.start <= BLOCK_BYTES
            };
            let (run, rest) = locations.split_at(1 + locations.windows(2).take_while(follows).count());
            let segment = &self.segments[first.segment as usize];
            let block = segment.read(first.start, run[run.len() - 1].end(), &mut buffer)?;
            for location in run {
                visit(block.record(location.start, location.end())?.key_value);
            }
            locations = rest;
        }
        Ok(())
    }

    pub fn key_value(&self, location: Location) -> Result<KeyValue, Fault> {
        let mut decoded = Ok(KeyValue::default());
        self.read(&[location], |encoded| decoded = KeyValue::decode(encoded))?;
        decoded.map_err(|error| Fault::damaged(self.segments[location.segment as usize].file.path(), error))
    }

    pub(crate) fn find(&self, id: RecordId) -> Option<Found> {
        let segment = self.segments.partition_point(|segment| segment.first_id <= id).checked_sub(1)?;
        let (at, slot) = self.segments[segment].find(id)?;
        Some(Found { segment, at, slot })
    }

    /// A key's records from `head` back, as far as compaction has left them.
    pub(crate) fn chain(&self, head: Head) -> impl Iterator<Item = Found> {
        let mut next = head.record;
        std::iter::from_fn(move || self.find(next).inspect(|found| next = found.slot.previous))
    }

    fn version_at(&self, head: Head, revision: Revision) -> Option<Version> {
        if !head.live && head.revision <= revision {
            return None;
        }
        self.chain(head).find(|found| found.slot.summary.revision <= revision)?.version()
    }

    /// The first record that is not `before` some point of history.
    pub(crate) fn first_record(&self, before: impl Fn(&Slot) -> bool) -> Option<Found> {
        // Only the last segment can be empty.
        let segment = self.segments.partition_point(|segment| segment.slots().last().is_some_and(&before));
        let slots = self.segments.get(segment)?.slots();
        let at = slots.partition_point(before);
        slots.get(at).filter(|slot| slot.id < self.next_id).map(|slot| Found { segment, at, slot: *slot })
    }
}
