//! A folder's contents, to be damaged and put on a disk in memory.

use std::collections::BTreeMap;

use quorate_disk::{Dir, SimulatedDisk};

use crate::{Choices, damage};

#[derive(Clone)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

pub fn empty_dir() -> Dir {
    SimulatedDisk::new(0).dir()
}

impl Files {
    pub fn of(dir: &Dir) -> Self {
        let read = |name: String| (name.clone(), dir.open(&name).unwrap().read_all().unwrap());
        Self(dir.list().unwrap().into_iter().map(read).collect())
    }

    pub fn to_dir(&self) -> Dir {
        let dir = empty_dir();
        self.0.iter().for_each(|(name, bytes)| dir.create(name).unwrap().write_at(0, bytes).unwrap());
        dir
    }

    pub fn pick(&mut self, choices: &mut Choices) -> (&String, &mut Vec<u8>) {
        let at = choices.below(self.0.len());
        self.0.iter_mut().nth(at).expect("a sample has files")
    }

    /// Edits some files, and at times loses one or puts another's contents in its place.
    pub fn damage(&mut self, choices: &mut Choices) {
        choices.edits(|choices| damage(self.pick(choices).1, choices));
        let (name, contents) = (self.pick(choices).0.clone(), self.pick(choices).1.clone());
        match choices.below(16) {
            1 => drop(self.0.remove(&name)),
            2 => drop(self.0.insert(name, contents)),
            _ => {}
        }
    }
}
