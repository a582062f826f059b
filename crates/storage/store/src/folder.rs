//! The store's folder: which files it has, and what they are called.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use quorate_disk::{Dir, Fault};

use crate::Pulse;

/// The size at which a segment on a real disk is sealed.
pub(crate) const FULL_BYTES: u32 = if cfg!(test) { 4 << 10 } else { 64 << 20 };

/// Names a segment file and its hint. Numbers mean nothing outside their folder and say nothing of order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileNumber(pub(crate) u64);

impl FileNumber {
    pub(crate) fn segment_name(self) -> String {
        format!("{:016x}.seg", self.0)
    }

    pub(crate) fn hint_name(self) -> String {
        format!("{:016x}.hint", self.0)
    }

    pub(crate) fn of(name: &str) -> Option<Self> {
        u64::from_str_radix(name.split_once('.')?.0, 16).ok().map(Self)
    }
}

#[derive(Clone)]
pub struct Folder {
    pub(crate) dir: Dir,
    next_number: Arc<AtomicU64>,
    pulse: Arc<Pulse>,
}

impl Folder {
    pub fn new(dir: Dir) -> Result<Self, Fault> {
        let highest = dir.list()?.iter().filter_map(|name| FileNumber::of(name)).max();
        let next_number = Arc::new(AtomicU64::new(highest.map_or(0, |highest| highest.0 + 1)));
        Ok(Self { dir, next_number, pulse: Arc::default() })
    }

    /// All stores in this folder share one pulse, so it keeps counting when a received snapshot replaces the store.
    pub fn pulse(&self) -> &Arc<Pulse> {
        &self.pulse
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// For a fault that concerns the store as a whole.
    pub fn damaged(&self, problem: impl ToString) -> Fault {
        Fault::damaged(self.dir.path(), problem)
    }

    /// The size at which a segment is sealed.
    pub(crate) fn full_bytes(&self) -> u32 {
        if self.dir.wants_small_files() { 8 << 10 } else { FULL_BYTES }
    }

    pub(crate) fn new_number(&self) -> FileNumber {
        FileNumber(self.next_number.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn remove(&self, number: FileNumber) -> Result<(), Fault> {
        self.dir.remove(&number.hint_name())?;
        self.dir.remove(&number.segment_name())
    }
}

/// Files that no manifest names yet. They are removed unless a store adopts them.
pub(crate) struct Unadopted {
    pub(crate) folder: Folder,
    pub(crate) numbers: Vec<FileNumber>,
}

impl Unadopted {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), numbers: Vec::new() }
    }

    pub(crate) fn new_number(&mut self) -> FileNumber {
        let number = self.folder.new_number();
        self.numbers.push(number);
        number
    }
}

impl Drop for Unadopted {
    fn drop(&mut self) {
        for number in &self.numbers {
            // What cannot be removed now is removed at the next start.
            self.folder.remove(*number).ok();
        }
    }
}
