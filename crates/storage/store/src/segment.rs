//! A file of records, and the table in memory that locates them.

use bytes::Bytes;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use quorate_disk::{Fault, File, Format, unless_full};
use quorate_proto::mvccpb::KeyValue;

use crate::{
    Folder,
    folder::{FULL_BYTES, FileNumber},
    record::{self, Summary},
    types::RecordId,
};

pub(crate) const FORMAT: Format = Format { magic: *b"QRT-SEG\n", version: 1 };
pub(crate) const HEADER_BYTES: u32 = Format::HEADER_BYTES as u32;
/// The unit of writing, and of reading in order.
pub(crate) const BLOCK_BYTES: u32 = FULL_BYTES / 256;
/// The newest records stay in memory, which is where watchers that keep up find them.
const TAIL_BYTES: usize = 4 * BLOCK_BYTES as usize;

/// Called between the pieces of a long job.
pub(crate) type Rest<'a> = &'a mut dyn FnMut() -> Result<(), Fault>;

/// What memory holds of one record: where it is in its segment, and its summary.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) id: RecordId,
    /// The record of the same key that this one replaced. Compaction may have dropped it.
    pub(crate) previous: RecordId,
    pub(crate) offset: u32,
    pub(crate) summary: Summary,
}

impl Slot {
    pub(crate) fn end(&self) -> u32 {
        self.offset + self.summary.record_bytes()
    }
}

/// A segment is only appended to, and only while it is the last of its store. So views can share it.
pub(crate) struct Segment {
    pub(crate) number: FileNumber,
    /// Above the ids of all earlier segments, and at most this one's first.
    pub(crate) first_id: RecordId,
    pub(crate) file: File,
    contents: RwLock<Contents>,
}

struct Contents {
    slots: Vec<Slot>,
    /// The bytes from `tail_offset` to the end. Those from `written` on are not in the file yet.
    tail: Vec<u8>,
    tail_offset: u32,
    written: u32,
}

impl Contents {
    fn end(&self) -> u32 {
        self.tail_offset + self.tail.len() as u32
    }
}

impl Segment {
    pub(crate) fn create(folder: &Folder, number: FileNumber, first_id: RecordId) -> Result<Self, Fault> {
        let file = folder.dir.create(&number.segment_name())?;
        file.write_at(0, &FORMAT.header())?;
        Ok(Self::existing(number, first_id, file, Vec::new()))
    }

    pub(crate) fn existing(number: FileNumber, first_id: RecordId, file: File, slots: Vec<Slot>) -> Self {
        let end = slots.last().map_or(HEADER_BYTES, Slot::end);
        let contents = Contents { slots, tail: Vec::new(), tail_offset: end, written: end };
        Self { number, first_id, file, contents: RwLock::new(contents) }
    }

    pub(crate) fn bytes(&self) -> u32 {
        self.contents.read().end()
    }

    /// How much of it has been handed to the file.
    pub(crate) fn written_bytes(&self) -> u32 {
        self.contents.read().written
    }

