//! The one writer.

use std::sync::Arc;

use bytes::Bytes;
use quorate_disk::{Fault, unless_full};
use quorate_proto::mvccpb::KeyValue;

use crate::{
    Folder, LeaseId, Revision, Version, View,
    bookkeeping::{Ledger, Sweep},
    folder::{FileNumber, Unadopted},
    index::Head,
    segment::Segment,
    types::RecordId,
};

/// A key that a revision changed.
pub struct Touched {
    pub key: Bytes,
    pub revision: Revision,
    pub deleted: bool,
}

/// The writer of the keys. After any fault it may be half changed, and must be dropped.
pub struct Store {
    pub(crate) folder: Folder,
    pub(crate) view: View,
    /// One for each of the view's segments.
    pub(crate) ledgers: Vec<Ledger>,
    pub(crate) sweep: Sweep,
    pub(crate) chore_running: bool,
    /// Segments out of use that the durable manifest may still name.
    pub(crate) retired: Vec<FileNumber>,
    /// The files of a received snapshot, until it is checkpointed.
    pub(crate) unadopted: Option<Unadopted>,
    pub(crate) changes_in_revision: u32,
    pub(crate) note: Vec<u8>,
    pub(crate) touched: Vec<Touched>,
    pub(crate) changes_checksum: u32,
}

impl Store {
    /// The present, including the changes of a revision that is still open.
    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Sets the short note that is stored with each later change. One that a record cannot hold is left out.
    pub fn set_note(&mut self, note: Vec<u8>) {
        self.note = if note.len() > usize::from(u16::MAX) { Vec::new() } else { note };
    }

    /// Opens the next revision if none is open. `current` is what the view holds for `key`.
    pub fn put(
        &mut self,
        key: Bytes,
        value: Bytes,
        lease: Option<LeaseId>,
        current: Option<&Version>,
    ) -> Result<(), Fault> {
        let revision = self.open_revision();
        self.append(KeyValue {
            key,
            create_revision: current.map_or(revision, |current| current.created).0,
            mod_revision: revision.0,
            version: current.map_or(1, |current| current.version + 1),
            value,
            lease: LeaseId::to_wire(lease),
        })
    }

    /// Deletes a live key. Opens the next revision if none is open.
    pub fn delete(&mut self, key: Bytes) -> Result<(), Fault> {
        let mod_revision = self.open_revision().0;
        self.append(KeyValue { key, mod_revision, ..KeyValue::default() })
    }

    /// Closes the open revision, if there is one.
    pub fn close_revision(&mut self) {
        self.changes_in_revision = 0;
    }

    /// Closes the history before `revision` to new readers.
    pub fn compact(&mut self, revision: Revision) {
        assert!(self.view.compacted < revision && revision <= self.view.revision, "checked by the caller");
        self.view.remember_compaction(revision);
        self.view.compacted = revision;
    }

    /// Gives up compacted history. The space comes back through [`Store::sweep`] and chores.
    pub fn release(&mut self, revision: Revision) {
        self.view.released = revision.clamp(self.view.released, self.view.compacted);
    }

    /// The keys changed since the last call, in order.
    pub fn take_touched(&mut self) -> Vec<Touched> {
        std::mem::take(&mut self.touched)
    }

    /// A checksum of the records written since the last call.
    pub fn take_changes_checksum(&mut self) -> u32 {
        std::mem::take(&mut self.changes_checksum)
    }

    pub(crate) fn open_revision(&mut self) -> Revision {
        if self.changes_in_revision == 0 {
            self.view.revision = self.view.revision.next();
        }
        self.view.revision
    }

    pub(crate) fn append(&mut self, key_value: KeyValue) -> Result<(), Fault> {
        assert!(!key_value.key.is_empty(), "checked by the caller");
        if self.active().bytes() >= self.folder.full_bytes() {
            // On a full disk the segment keeps growing in memory. That is bounded, since the Raft log fills the same
            // disk and stops new writes.
            unless_full(self.start_segment())?;
        }
        let (record, revision) = (self.view.next_id, self.view.revision);
        let head = Head { record, revision, live: key_value.version != 0, leased: key_value.lease != 0 };
        let replaced = self.view.index.set(&key_value.key, head);
        let ids = [record, replaced.map_or(RecordId::NONE, |head| head.record)];
        let (bytes, checksum) =
            self.active().append(ids, &key_value, self.changes_in_revision, &self.note)?;
        self.changes_checksum = crc32c::crc32c_append(self.changes_checksum, &checksum);
        self.view.size.stored_bytes += u64::from(bytes);
        self.view.next_id = record.next();
        self.changes_in_revision += 1;
        self.folder.pulse().beat();
        self.touched.push(Touched { key: key_value.key, revision, deleted: key_value.version == 0 });
        Ok(())
    }

    pub(crate) fn active(&self) -> &Segment {
        &self.view.segments[self.view.segments.len() - 1]
    }

    pub(crate) fn start_segment(&mut self) -> Result<(), Fault> {
        if let Some(active) = self.view.segments.last() {
            active.seal()?;
        }
        let mut file = Unadopted::new(&self.folder);
        let next = Segment::create(&self.folder, file.new_number(), self.view.next_id)?;
        file.numbers.clear();
        self.view.segments = self.view.segments.iter().cloned().chain([Arc::new(next)]).collect();
        self.ledgers.push(Ledger::default());
        self.measure();
        Ok(())
    }

    pub(crate) fn measure(&mut self) {
        self.view.size.stored_bytes =
            self.view.segments.iter().map(|segment| u64::from(segment.bytes())).sum();
        self.view.size.dead_bytes = self.ledgers.iter().map(|ledger| u64::from(ledger.dead_bytes)).sum();
    }
}
