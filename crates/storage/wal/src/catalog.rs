//! Which entries the log holds, and where.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_disk::Fault;

use crate::{Entry, Position, Record, Vote, file::LogFile};

#[derive(Clone)]
pub(crate) struct FramePlace {
    pub(crate) file: Arc<LogFile>,
    pub(crate) offset: u64,
    pub(crate) bytes: usize,
}

impl FramePlace {
    fn is(&self, other: &Self) -> bool {
        self.offset == other.offset && Arc::ptr_eq(&self.file, &other.file)
    }
}

#[derive(Clone)]
struct Cataloged {
    position: Position,
    payload_bytes: usize,
    frame: FramePlace,
}

#[derive(Default)]
pub(crate) struct Catalog {
    entries: VecDeque<Cataloged>,
    pub(crate) vote: Option<Vote>,
    pub(crate) purged: Option<Position>,
    /// All entries below this index have been written, even if their file has since been removed.
    next: Option<u64>,
}

impl Catalog {
    /// Notes a record that is in `frame`. False where it would leave a hole among the entries.
    #[must_use]
    pub(crate) fn note(&mut self, record: &Record, frame: &FramePlace) -> bool {
        match record {
            Record::Entry(Entry { position, payload }) => {
                if self.entries.back().is_some_and(|last| last.position.index + 1 != position.index) {
                    return false;
                }
                let listed =
                    Cataloged { position: *position, payload_bytes: payload.len(), frame: frame.clone() };
                self.entries.push_back(listed);
                self.next = Some(position.index + 1);
            }
            Record::Vote(vote) => self.vote = Some(*vote),
            Record::TruncateFrom(index) => {
                self.entries.truncate(self.count_before(*index));
                self.next = Some(self.next.map_or(*index, |next| next.min(*index)));
            }
            Record::PurgeThrough(position) => {
                self.entries.drain(..self.count_before(position.index.saturating_add(1)));
                self.purged = Some(*position);
            }
        }
        true
    }

    fn count_before(&self, index: u64) -> usize {
        self.entries.partition_point(|listed| listed.position.index < index)
    }

    pub(crate) fn starts_where_purged(&self) -> bool {
        let expected = self.purged.map_or(0, |purged| purged.index + 1);
        match self.entries.front() {
            Some(first) => first.position.index == expected,
            None => self.next.is_none_or(|next| next <= expected),
        }
    }

    pub(crate) fn first_file_in_use(&self) -> Option<u64> {
        self.entries.front().map(|first| first.frame.file.header.number)
    }
}

/// Reads what the [`Wal`](crate::Wal) has synced.
#[derive(Clone)]
pub struct Reader(pub(crate) Arc<Mutex<Catalog>>);

impl Reader {
    pub fn vote(&self) -> Option<Vote> {
        self.0.lock().vote
    }

    pub fn purged(&self) -> Option<Position> {
        self.0.lock().purged
    }

    /// The last entry, even if it has been purged.
    pub fn last(&self) -> Option<Position> {
        let catalog = self.0.lock();
        catalog.entries.back().map(|listed| listed.position).or(catalog.purged)
    }

    pub fn position(&self, index: u64) -> Option<Position> {
        let catalog = self.0.lock();
        let listed = catalog.entries.get(catalog.count_before(index))?;
        (listed.position.index == index).then_some(listed.position)
    }

    /// The last entry in this log that is committed, given that the one at `committed` is.
    ///
    /// A member may apply an entry that others have synced and it has not. Its own last entry is then
    /// committed too, if the same leader wrote both.
    pub fn last_committed(&self, committed: Position) -> Option<Position> {
        self.position(committed.index.min(self.last()?.index)).filter(|held| held.term == committed.term)
    }

    /// The highest index that can be purged while leaving the log at least `bytes` long.
    pub fn last_index_beyond(&self, bytes: usize) -> Option<u64> {
        let catalog = self.0.lock();
        let mut kept = 0;
        let beyond = catalog.entries.iter().rev().find(|listed| {
            let enough = kept >= bytes;
            kept += listed.payload_bytes + size_of::<Cataloged>();
            enough
        });
        beyond.map(|listed| listed.position.index)
    }

    /// Checks on the disk itself the frames of about `budget` bytes of entries, from `index` on. Returns the next entry
    /// that is in another frame and the bytes read, or `None` at the end of the log.
    pub fn scrub(&self, index: u64, budget: usize) -> Result<Option<(u64, usize)>, Fault> {
        let (mut frames, mut next): (Vec<FramePlace>, u64) = (Vec::new(), index);
        {
            let catalog = self.0.lock();
            for Cataloged { frame, position, .. } in catalog.entries.range(catalog.count_before(index)..) {
                let is_beyond = |first: &FramePlace| {
                    !Arc::ptr_eq(&first.file, &frame.file) || frame.offset - first.offset > budget as u64
                };
                if frames.first().is_some_and(is_beyond) {
                    break;
                }
                if !frames.last().is_some_and(|last| last.is(frame)) {
                    frames.push(frame.clone());
                }
                next = position.index + 1;
            }
        }
        let (Some(FramePlace { file, offset: start, .. }), Some(last)) = (frames.first(), frames.last())
        else {
            return Ok(None);
        };
        let bytes = (last.offset - start) as usize + last.bytes;
        let mut buffer = vec![0; bytes];
        file.file.read_uncached(*start, &mut buffer)?;
        let buffer = Bytes::from(buffer);
        for FramePlace { offset, bytes, .. } in &frames {
            let frame = buffer.slice((offset - start) as usize..).slice(..*bytes);
            file.header.decode_frame(*offset, &frame).ok_or_else(|| file.bad_frame(*offset))?;
        }
        // A file is removed only after its entries have been purged.
        if !file.file.has_name()?
            && self.0.lock().first_file_in_use().is_some_and(|first| first <= file.header.number)
        {
            return Err(Fault::damaged(file.file.path(), "it is missing"));
        }
        Ok(Some((next, bytes)))
    }

    /// The entries of `range` that the log holds, stopping once their payloads reach `budget` bytes.
    pub fn read(&self, range: Range<u64>, budget: usize) -> Result<Vec<Entry>, Fault> {
        let wanted: Vec<Cataloged> = {
            let catalog = self.0.lock();
            let start = catalog.count_before(range.start);
            let mut spent = 0;
            let within_budget = |listed: &&Cataloged| {
                let within = spent < budget;
                spent += listed.payload_bytes;
                within
            };
            let in_range = catalog.entries.range(start..catalog.count_before(range.end).max(start));
            in_range.take_while(within_budget).cloned().collect()
        };
        let mut entries = Vec::with_capacity(wanted.len());
        for run in wanted.chunk_by(|one, other| one.frame.is(&other.frame)) {
            let FramePlace { file, offset, bytes } = &run[0].frame;
            let mut buffer = vec![0; *bytes];
            file.file.read_at(*offset, &mut buffer)?;
            let frame =
                file.header.decode_frame(*offset, &buffer.into()).ok_or_else(|| file.bad_frame(*offset))?;
            // From the back, since a frame may hold an entry, its truncation and the same entry again.
            let mut records = file.records(*offset, &frame)?.into_iter().rev();
            let first_of_run = entries.len();
            for listed in run.iter().rev() {
                let found = records.find_map(|record| match record {
                    Record::Entry(entry) if entry.position == listed.position => Some(entry),
                    _ => None,
                });
                entries.push(found.ok_or_else(|| file.bad_frame(*offset))?);
            }
            entries[first_of_run..].reverse();
        }
        Ok(entries)
    }
}
