//! Appending frames, moving on to the next file, and removing old ones.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use quorate_disk::{Dir, Fault, File};
use quorate_planted::planted;

use crate::{
    Preallocated, Reader, Record,
    catalog::{Catalog, FramePlace},
    file::{HEADER_BYTES, Header, LogFile, file_name, file_number},
    recovery::{Recovered, recover},
};

/// What a file is called until it has its header: one that is needed at once, and one that is preallocated.
const NEXT_NAME: &str = "next";
const PREALLOCATED_NAME: &str = "spare";

/// Files start small, so that a new member starts at once, and grow with use.
fn first_file_bytes(dir: &Dir) -> u64 {
    if cfg!(test) || dir.wants_small_files() { 2 << 10 } else { 512 << 10 }
}

pub struct Wal {
    dir: Dir,
    catalog: Arc<Mutex<Catalog>>,
    /// Oldest first, and never empty.
    files: VecDeque<Arc<LogFile>>,
    removed: Vec<Arc<LogFile>>,
    end: u64,
    capacity: u64,
    preallocated: Option<Preallocated>,
    is_preallocating: bool,
    frame: Vec<u8>,
    cut_torn_frame: bool,
}

impl Wal {
    /// Starts an empty log, in place of any in `dir`. `owner` should be random.
    pub fn create(dir: &Dir, owner: u64) -> Result<Self, Fault> {
        for name in dir.list()?.iter().filter(|name| file_number(name).is_some()) {
            dir.remove(name)?;
        }
        let preallocated = Preallocated::prepare(dir, NEXT_NAME, first_file_bytes(dir), &mut || ())?;
        start_file(dir, preallocated.file, Header { owner, number: 0, previous_end: 0 }, &[])?;
        Self::open(dir, owner)
    }

    pub fn open(dir: &Dir, owner: u64) -> Result<Self, Fault> {
        let Recovered { catalog, files, end, cut_torn_frame } = recover(dir, owner)?;
        Ok(Self {
            dir: dir.clone(),
            catalog: Arc::new(Mutex::new(catalog)),
            capacity: files[files.len() - 1].file.size()?,
            files,
            removed: Vec::new(),
            end,
            preallocated: None,
            is_preallocating: false,
            frame: Vec::new(),
            cut_torn_frame,
        })
    }

    /// Whether a last frame that was not whole has been erased since [`forget_torn_frame`](crate::forget_torn_frame).
    pub fn cut_torn_frame(&self) -> bool {
        self.cut_torn_frame
    }

    /// Whether a file of this name in the log's folder is part of the log.
    pub fn owns(name: &str) -> bool {
        file_number(name).is_some()
            || [NEXT_NAME, PREALLOCATED_NAME, crate::torn::NAME, crate::commit_hint::NAME].contains(&name)
    }

    pub fn reader(&self) -> Reader {
        Reader(self.catalog.clone())
    }

    /// Makes `records` durable, all or none. After a full disk, write the same records again. After any
    /// other fault the log must be opened again.
    pub fn write(&mut self, records: &[Record]) -> Result<(), Fault> {
        if records.is_empty() {
            return Ok(());
        }
        if self.end >= self.capacity {
            self.move_to_next_file()?;
        }
        let place = self.write_frame(records)?;
        let mut catalog = self.catalog.lock();
        for record in records {
            assert!(catalog.note(record, &place), "entries reach the log without gaps");
        }
        drop(catalog);
        if records.iter().any(|record| matches!(record, Record::PurgeThrough(_))) {
            self.remove_unused_files()?;
        }
        Ok(())
    }

