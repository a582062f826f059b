//! The operating system's file system.

use std::{
    fs::{self, OpenOptions, TryLockError},
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{AtFlags, CWD, FileType, Mode, OFlags},
    io::{Errno, ReadWriteFlags},
};

use crate::{
    Kind, Space,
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
    syncs: Syncs,
    /// Paths below this one are looked up in that open folder.
    pinned: Option<(PathBuf, OwnedFd)>,
}

impl RealDisk {
    pub(crate) fn new(syncs: Syncs) -> Self {
        Self { syncs, pinned: None }
    }

    /// The arguments that the `*at` system calls take for a path.
    fn at<'a>(&'a self, path: &'a Path) -> (BorrowedFd<'a>, &'a Path) {
        let below =
            |(root, folder): &'a (PathBuf, OwnedFd)| Some((folder.as_fd(), path.strip_prefix(root).ok()?));
        let (base, rest) = self.pinned.as_ref().and_then(below).unwrap_or((CWD, path));
        (base, if rest == Path::new("") { Path::new(".") } else { rest })
    }

    fn descriptor(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let (base, rest) = self.at(path);
        Ok(rustix::fs::openat(base, rest, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?)
    }

    fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        self.descriptor(path, OFlags::RDONLY | OFlags::DIRECTORY)
    }

    fn handle(&self, path: &Path, flags: OFlags) -> io::Result<Box<dyn Handle>> {
        let file = fs::File::from(self.descriptor(path, flags | OFlags::RDWR)?);
        // Not updating the access time saves a little on each read. Only a file's owner may ask for that, so failure is
        // ignored.
        rustix::fs::fcntl_setfl(&file, OFlags::NOATIME).ok();
        Ok(Box::new(RealFile { file, syncs: self.syncs }))
    }
}

impl Backend for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        if matches!(self.kind(path), Ok(Kind::Folder)) {
            return Ok(());
        }
        let parent = path.parent().unwrap_or(Path::new(""));
        if parent != Path::new("") {
            self.create_dir(parent)?;
        }
        let (base, rest) = self.at(path);
        match rustix::fs::mkdirat(base, rest, Mode::RWXU) {
            // Losing a race for a shared parent is no error.
            Err(Errno::EXIST) if self.kind(path)? == Kind::Folder => {}
            created => created?,
        }
        self.sync_dir(parent)
    }

    fn kind(&self, path: &Path) -> io::Result<Kind> {
        let (base, rest) = self.at(path);
        let is_folder =
            FileType::from_raw_mode(rustix::fs::statat(base, rest, AtFlags::empty())?.st_mode).is_dir();
        Ok(if is_folder { Kind::Folder } else { Kind::File })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let entries = rustix::fs::Dir::new(self.folder(dir)?)?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")).collect()
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        self.handle(path, OFlags::CREATE | OFlags::TRUNC)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        self.handle(path, OFlags::empty())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_base, from), (to_base, to)) = (self.at(from), self.at(to));
        Ok(rustix::fs::renameat(from_base, from, to_base, to)?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (base, rest) = self.at(path);
        Ok(rustix::fs::unlinkat(base, rest, AtFlags::empty())?)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        // Unlinking is tried first, so that a symbolic link is removed and what it points to stays.
        match self.remove(dir) {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => {}
            removed => return removed,
        }
        self.list(dir)?.iter().try_for_each(|name| self.remove_dir(&dir.join(name)))?;
        let (base, rest) = self.at(dir);
        Ok(rustix::fs::unlinkat(base, rest, AtFlags::REMOVEDIR)?)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match self.syncs {
            Syncs::On => fs::File::from(self.folder(dir)?).sync_all(),
            Syncs::Off => Ok(()),
        }
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let usage = rustix::fs::fstatvfs(self.folder(dir)?)?;
        let bytes = |blocks: u64| blocks.saturating_mul(usage.f_frsize);
        Ok(Space { free_bytes: bytes(usage.f_bavail), total_bytes: bytes(usage.f_blocks) })
    }

    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let folder = fs::File::from(self.folder(dir)?);
        match folder.try_lock() {
            Ok(()) => Ok(Some(Box::new(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn pin(&self, dir: &Path) -> io::Result<Arc<dyn Backend>> {
        Ok(Arc::new(Self { syncs: self.syncs, pinned: Some((dir.into(), self.folder(dir)?)) }))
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

    /// Any other failure, such as a file system that cannot tell, is left to the read that may wait.
    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let wanted = buffer.len();
        let read = rustix::io::preadv2(
            &self.file,
            &mut [io::IoSliceMut::new(buffer)],
            offset,
            ReadWriteFlags::NOWAIT,
        );
        if read == Ok(wanted) { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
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
