//! Reading all that is stored, a little at a time, to find damage before a client or a restart does.

use quorate_disk::Fault;

use crate::{Checkpoint, folder::FileNumber, manifest::Manifest, types::RecordId};

/// How far a pass has come. It holds no file, and can go on in a later checkpoint.
#[derive(Clone, Copy, Default)]
pub struct Scrubbed {
    next: RecordId,
}

impl Checkpoint {
    /// Checks the next block of a checkpoint that has been persisted. Returns the place after it and the
    /// bytes read, or `None` at the end of the pass.
    pub fn scrub(&self, Scrubbed { next }: Scrubbed) -> Result<Option<(Scrubbed, usize)>, Fault> {
        let first = self.segments.partition_point(|segment| segment.first_id <= next).saturating_sub(1);
        for (segment, listed) in self.segments.iter().zip(&self.manifest.segments).skip(first) {
            let at = segment.slots().partition_point(|slot| slot.id < next);
            let (records, bytes) = segment.scrub(at, listed.bytes)?;
            if records > 0 {
                return Ok(Some((Scrubbed { next: segment.slots()[at + records - 1].id.next() }, bytes)));
            }
        }
        self.check_names().map(|()| None)
    }

    /// Checks that each listed segment is still in the folder. An open file that was removed can be read, but only
    /// until the next start.
    fn check_names(&self) -> Result<(), Fault> {
        let listed = || Manifest::load(&self.folder).map(|manifest| manifest.segments);
        for number in listed()?.iter().map(|segment| segment.number) {
            // A newer checkpoint may have retired it meanwhile.
            if let Err(fault) = self.folder.dir.open(&FileNumber(number).segment_name())
                && listed()?.iter().any(|segment| segment.number == number)
            {
                return Err(fault);
            }
        }
        Ok(())
    }
}
