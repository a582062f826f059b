//! Folders and files whose errors name their path.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    Fault, Format, Kind, Space, Syncs,
    backend::{Backend, Handle},
    fault::attempt,
    real::RealDisk,
};

#[derive(Clone)]
pub struct Dir {
    backend: Arc<dyn Backend>,
    path: PathBuf,
}

/// Keeps other processes out of a folder until it is dropped or this process dies.
pub struct Lock {
    _held: Box<dyn Send + Sync>,
}

impl Dir {
    /// A folder on the real disk, created if it is missing.
    pub fn real(path: &Path, syncs: Syncs) -> Result<Self, Fault> {
        Self::on(Arc::new(RealDisk::new(syncs)), path.into())
    }

    pub(crate) fn on(backend: Arc<dyn Backend>, path: PathBuf) -> Result<Self, Fault> {
        attempt("create the folder", &path, backend.create_dir(&path))?;
        Ok(Self { backend, path })
    }

    /// A subfolder, created if it is missing.
    pub fn child(&self, name: &str) -> Result<Self, Fault> {
        Self::on(self.backend.clone(), self.path.join(name))
    }

    /// A handle that follows this folder if it is moved, and never touches another that is put at its path.
    pub fn pinned(&self) -> Result<Self, Fault> {
        Ok(Self {
            backend: attempt("open", &self.path, self.backend.pin(&self.path))?,
            path: self.path.clone(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn lock(&self) -> Result<Lock, Fault> {
        let held = attempt("lock", &self.path, self.backend.lock(&self.path))?;
        held.map(|_held| Lock { _held }).ok_or_else(|| Fault::Locked { path: self.path.clone() })
    }

    pub fn space(&self) -> Result<Space, Fault> {
        attempt("measure", &self.path, self.backend.space(&self.path))
    }

    /// True on a simulated disk, where a short run must get through many files.
    pub fn wants_small_files(&self) -> bool {
        self.backend.wants_small_files()
    }

    /// The names in this folder, sorted.
    pub fn list(&self) -> Result<Vec<String>, Fault> {
        let mut names = attempt("list", &self.path, self.backend.list(&self.path))?;
        names.sort();
        Ok(names)
    }

    /// What is at this path below the folder.
    pub fn kind(&self, name: &str) -> Result<Option<Kind>, Fault> {
        let path = self.path.join(name);
        match self.backend.kind(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => attempt("look at", &path, found).map(Some),
        }
    }

    /// The names in a subfolder, sorted. Unlike [`Dir::child`], it creates none that is missing.
    pub fn list_child(&self, name: &str) -> Result<Vec<String>, Fault> {
        match self.kind(name)? {
            Some(Kind::Folder) => Self { backend: self.backend.clone(), path: self.path.join(name) }.list(),
            _ => Ok(Vec::new()),
        }
    }

    /// An empty file, in place of any with that name. The name is durable after [`Dir::sync`].
    pub fn create(&self, name: &str) -> Result<File, Fault> {
        let path = self.path.join(name);
        Ok(File { handle: attempt("create", &path, self.backend.create(&path))?, path })
    }

    /// A file that must exist.
    pub fn open(&self, name: &str) -> Result<File, Fault> {
        self.open_if_present(name)?.ok_or_else(|| Fault::damaged(&self.path.join(name), "it is missing"))
    }

    pub fn open_if_present(&self, name: &str) -> Result<Option<File>, Fault> {
        let path = self.path.join(name);
        match self.backend.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(File { handle: attempt("open", &path, opened)?, path })),
        }
    }

    pub fn rename(&self, file: &mut File, name: &str) -> Result<(), Fault> {
        let to = self.path.join(name);
        attempt("rename", &file.path, self.backend.rename(&file.path, &to))?;
        file.path = to;
        Ok(())
    }

    /// Moves a file or a subfolder, if it exists, to another folder of the same file system.
    pub fn move_to(&self, name: &str, other: &Self) -> Result<(), Fault> {
        self.if_present("move", name, |path| self.backend.rename(path, &other.path.join(name)))
    }

    /// Like [`Dir::move_to`], for several names, and durably.
    pub fn move_all_to(&self, names: &[impl AsRef<str>], other: &Self) -> Result<(), Fault> {
        names.iter().try_for_each(|name| self.move_to(name.as_ref(), other))?;
        other.sync()?;
        self.sync()
    }

    /// Renames a subfolder if it exists.
    pub fn rename_child(&self, name: &str, new_name: &str) -> Result<(), Fault> {
        self.if_present("rename", name, |path| self.backend.rename(path, &self.path.join(new_name)))
    }

    /// Removes a file if it exists. Those who have it open can still read it.
    pub fn remove(&self, name: &str) -> Result<(), Fault> {
        self.if_present("remove", name, |path| self.backend.remove(path))
    }

    /// Removes a subfolder if it exists, with all that is in it.
    pub fn remove_child(&self, name: &str) -> Result<(), Fault> {
        self.if_present("remove", name, |path| self.backend.remove_dir(path))
    }

    fn if_present(
        &self,
        action: &'static str,
        name: &str,
        act: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let path = self.path.join(name);
        match act(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            done => attempt(action, &path, done),
        }
    }

    /// Makes creations, renames and removals durable.
    pub fn sync(&self) -> Result<(), Fault> {
        attempt("sync", &self.path, self.backend.sync_dir(&self.path))
    }

    /// Replaces a small file durably and atomically: header, `body`, checksum.
    pub fn save(&self, name: &str, format: Format, body: &[u8]) -> Result<(), Fault> {
        let bytes = [&format.header(), body, &crc32c::crc32c(body).to_le_bytes()].concat();
        let mut file = self.create(&format!("{name}.new"))?;
        file.write_at(0, &bytes)?;
        file.sync()?;
        self.rename(&mut file, name)?;
        self.sync()
    }

    /// The body of a file that [`Dir::save`] wrote.
    pub fn load(&self, name: &str, format: Format) -> Result<Option<Vec<u8>>, Fault> {
        let Some(file) = self.open_if_present(name)? else { return Ok(None) };
        let bytes = file.read_all()?;
        format.check(&bytes, &file.path)?;
        match bytes[Format::HEADER_BYTES..].split_last_chunk() {
            Some((body, checksum)) if crc32c::crc32c(body).to_le_bytes() == *checksum => {
                Ok(Some(body.to_vec()))
            }
            _ => Err(Fault::damaged(&file.path, "its checksum does not match")),
        }
    }
}

pub struct File {
    handle: Box<dyn Handle>,
    path: PathBuf,
}

impl File {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills all of `buffer`.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        let read = match crate::cached::may_wait() {
            true => self.handle.read_at(offset, buffer),
            false => self.handle.read_cached(offset, buffer),
        };
        attempt("read", &self.path, read)
    }

    /// Reads what the disk holds rather than what the page cache remembers, and evicts nothing from that.
    pub fn read_uncached(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        attempt("read", &self.path, self.handle.read_uncached(offset, buffer))
    }

    pub fn read_all(&self) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; self.size()? as usize];
        self.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        attempt("write", &self.path, self.handle.write_at(offset, bytes))
    }

    pub fn size(&self) -> Result<u64, Fault> {
        attempt("measure", &self.path, self.handle.size())
    }

    /// Whether the file is still in a folder. One that has been removed stays readable while it is open.
    pub fn has_name(&self) -> Result<bool, Fault> {
        attempt("measure", &self.path, self.handle.has_name())
    }

    pub fn truncate(&self, size: u64) -> Result<(), Fault> {
        attempt("truncate", &self.path, self.handle.truncate(size))
    }

    pub fn sync(&self) -> Result<(), Fault> {
        attempt("sync", &self.path, self.handle.sync())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { magic: *b"TESTFILE", version: 1 };

    fn scratch() -> (tempfile::TempDir, Dir) {
        let temp = tempfile::tempdir().unwrap();
        let dir = Dir::real(&temp.path().join("a/b"), Syncs::On).unwrap();
        (temp, dir)
    }

    #[test]
    fn a_saved_file_loads_and_any_flipped_byte_is_damage() {
        let (_temp, dir) = scratch();
        assert!(dir.load("f", FORMAT).unwrap().is_none());
        dir.save("f", FORMAT, b"body").unwrap();
        assert_eq!(dir.load("f", FORMAT).unwrap().unwrap(), b"body");
        let file = dir.open("f").unwrap();
        for (offset, byte) in (0..).zip(file.read_all().unwrap()) {
            file.write_at(offset, &[byte ^ 2]).unwrap();
            assert!(matches!(dir.load("f", FORMAT), Err(Fault::Damaged { .. })), "byte {offset}");
            file.write_at(offset, &[byte]).unwrap();
        }
    }

    #[test]
    fn an_uncached_read_gives_the_same_bytes_at_any_offset() {
        let (_temp, dir) = scratch();
        let (file, bytes) =
            (dir.create("f").unwrap(), Vec::from_iter((0..10_000).map(|at| (at % 251) as u8)));
        file.write_at(0, &bytes).unwrap();
        dir.remove("f").unwrap();
        for range in [0..1, 0..4096, 4095..4097, 17..10_000] {
            let mut read = vec![0; range.len()];
            file.read_uncached(range.start as u64, &mut read).unwrap();
            assert_eq!(read, bytes[range]);
        }
        assert!(matches!(file.read_uncached(9_999, &mut [0; 2]), Err(Fault::Damaged { .. })));
    }

    #[test]
    fn a_newer_version_is_refused_as_such() {
        let (_temp, dir) = scratch();
        dir.save("f", Format { version: 2, ..FORMAT }, b"").unwrap();
        assert!(matches!(dir.load("f", FORMAT), Err(Fault::TooNew { found: 2, supported: 1, .. })));
    }

    #[test]
    fn a_pinned_folder_is_followed_and_its_successor_left_alone() {
        let (temp, dir) = scratch();
        let (pinned, moved) = (dir.pinned().unwrap(), temp.path().join("moved"));
        std::fs::rename(dir.path(), &moved).unwrap();
        let successor = Dir::real(dir.path(), Syncs::On).unwrap();
        successor.child("old").unwrap();
        pinned.child("old/below").unwrap().save("f", FORMAT, b"").unwrap();
        pinned.child("new").unwrap().save("f", FORMAT, b"").unwrap();
        pinned.remove_child("old").unwrap();
        assert_eq!(pinned.list().unwrap(), ["new"]);
        assert!(moved.join("new/f").exists());
        assert_eq!(successor.list().unwrap(), ["old"]);
    }

    #[test]
    fn a_folder_has_one_holder_at_a_time() {
        let (_temp, dir) = scratch();
        let lock = dir.lock().unwrap();
        assert!(matches!(dir.lock(), Err(Fault::Locked { .. })));
        drop(lock);
        assert!(dir.lock().is_ok());
    }
}
