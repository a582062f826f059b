//! The simulated disk as a process sees it.

use std::{io, path::Path, sync::Arc};

use parking_lot::MutexGuard;

use super::{Shared, SimulatedDisk, State, TOTAL_BYTES};
use crate::{
    Kind, Space,
    backend::{Backend, Handle},
};

pub(super) struct Mount {
    pub(super) disk: SimulatedDisk,
    /// The process that this belongs to. With `None` it goes on working after any process has died.
    pub(super) boot: Option<u64>,
}

impl Mount {
    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.disk.0.lock();
        state.allow_change(self.boot).map(|()| state)
    }

    fn handle(&self, state: &State, content: Shared) -> Box<dyn Handle> {
        Box::new(SimulatedFile { mount: Self { disk: self.disk.clone(), boot: Some(state.boot) }, content })
    }
}

impl Backend for Mount {
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn kind(&self, path: &Path) -> io::Result<Kind> {
        match self.disk.0.lock().names.keys().find(|name| name.starts_with(path)) {
            Some(name) if name == path => Ok(Kind::File),
            Some(_) => Ok(Kind::Folder),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.disk.0.lock();
        let inside = state.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        let (mut state, content) = (self.change()?, Shared::default());
        state.names.insert(path.into(), content.clone());
        Ok(self.handle(&state, content))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        let state = self.disk.0.lock();
        Ok(self.handle(&state, state.names.get(path).ok_or(io::ErrorKind::NotFound)?.clone()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        let content = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.into(), content);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(())
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.change()?.names.retain(|path, _| !path.starts_with(dir));
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.durable_names.retain(|path, _| path.parent() != Some(dir));
        let inside = state.names.iter().filter(|(path, _)| path.parent() == Some(dir));
        state.durable_names.extend(inside.map(|(path, content)| (path.clone(), content.clone())));
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        Ok(Space { free_bytes: self.disk.0.lock().free_bytes(), total_bytes: TOTAL_BYTES })
    }

    fn lock(&self, _: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        Ok(Some(Box::new(())))
    }

    fn pin(&self, _: &Path) -> io::Result<Arc<dyn Backend>> {
        Ok(Arc::new(Self { disk: self.disk.clone(), boot: self.boot }))
    }

    fn wants_small_files(&self) -> bool {
        self.boot.is_some()
    }
}

struct SimulatedFile {
    mount: Mount,
    content: Shared,
}

impl Handle for SimulatedFile {
    /// About a quarter of all places count as not cached.
    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if offset.is_multiple_of(4) {
            Err(io::ErrorKind::WouldBlock.into())
        } else {
            self.read_at(offset, buffer)
        }
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (content, wanted) = (self.content.lock(), offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(content.visible.get(wanted).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// On a full disk it writes as much as fits.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (state, size) = (self.mount.change()?, self.size()?);
        let grows = offset + bytes.len() as u64 > size;
        let room =
            if grows { (size + state.free_bytes()).saturating_sub(offset) as usize } else { usize::MAX };
        if room > 0 {
            self.content.lock().write(offset as usize, &bytes[..bytes.len().min(room)]);
        }
        if bytes.len() <= room { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    fn has_name(&self) -> io::Result<bool> {
        Ok(self.mount.disk.0.lock().names.values().any(|content| Arc::ptr_eq(content, &self.content)))
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.content.lock().visible.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.mount.change().map(|_| self.content.lock().resize(size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.mount.change()?;
        let fails = state.syncs_before_failure == Some(0);
        state.syncs_before_failure = state.syncs_before_failure.and_then(|left| left.checked_sub(1));
        if fails {
            self.content.lock().fail_sync(&mut state.random);
            return Err(io::Error::other("simulated failure"));
        }
        self.content.lock().sync();
        Ok(())
    }
}