    /// Hold the guard briefly: appends wait for it.
    pub(crate) fn slots(&self) -> MappedRwLockReadGuard<'_, [Slot]> {
        RwLockReadGuard::map(self.contents.read(), |contents| &contents.slots[..])
    }

    /// The place among the slots, and the slot, of a record.
    pub(crate) fn find(&self, id: RecordId) -> Option<(usize, Slot)> {
        let slots = self.slots();
        // Ids are consecutive until the segment is rewritten.
        let guess = (id.0 - self.first_id.0) as usize;
        let at = match slots.get(guess) {
            Some(slot) if slot.id == id => guess,
            _ => slots.binary_search_by_key(&id, |slot| slot.id).ok()?,
        };
        Some((at, slots[at]))
    }

    pub(crate) fn is_in_memory(&self, offset: u32) -> bool {
        offset >= self.contents.read().tail_offset
    }

    /// Returns the record's size and checksum. What a full disk does not take stays in memory.
    pub(crate) fn append(
        &self,
        [id, previous]: [RecordId; 2],
        key_value: &KeyValue,
        sub_revision: u32,
        note: &[u8],
    ) -> Result<(u32, [u8; 4]), Fault> {
        let mut contents = self.contents.write();
        let offset = contents.end();
        let start = contents.tail.len();
        let summary = record::encode(key_value, sub_revision, note, &mut contents.tail);
        let checksum = std::array::from_fn(|at| contents.tail[start + at]);
        contents.slots.push(Slot { id, previous, offset, summary });
        let unwritten = contents.end() - contents.written;
        drop(contents);
        if unwritten >= BLOCK_BYTES {
            unless_full(self.flush())?;
        }
        Ok((summary.record_bytes(), checksum))
    }

    /// Hands everything to the file, without syncing it.
    pub(crate) fn flush(&self) -> Result<(), Fault> {
        {
            let contents = self.contents.read();
            let unwritten = &contents.tail[(contents.written - contents.tail_offset) as usize..];
            if unwritten.is_empty() {
                return Ok(());
            }
            self.file.write_at(contents.written.into(), unwritten)?;
        }
        let mut contents = self.contents.write();
        contents.written = contents.end();
        if contents.tail.len() > 2 * TAIL_BYTES {
            let old = contents.tail.len() - TAIL_BYTES;
            contents.tail.drain(..old);
            contents.tail_offset += old as u32;
        }
        Ok(())
    }

    /// Ends the segment's growth.
    pub(crate) fn seal(&self) -> Result<(), Fault> {
        self.flush()?;
        let mut contents = self.contents.write();
        contents.tail_offset = contents.written;
        contents.tail = Vec::new();
        contents.slots.shrink_to_fit();
        Ok(())
    }

    /// Reads the bytes from `start` to `end` into `buffer`, which is only ever grown.
    pub(crate) fn read<'a>(
        &self,
        start: u32,
        end: u32,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Block<'a, '_>, Fault> {
        let length = (end - start) as usize;
        buffer.resize(length.max(buffer.len()), 0);
        let bytes = &mut buffer[..length];
        let contents = self.contents.read();
        let (from_file, from_tail) =
            bytes.split_at_mut((contents.tail_offset.clamp(start, end) - start) as usize);
        if !from_tail.is_empty() {
            from_tail.copy_from_slice(
                &contents.tail[..(end - contents.tail_offset) as usize]
                    [start.saturating_sub(contents.tail_offset) as usize..],
            );
        }
        drop(contents);
        if !from_file.is_empty() {
            self.file.read_at(start.into(), from_file)?;
        }
        Ok(Block { segment: self, start, bytes })
    }

    /// The slots from place `at` on that make up about one block, and that `wanted` accepts.
    pub(crate) fn block_of_slots(&self, at: usize, wanted: impl Fn(&Slot) -> bool) -> Vec<Slot> {
        let slots = self.slots();
        let rest = slots.get(at..).unwrap_or_default();
        rest.iter()
            .take_while(|slot| slot.offset - rest[0].offset < BLOCK_BYTES && wanted(slot))
            .copied()
            .collect()
    }

    /// Checks on the disk itself about a block of records from place `at` on, short of byte `end`. Returns how
    /// many there were, and their bytes.
    pub(crate) fn scrub(&self, at: usize, end: u32) -> Result<(usize, usize), Fault> {
        let slots = self.block_of_slots(at, |slot| slot.offset < end);
        let (Some(first), Some(last)) = (slots.first(), slots.last()) else { return Ok((0, 0)) };
        let start = if at == 0 { 0 } else { first.offset };
        let mut bytes = vec![0; (last.end() - start) as usize];
        self.file.read_uncached(start.into(), &mut bytes)?;
        if at == 0 {
            FORMAT.check(&bytes, self.file.path())?;
        }
        let block = Block { segment: self, start, bytes: &bytes };
        slots.iter().try_for_each(|slot| block.record(slot.offset, slot.end()).map(drop))?;
        Ok((slots.len(), bytes.len()))
    }

    /// Visits each record of a sealed segment with its place, after checking it.
    pub(crate) fn for_each_record(
        &self,
        rest: Rest,
        mut visit: impl FnMut(usize, &Slot, Stored) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut at, mut buffer) = (0, Vec::new());
        while let slots @ [first, ..] = &self.block_of_slots(at, |_| true)[..] {
            let block = self.read(first.offset, slots[slots.len() - 1].end(), &mut buffer)?;
            for slot in slots {
                visit(at, slot, block.record(slot.offset, slot.end())?)?;
                at += 1;
            }
            rest()?;
        }
        Ok(())
    }
}

/// Bytes of a segment, not yet checked.
pub(crate) struct Block<'a, 's> {
    segment: &'s Segment,
    start: u32,
    bytes: &'a [u8],
}

/// A record that passed its checksum.
pub(crate) struct Stored<'a> {
    pub(crate) whole: &'a [u8],
    pub(crate) key_value: &'a [u8],
    pub(crate) key: &'a [u8],
}

impl<'a> Block<'a, '_> {
    pub(crate) fn record(&self, start: u32, end: u32) -> Result<Stored<'a>, Fault> {
        let whole = &self.bytes[(start - self.start) as usize..(end - self.start) as usize];
        record::checked_key_value(whole)
            .and_then(|key_value| Some(Stored { whole, key_value, key: record::key_of(key_value)? }))
            .ok_or_else(|| bad_record(&self.segment.file, start))
    }
}

fn bad_record(file: &File, offset: u32) -> Fault {
    Fault::damaged(file.path(), format!("the record at byte {offset} is not valid"))
}

/// Checks and visits the records in the first `end` bytes of a file whose slots are not known yet.
pub(crate) fn scan_file(file: &File, end: u32, mut visit: impl FnMut(&[u8], Summary)) -> Result<(), Fault> {
    let (mut offset, mut block) = (HEADER_BYTES, Bytes::new());
    while offset < end {
        let needed = record::claimed_bytes(&block).unwrap_or(record::HEADER_BYTES);
        let left = (end - offset) as usize;
        if needed > left {
            return Err(bad_record(file, offset));
        }
        if needed > block.len() {
            let mut bytes = vec![0; needed.max(BLOCK_BYTES as usize).min(left)];
            file.read_at(offset.into(), &mut bytes)?;
            block = bytes.into();
            continue;
        }
        let (key, summary) =
            record::decode(&block.split_to(needed)).ok_or_else(|| bad_record(file, offset))?;
        visit(&key, summary);
        offset += needed as u32;
    }
    Ok(())
}
