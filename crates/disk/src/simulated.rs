//! A disk in memory that keeps only what it must when the power fails.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};

use crate::{
    Dir,
    backend::{Backend, Handle},
};

/// The unit that a real disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

struct State {
    random: fastrand::Rng,
    contents: Vec<Content>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    changes_left: Option<u64>,
    /// Handles from before a power cut are dead.
    boot: u64,
}

#[derive(Default)]
struct Content {
    visible: Vec<u8>,
    durable: Vec<u8>,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            contents: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            changes_left: None,
            boot: 0,
        })))
    }

    pub fn dir(&self) -> Dir {
        Dir::on(Arc::new(self.clone()), "/simulated".into()).expect("simulated folders always exist")
    }

    /// Lets this many more writes, syncs, renames and removals succeed, and fails all later ones.
    pub fn fail_after(&self, changes: u64) {
        self.0.lock().changes_left = Some(changes);
    }

    /// The process died but the machine did not: what it wrote stays visible, and unsynced.
    pub fn kill_process(&self) {
        let mut state = self.0.lock();
        state.changes_left = None;
        state.boot += 1;
    }

    /// Each unsynced sector, size and name survives or not, independently of the others.
    pub fn cut_power(&self) {
        self.kill_process();
        let state = &mut *self.0.lock();
        let all: BTreeSet<PathBuf> = state.names.keys().chain(state.durable_names.keys()).cloned().collect();
        state.names = all
            .into_iter()
            .filter_map(|name| {
                let source = if state.random.bool() { &state.names } else { &state.durable_names };
                source.get(&name).map(|content| (name, *content))
            })
            .collect();
        state.durable_names = state.names.clone();
        for Content { visible, durable } in &mut state.contents {
            if state.random.bool() {
                durable.resize(visible.len(), 0);
            }
            for (old, new) in durable.chunks_mut(SECTOR_BYTES).zip(visible.chunks(SECTOR_BYTES)) {
                if old != new && state.random.bool() {
                    let shared = old.len().min(new.len());
                    old[..shared].copy_from_slice(&new[..shared]);
                }
            }
            visible.clone_from(durable);
        }
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        if let Some(left) = &mut state.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("simulated failure"))?;
        }
        Ok(state)
    }

    fn handle(&self, state: &State, content: usize) -> Box<dyn Handle> {
        Box::new(SimulatedFile { disk: self.clone(), content, boot: state.boot })
    }
}

impl Backend for SimulatedDisk {
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        let inside = state.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        let mut state = self.change()?;
        let content = state.contents.len();
        state.contents.push(Content::default());
        state.names.insert(path.into(), content);
        Ok(self.handle(&state, content))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Handle>> {
        let state = self.0.lock();
        Ok(self.handle(&state, *state.names.get(path).ok_or(io::ErrorKind::NotFound)?))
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

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.durable_names.retain(|path, _| path.parent() != Some(dir));
        let inside = state.names.iter().filter(|(path, _)| path.parent() == Some(dir));
        state.durable_names.extend(inside.map(|(path, content)| (path.clone(), *content)));
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(u64::MAX)
    }

    fn lock(&self, _: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        Ok(Some(Box::new(())))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    content: usize,
    boot: u64,
}

impl SimulatedFile {
    fn change(&self, change: impl FnOnce(&mut Content)) -> io::Result<()> {
        let mut state = self.disk.change()?;
        if state.boot != self.boot {
            return Err(io::Error::other("the process that opened this file is dead"));
        }
        change(&mut state.contents[self.content]);
        Ok(())
    }
}

impl Handle for SimulatedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let state = self.disk.0.lock();
        let wanted = offset as usize..offset as usize + buffer.len();
        let bytes = state.contents[self.content].visible.get(wanted).ok_or(io::ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.change(|Content { visible, .. }| {
            let end = offset as usize + bytes.len();
            visible.resize(end.max(visible.len()), 0);
            visible[offset as usize..end].copy_from_slice(bytes);
        })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().contents[self.content].visible.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.change(|content| content.visible.resize(size as usize, 0))
    }

    fn sync(&self) -> io::Result<()> {
        self.change(|content| content.durable.clone_from(&content.visible))
    }
}
