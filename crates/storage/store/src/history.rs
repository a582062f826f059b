//! Reading changes in the order they happened.

use std::ops::ControlFlow;

use quorate_disk::Fault;

use crate::{KeyRange, Location, Revision, View, segment::Slot, view::Found};

/// A range with more changes than this is found by scanning, as each call would look up all of them again.
const MOST_LOOKED_UP: u64 = if cfg!(test) { 6 } else { 8192 };
const MOST_RECENT_RECORDS: u64 = 1024;

pub struct Change<'a> {
    pub revision: Revision,
    pub is_deletion: bool,
    /// The encoded `KeyValue`.
    pub key_value: &'a [u8],
    /// What [`Store::set_note`](crate::Store::set_note) had set.
    pub note: &'a [u8],
    view: &'a View,
    slot: Slot,
}

impl Change<'_> {
    /// What the key held at the revision before, unless that revision has been released.
    pub fn previous(&self) -> Option<Location> {
        let created = self.slot.summary.version == 1;
        if created || self.revision <= self.view.released {
            return None;
        }
        let mut found = self.view.find(self.slot.previous)?;
        while found.slot.summary.revision == self.revision {
            found = self.view.find(found.slot.previous)?;
        }
        found.version().map(|version| version.location)
    }
}

impl View {
    /// Whether the changes from `revision` on are few and in memory, so that reading them is quick.
    pub fn is_recent(&self, revision: Revision) -> bool {
        self.first_record_at(revision).is_none_or(|first| {
            self.next_id.0 - first.slot.id.0 <= MOST_RECENT_RECORDS
                && self.segments[first.segment].is_in_memory(first.slot.offset)
        })
    }

    /// Whether [`View::changes`] would find anything, told from the index alone.
    pub fn has_changes(&self, keys: &KeyRange, from: Revision) -> bool {
        self.index.scan_changed(keys, from, &mut |_| ControlFlow::Break(())).is_break()
    }

    /// Visits the changes to `keys` from revision `from` on, and returns the first revision not visited.
    ///
    /// It stops only between revisions: after one in which `visit` asked for a break, or after reading
    /// `budget` bytes.
    pub fn changes(
        &self,
        keys: &KeyRange,
        from: Revision,
        budget: usize,
        mut visit: impl FnMut(Change) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<Revision, Fault> {
        let (mut current, mut stopping, mut spent, mut buffer) = (from, false, 0, Vec::new());
        let mut looked_up = self.look_up_changes(keys, from);
        let mut next = match &mut looked_up {
            Some(records) => records.pop(),
            None => self.first_record_at(from),
        };
        while let Some(first) = next {
            let segment = &self.segments[first.segment];
            let slots = match looked_up {
                Some(_) => vec![first.slot],
                None => segment.block_of_slots(first.at, |slot| slot.id < self.next_id),
            };
            let last = slots[slots.len() - 1];
            let block = segment.read(first.slot.offset, last.end(), &mut buffer)?;
            for slot in slots {
                let revision = slot.summary.revision;
                if revision > current && (stopping || spent > budget) {
                    return Ok(revision);
                }
                current = revision;
                let stored = block.record(slot.offset, slot.end())?;
                spent += stored.whole.len();
                if keys.contains(stored.key) {
                    stopping |= visit(self.change(slot, stored.whole, stored.key_value))?.is_break();
                }
            }
            next = match &mut looked_up {
                Some(records) => records.pop(),
                None if last.id.next() == self.next_id => None,
                None => self.first_record(|slot| slot.id <= last.id),
            };
        }
        Ok(self.revision.next().max(from))
    }

    /// Visits a key's changes that a read can still see, the newest first, while `visit` wants more. Returns whether
    /// any are left.
    pub fn changes_before(
        &self,
        key: &[u8],
        before: Revision,
        mut visit: impl FnMut(Change) -> bool,
    ) -> Result<bool, Fault> {
        let (mut buffer, mut wants_more) = (Vec::new(), true);
        for Found { segment, slot, .. } in self.index.get(key).into_iter().flat_map(|head| self.chain(head)) {
            let revision = slot.summary.revision;
            if revision < before && !(slot.summary.is_deletion() && revision < self.compacted) {
                if !wants_more {
                    return Ok(true);
                }
                let block = self.segments[segment].read(slot.offset, slot.end(), &mut buffer)?;
                let stored = block.record(slot.offset, slot.end())?;
                wants_more = visit(self.change(slot, stored.whole, stored.key_value));
            }
            if revision <= self.compacted {
                break;
            }
        }
        Ok(false)
    }

    fn change<'a>(&'a self, slot: Slot, record: &'a [u8], key_value: &'a [u8]) -> Change<'a> {
        let (summary, note) = (slot.summary, &record[record.len() - usize::from(slot.summary.note_bytes)..]);
        Change {
            revision: summary.revision,
            is_deletion: summary.is_deletion(),
            key_value,
            note,
            view: self,
            slot,
        }
    }

    pub(crate) fn first_record_at(&self, revision: Revision) -> Option<Found> {
        self.first_record(|slot| slot.summary.revision < revision)
    }

    /// The records of `keys` from `from` on, newest first. `None` where they are so many, or so large a share of all
    /// records, that reading whole blocks is cheaper.
    fn look_up_changes(&self, keys: &KeyRange, from: Revision) -> Option<Vec<Found>> {
        let all = self.next_id.0 - self.first_record_at(from)?.slot.id.0;
        let (most, mut found) = ((all / 2).min(MOST_LOOKED_UP) as usize, Vec::new());
        if most == 0 || matches!(keys, KeyRange::From(start) if start[..] <= [0][..]) {
            return None;
        }
        let scanned = self.index.scan_changed(keys, from, &mut |head| {
            let records = self.chain(head).take_while(|record| record.slot.summary.revision >= from);
            found.extend(records.take(most + 1 - found.len()));
            if found.len() > most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        scanned.continue_value()?;
        found.sort_unstable_by_key(|record| std::cmp::Reverse(record.slot.id));
        Some(found)
    }
}
