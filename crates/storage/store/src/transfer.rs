//! Moving a checkpoint to another member: its manifest, then its segments' bytes one after another.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Fault, File};

use crate::{Checkpoint, Folder, Store, Verify, folder::Unadopted, manifest::Manifest, segment::Slot};

/// The next byte to move.
#[derive(Default)]
struct Cursor {
    segment: usize,
    offset: u32,
}

impl Cursor {
    /// Returns whether that finished a segment.
    fn advance(&mut self, bytes: u32, manifest: &Manifest) -> bool {
        self.offset += bytes;
        let finished = self.offset == manifest.segments[self.segment].bytes;
        if finished {
            *self = Self { segment: self.segment + 1, offset: 0 };
        }
        finished
    }
}

pub struct Outgoing {
    checkpoint: Arc<Checkpoint>,
    cursor: Cursor,
}

impl Outgoing {
    pub fn new(checkpoint: Arc<Checkpoint>) -> Self {
        Self { checkpoint, cursor: Cursor::default() }
    }

    pub fn manifest(&self) -> Bytes {
        self.checkpoint.manifest.encode_to_vec().into()
    }

    /// `None` after the last. A chunk lies within one segment.
    pub fn next_chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let manifest = &self.checkpoint.manifest;
        let Some(listed) = manifest.segments.get(self.cursor.segment) else { return Ok(None) };
        let (segment, start) = (&self.checkpoint.segments[self.cursor.segment], self.cursor.offset);
        let first = segment.slots().partition_point(|slot| slot.offset < start);
        let slots = segment.block_of_slots(first, |slot| slot.offset < listed.bytes);
        let mut chunk = Vec::new();
        let block = segment.read(start, slots.last().map_or(listed.bytes, Slot::end), &mut chunk)?;
        // The sender checks each record, because only it can act on damage. The receiver could only refuse the snapshot
        // again and again.
        slots.iter().try_for_each(|slot| block.record(slot.offset, slot.end()).map(drop))?;
        self.cursor.advance(chunk.len() as u32, manifest);
        Ok(Some(chunk.into()))
    }
}

/// A checkpoint that is being received. Dropping it removes its files, and so does dropping the store made from it
/// before that store's first checkpoint.
pub struct Incoming {
    manifest: Manifest,
    files: Unadopted,
    open: Option<File>,
    cursor: Cursor,
}

impl Incoming {
    pub fn new(folder: &Folder, manifest: Bytes) -> Result<Self, Fault> {
        let mut manifest = Manifest::decode(manifest).map_err(|_| bad_snapshot(folder))?;
        let mut files = Unadopted::new(folder);
        manifest.segments.iter_mut().for_each(|listed| listed.number = files.new_number().0);
        Ok(Self { manifest, files, open: None, cursor: Cursor::default() })
    }

    pub fn is_complete(&self) -> bool {
        self.cursor.segment == self.manifest.segments.len()
    }

    pub fn write_chunk(&mut self, chunk: &[u8]) -> Result<(), Fault> {
        let folder = &self.files.folder;
        let listed = self.manifest.segments.get(self.cursor.segment);
        if listed.is_none_or(|listed| chunk.len() > (listed.bytes - self.cursor.offset) as usize) {
            return Err(bad_snapshot(folder));
        }
        let file = match self.open.take() {
            Some(file) => file,
            None => folder.dir.create(&self.files.numbers[self.cursor.segment].segment_name())?,
        };
        file.write_at(self.cursor.offset.into(), chunk)?;
        if self.cursor.advance(chunk.len() as u32, &self.manifest) {
            return file.sync();
        }
        self.open = Some(file);
        Ok(())
    }

    /// Checks every record, and returns the received store with its attachment.
    pub fn finish(self) -> Result<(Store, Bytes), Fault> {
        let mut store = Store::load(&self.files.folder, &self.manifest, Verify::Everything)?;
        store.unadopted = Some(self.files);
        Ok((store, self.manifest.attachment))
    }
}

fn bad_snapshot(folder: &Folder) -> Fault {
    folder.damaged("a received snapshot does not match its manifest")
}

impl Store {
    /// Takes the place of `old` in their folder. The next checkpoint removes the old files.
    pub fn supersede(&mut self, old: Self) {
        self.retired.extend(old.retired);
        self.retired.extend(old.view.segments.iter().map(|segment| segment.number));
    }
}
