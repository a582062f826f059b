//! One file's bytes: those that a reader sees, and those that outlast a power cut.

use std::{collections::BTreeSet, ops::Range};

use fastrand::Rng;

/// The unit that a real disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Content {
    pub(super) visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced_sectors: BTreeSet<usize>,
    last_write: Range<usize>,
}

impl Content {
    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.resize(end.max(self.visible.len()));
        self.visible[offset..end].copy_from_slice(bytes);
        self.touch(offset..end);
        self.last_write = offset..end;
    }

    pub(super) fn resize(&mut self, size: usize) {
        let before = self.visible.len();
        if size != before {
            self.touch(size.min(before)..size.max(before));
            self.visible.resize(size, 0);
        }
    }

    pub(super) fn sync(&mut self) {
        self.write_back(true, || true);
    }

    /// A failed sync as Linux has it: the pages count as clean, so they can be read but no later sync stores them.
    pub(super) fn fail_sync(&mut self, random: &mut Rng) {
        self.write_back(true, || random.bool());
    }

    pub(super) fn cut_power(&mut self, random: &mut Rng) {
        self.write_back(random.bool(), || random.bool());
        self.visible.clone_from(&self.durable);
    }

    /// Flips a bit near the data rather than in the zeroes that may follow it.
    pub(super) fn rot(&mut self, random: &mut Rng) {
        let Some(last) = self.visible.iter().rposition(|byte| *byte != 0) else { return };
        let (at, bit) = (random.usize(..=last), 1 << random.u8(..8));
        [&mut self.visible, &mut self.durable]
            .into_iter()
            .flat_map(|bytes| bytes.get_mut(at))
            .for_each(|byte| *byte ^= bit);
    }

    /// Zeroes the last write from its second sector on, though it may have been synced.
    pub(super) fn lose_end_of_last_write(&mut self) -> bool {
        let lost = (self.last_write.start + 1).next_multiple_of(SECTOR_BYTES)..self.last_write.end;
        for bytes in [&mut self.visible, &mut self.durable] {
            bytes.iter_mut().take(lost.end).skip(lost.start).for_each(|byte| *byte = 0);
        }
        !lost.is_empty()
    }

    fn touch(&mut self, bytes: Range<usize>) {
        self.unsynced_sectors.extend(bytes.start / SECTOR_BYTES..bytes.end.div_ceil(SECTOR_BYTES));
    }

    fn write_back(&mut self, with_size: bool, mut is_stored: impl FnMut() -> bool) {
        if with_size {
            self.durable.resize(self.visible.len(), 0);
        }
        let shared = self.visible.len().min(self.durable.len());
        for sector in std::mem::take(&mut self.unsynced_sectors).into_iter().filter(|_| is_stored()) {
            let bytes = shared.min(sector * SECTOR_BYTES)..shared.min((sector + 1) * SECTOR_BYTES);
            self.durable[bytes.clone()].copy_from_slice(&self.visible[bytes]);
        }
    }
}
