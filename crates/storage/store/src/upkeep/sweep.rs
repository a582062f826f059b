//! Marking the records that a compaction has killed.
//!
//! Walking history in order, each record kills the one it replaced, and a deletion then kills itself. So at
//! any step a key's dead records are its oldest ones, and none can outlive the deletion that hides it.
//! Records *at* the compaction revision stay, since a watch may start there.

use quorate_disk::Fault;
use quorate_planted::planted;

use crate::{Store, bookkeeping::Sweep, segment::Slot, view::Found};

/// Small, since writes wait while a step runs, and each deletion in it costs a read and a change of the index.
const RECORDS_IN_A_STEP: usize = if cfg!(test) { 8 } else { 32 };

impl Store {
    /// Whether [`Store::sweep`] has work that it can do now.
    pub fn can_sweep(&self) -> bool {
        // A running chore copies records by the marks that it started with, so no more may be marked meanwhile.
        !self.is_swept() && !self.chore_running
    }

    pub(crate) fn is_swept(&self) -> bool {
        self.sweep.finished == self.view.released
    }

    /// Does one short step.
    pub fn sweep(&mut self) -> Result<(), Fault> {
        if !self.can_sweep() {
            return Ok(());
        }
        if self.sweep.target == self.sweep.finished {
            self.sweep.target = self.view.released;
        }
        let Sweep { target, next, .. } = self.sweep;
        let first = self.view.first_record(|slot| slot.id < next);
        let Some(first) = first.filter(|first| first.slot.summary.revision <= target) else {
            self.sweep = Sweep::after(target, &self.view);
            self.view.measure_deletions_at(target);
            return Ok(());
        };
        let segment = self.view.segments[first.segment].clone();
        let mut buffer = Vec::new();
        let slots: Vec<Slot> = segment.slots()[first.at..].iter().take(RECORDS_IN_A_STEP).copied().collect();
        for (at, slot) in (first.at..).zip(slots).take_while(|(_, slot)| slot.summary.revision <= target) {
            if let Some(replaced) =
                self.view.find(slot.previous).filter(|found| found.slot.summary.revision < target)
            {
                self.mark_dead(replaced);
            }
            if slot.summary.is_deletion()
                && (slot.summary.revision < target || planted!("drop-delete-at-compaction"))
            {
                self.mark_dead(Found { segment: first.segment, at, slot });
                let key =
                    segment.read(slot.offset, slot.end(), &mut buffer)?.record(slot.offset, slot.end())?.key;
                if self.view.index.get(key).is_some_and(|head| head.record == slot.id) {
                    self.view.index.remove_deleted(key);
                }
            }
            self.sweep.next = slot.id.next();
        }
        self.measure();
        Ok(())
    }

    fn mark_dead(&mut self, found: Found) {
        self.ledgers[found.segment].mark_dead(found.at, found.slot.summary.record_bytes());
    }
}
