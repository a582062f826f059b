//! The operating system's file system.

use std::{
    fs::{self, DirBuilder, OpenOptions, TryLockError},
    io,
    os::fd::AsRawFd,
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use rustix::fs::OFlags;

use crate::{
    Space,
    backend::{Backend, Handle},
};

/// What offsets, lengths and addresses must be multiples of, to go round the page cache.
const DIRECT_ALIGNMENT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syncs {
    On,
    /// `--unsafe-no-fsync`: data survives the process, but not the machine.
    Off,
}

pub(crate) struct RealDisk {
    pub(crate) syncs: Syncs,
}

impl RealDisk {
    fn handle(&self, options: &mut OpenOptions, path: &Path) -> io::Result<Box<dyn Handle>> {
        let file = options.read(true).write(true).open(path)?;
        // It saves a little on each read, and only a file's owner may ask for it.
        rustix::fs::fcntl_setfl(&file, OFlags::NOATIME).ok();
        Ok(Box::new(RealFile { file, syncs: self.syncs }))
    }
}

impl Backend for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return Ok(());
        }
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        self.create_dir(parent)?;
        // Recursive, so that losing a race for a shared parent is no error.
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        self.sync_dir(parent)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        self.handle(OpenOptions::new().create(true).truncate(true).mode(0o600), path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        self.handle(&mut OpenOptions::new(), path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match self.syncs {
            Syncs::On => fs::File::open(dir)?.sync_all(),
            Syncs::Off => Ok(()),
        }
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let usage = rustix::fs::statvfs(dir)?;
        let bytes = |blocks: u64| blocks.saturating_mul(usage.f_frsize);
        Ok(Space { free_bytes: bytes(usage.f_bavail), total_bytes: bytes(usage.f_blocks) })
    }

    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let folder = fs::File::open(dir)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Box::new(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

struct RealFile {
    file: fs::File,
    syncs: Syncs,
}

impl RealFile {
    fn read_directly(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        // By descriptor, since the file may have lost its name.
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let direct = OpenOptions::new().read(true).custom_flags(OFlags::DIRECT.bits() as i32).open(path)?;
        let skipped = offset as usize % DIRECT_ALIGNMENT;
        let length = (skipped + buffer.len()).next_multiple_of(DIRECT_ALIGNMENT);
        let mut memory = vec![0; length + DIRECT_ALIGNMENT];
        let start = memory.as_ptr().addr().wrapping_neg() % DIRECT_ALIGNMENT;
        let read = direct.read_at(&mut memory[start..][..length], offset - skipped as u64)?;
        let wanted = memory[start..][..read].get(skipped..skipped + buffer.len());
        buffer.copy_from_slice(wanted.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

impl Handle for RealFile {
    /// Where the file system cannot go round the cache, it reads as usual.
    fn read_uncached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.read_directly(offset, buffer) {
            Err(error) if !crate::fault::is_bad_sector(&error) => self.read_at(offset, buffer),
            read => read,
        }
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn has_name(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.nlink() > 0)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        match self.syncs {
            Syncs::On => self.file.sync_data(),
            Syncs::Off => Ok(()),
        }
    }
}
