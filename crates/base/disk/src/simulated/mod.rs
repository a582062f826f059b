//! A disk in memory that keeps only what it must when the power fails, and misbehaves when told to.

mod content;
mod mount;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use content::Content;
use mount::Mount;
use parking_lot::Mutex;

use crate::Dir;

const TOTAL_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

type Shared = Arc<Mutex<Content>>;

struct State {
    random: fastrand::Rng,
    names: BTreeMap<PathBuf, Shared>,
    durable_names: BTreeMap<PathBuf, Shared>,
    changes: u64,
    changes_left: Option<u64>,
    /// Called at the first change that fails.
    crash: Option<Box<dyn FnOnce() + Send>>,
    syncs_before_failure: Option<u64>,
    capacity: u64,
    /// Counts the processes that have used this disk. Handles of an earlier process can change nothing.
    boot: u64,
}

impl State {
    fn used_bytes(&self) -> u64 {
        self.names.values().map(|content| content.lock().visible.len() as u64).sum()
    }

    fn free_bytes(&self) -> u64 {
        self.capacity.saturating_sub(self.used_bytes())
    }

    fn allow_change(&mut self, boot: Option<u64>) -> io::Result<()> {
        if boot.is_some_and(|boot| boot != self.boot) {
            return Err(io::Error::other("the process that opened this is dead"));
        }
        if self.changes_left == Some(0) {
            self.crash.take().into_iter().for_each(|crash| crash());
            return Err(io::Error::other("simulated failure"));
        }
        self.changes += 1;
        self.changes_left = self.changes_left.map(|left| left - 1);
        Ok(())
    }
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            changes: 0,
            changes_left: None,
            crash: None,
            syncs_before_failure: None,
            capacity: TOTAL_BYTES,
            boot: 0,
        })))
    }

    pub fn dir(&self) -> Dir {
        self.mount(None)
    }

    /// A folder that can change nothing once the present process is dead, and that asks for small files.
    pub fn dir_of_process(&self) -> Dir {
        let boot = self.0.lock().boot;
        self.mount(Some(boot))
    }

    fn mount(&self, boot: Option<u64>) -> Dir {
        Dir::on(Arc::new(Mount { disk: self.clone(), boot }), "/simulated".into())
            .expect("simulated folders always exist")
    }

    /// How many writes, syncs, renames and removals there have been.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    /// Lets this many more writes, syncs, renames and removals succeed, and fails all later ones.
    pub fn fail_after(&self, changes: u64) {
        self.0.lock().changes_left = Some(changes);
    }

    /// Like [`SimulatedDisk::fail_after`], and calls `crash` at the moment of the first failure.
    pub fn crash_after(&self, changes: u64, crash: impl FnOnce() + Send + 'static) {
        self.fail_after(changes);
        self.0.lock().crash = Some(Box::new(crash));
    }

    /// Fails one sync of a file, and loses some of what that should have stored.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.0.lock().syncs_before_failure = Some(syncs);
    }

    /// Calls off the failures that have been ordered.
    pub fn behave(&self) {
        let mut state = self.0.lock();
        (state.changes_left, state.crash, state.syncs_before_failure) = (None, None, None);
    }

    /// Fills the disk up to this many bytes, or with `None` gives the space back.
    pub fn leave_free(&self, bytes: Option<u64>) {
        let mut state = self.0.lock();
        state.capacity = bytes.map_or(TOTAL_BYTES, |free| state.used_bytes() + free);
    }

    /// The process died but the machine did not: what it wrote stays visible, and unsynced.
    pub fn kill_process(&self) {
        self.behave();
        self.0.lock().boot += 1;
    }

    /// Each unsynced sector, size and name survives or not, independently of the others.
    pub fn cut_power(&self) {
        self.kill_process();
        let State { random, names, durable_names, .. } = &mut *self.0.lock();
        let all: BTreeSet<PathBuf> = names.keys().chain(durable_names.keys()).cloned().collect();
        let survive = |name| {
            let content = if random.bool() { &*names } else { &*durable_names }.get(&name)?.clone();
            content.lock().cut_power(random);
            Some((name, content))
        };
        *names = all.into_iter().filter_map(survive).collect();
        durable_names.clone_from(names);
    }

    /// Flips one bit in one of the `eligible` files, and returns that file.
    pub fn rot(&self, eligible: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let State { random, names, .. } = &mut *self.0.lock();
        let (path, content) =
            random.choice(names.iter().filter(|(path, _)| eligible(path)).collect::<Vec<_>>())?;
        content.lock().rot(random);
        Some(path.clone())
    }

    /// Makes the latest write to the last of the `eligible` files look torn, if it spans two sectors.
    pub fn lose_end_of_last_write(&self, eligible: impl Fn(&Path) -> bool) -> bool {
        let state = self.0.lock();
        let last = state.names.iter().rfind(|(path, _)| eligible(path));
        last.is_some_and(|(_, content)| content.lock().lose_end_of_last_write())
    }
}
