//! What a disk has to provide.

use std::{io, path::Path, sync::Arc};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
}

#[derive(Clone, Copy)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

pub(crate) trait Backend: Send + Sync {
    /// Creates the folder and its parents, durably.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn kind(&self, path: &Path) -> io::Result<Kind>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Creates an empty file, in place of any with that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Handle>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn Handle>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Open handles go on reading a removed file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Removes the folder with all that is in it.
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn space(&self, dir: &Path) -> io::Result<Space>;
    /// `None` where another process holds the lock.
    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>>;

    /// The same disk, on which paths below `dir` follow that folder wherever it is moved.
    fn pin(&self, dir: &Path) -> io::Result<Arc<dyn Backend>>;

    fn wants_small_files(&self) -> bool {
        false
    }
}

pub(crate) trait Handle: Send + Sync {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    fn has_name(&self) -> io::Result<bool>;

    /// Fails with `WouldBlock` where the disk would have to be asked.
    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn read_uncached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_at(offset, buffer)
    }
}