    /// Once the current file is half full, returns the slow job of preallocating the next. Run it on another thread and
    /// pass its result to [`Wal::accept_preallocated`]. Without that the log is only slower. The job calls its
    /// argument between its pieces.
    pub fn order_preallocation(
        &mut self,
    ) -> Option<impl Fn(&mut dyn FnMut()) -> Result<Preallocated, Fault> + Clone + use<>> {
        if self.is_preallocating || self.end < self.capacity / 2 {
            return None;
        }
        self.is_preallocating = true;
        let (dir, bytes) = (self.dir.clone(), self.next_capacity());
        Some(move |rest: &mut dyn FnMut()| Preallocated::prepare(&dir, PREALLOCATED_NAME, bytes, rest))
    }

    pub fn accept_preallocated(&mut self, preallocated: Preallocated) {
        self.preallocated = Some(preallocated);
    }

    /// The files that have been removed since the last call. Dropping them frees their space, which is slow.
    pub fn take_removed(&mut self) -> Option<impl Send + use<>> {
        (!self.removed.is_empty()).then(|| std::mem::take(&mut self.removed))
    }

    fn next_capacity(&self) -> u64 {
        let first = first_file_bytes(&self.dir);
        (self.capacity * 4).clamp(first, 32 * first)
    }

    fn write_frame(&mut self, records: &[Record]) -> Result<FramePlace, Fault> {
        let file = self.files[self.files.len() - 1].clone();
        file.header.encode_frame(self.end, records, &mut self.frame);
        let syncs_late = planted!("acknowledge-before-sync");
        if syncs_late {
            file.file.sync()?;
        }
        file.file.write_at(self.end, &self.frame)?;
        if !syncs_late || records.is_empty() {
            file.file.sync()?;
        }
        let place = FramePlace { file, offset: self.end, bytes: self.frame.len() };
        self.end += place.bytes as u64;
        Ok(place)
    }

    fn move_to_next_file(&mut self) -> Result<(), Fault> {
        let preallocated = match self.preallocated.take() {
            Some(preallocated) => {
                self.is_preallocating = false;
                preallocated
            }
            None => Preallocated { file: self.dir.create(NEXT_NAME)?, bytes: self.next_capacity() },
        };
        let current = self.files[self.files.len() - 1].header;
        let header = Header { number: current.number + 1, previous_end: self.end, ..current };
        // Each file begins with the vote and both ends of the log. So older files can be removed, and a start notices
        // if one was removed too soon.
        let log = self.reader();
        let restated = [
            log.vote().map(Record::Vote),
            log.purged().map(Record::PurgeThrough),
            log.last().map(|last| Record::TruncateFrom(last.index.saturating_add(1))),
        ];
        let restated: Vec<Record> = restated.into_iter().flatten().collect();
        let (next, end) = start_file(&self.dir, preallocated.file, header, &restated)?;
        // An empty frame closes the old file, so that the loss of the new one would show.
        self.write_frame(&[])?;
        self.files.push_back(Arc::new(next));
        (self.end, self.capacity) = (end, preallocated.bytes);
        Ok(())
    }

    fn remove_unused_files(&mut self) -> Result<(), Fault> {
        let first_in_use = self.catalog.lock().first_file_in_use().unwrap_or(u64::MAX);
        while self.files.len() > 1 && self.files[0].header.number < first_in_use {
            self.dir.remove(&file_name(self.files[0].header.number))?;
            // One at a time, so that a crash leaves no hole among the numbers.
            self.dir.sync()?;
            self.removed.extend(self.files.pop_front());
        }
        Ok(())
    }
}

/// Gives `file` its header and first frame, and only then its name. Returns where that frame ends.
fn start_file(
    dir: &Dir,
    mut file: File,
    header: Header,
    records: &[Record],
) -> Result<(LogFile, u64), Fault> {
    let mut frame = Vec::new();
    header.encode_frame(HEADER_BYTES as u64, records, &mut frame);
    let start = [header.encode(), frame].concat();
    file.write_at(0, &start)?;
    file.sync()?;
    dir.rename(&mut file, &file_name(header.number))?;
    dir.sync()?;
    Ok((LogFile { header, file }, start.len() as u64))
}
