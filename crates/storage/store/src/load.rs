//! Building a store from its files.

use std::{ops::RangeInclusive, sync::Arc};

use bytes::Bytes;
use quorate_disk::{Fault, File, Format};

use crate::{
    Folder, Revision, Size, Store, View,
    bookkeeping::{Ledger, Sweep},
    folder::FileNumber,
    hint::{self, Hint},
    index::{Builder, Head, Link},
    manifest::{ListedSegment, Manifest},
    record::Summary,
    segment::{self, Segment, Slot},
    types::RecordId,
};

/// How much to check at start. Every later read checks what it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    /// The manifest, the hints, and segments that have no hint.
    Summaries,
    Everything,
}

impl Store {
    /// An empty store. It takes the place of any in `folder` with its first checkpoint.
    pub fn create(folder: &Folder) -> Result<Self, Fault> {
        let never = -1;
        let manifest = Manifest { revision: 1, compacted: never, swept: never, ..Manifest::default() };
        Self::load(folder, &manifest, Verify::Everything)
    }

    /// The store as of its last persisted checkpoint, and that checkpoint's attachment.
    pub fn open(folder: &Folder, verify: Verify) -> Result<(Self, Bytes), Fault> {
        let manifest = Manifest::load(folder)?;
        // A killed process may have renamed the manifest into place without syncing the folder.
        folder.dir.sync()?;
        let store = Self::load(folder, &manifest, verify)?;
        store.remove_unlisted_files()?;
        Ok((store, manifest.attachment))
    }

    pub(crate) fn load(folder: &Folder, manifest: &Manifest, verify: Verify) -> Result<Self, Fault> {
        if !manifest.has_revisions_in_order() {
            return Err(folder.damaged("its manifest's revisions are out of order"));
        }
        let revisions = Revision(1)..=Revision(manifest.revision);
        let mut loader =
            Loader { folder, verify, index: Builder::default(), next_id: RecordId::FIRST, revisions };
        let loaded: Vec<_> =
            manifest.segments.iter().map(|listed| loader.segment(listed)).collect::<Result<_, _>>()?;
        let (mut unlinked, ledgers): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
        let (index, links) = loader.index.finish();
        for Link { record, previous } in links {
            let after = unlinked.partition_point(|segment| segment.first_id <= record);
            let segment = &mut unlinked[after - 1];
            segment.slots[(record.0 - segment.first_id.0) as usize].previous = previous;
        }
        let segments: Vec<_> = unlinked
            .into_iter()
            .map(|each| Arc::new(Segment::existing(each.number, each.first_id, each.file, each.slots)))
            .collect();
        if segments.iter().rev().skip(1).any(|sealed| sealed.slots().is_empty()) {
            return Err(folder.damaged("its manifest lists an empty segment before the last"));
        }
        let mut view = View {
            index,
            segments: segments.into(),
            next_id: loader.next_id,
            revision: Revision(manifest.revision),
            compacted: Revision(manifest.compacted),
            released: Revision(manifest.compacted),
            size: Size::default(),
            last_deletions_bytes: 0,
            bumped: manifest.bumped.map(Revision),
            compactions: Arc::default(),
        };
        view.measure_deletions_at(Revision(manifest.swept));
        let mut store = Self {
            folder: folder.clone(),
            sweep: Sweep::after(Revision(manifest.swept), &view),
            view,
            ledgers,
            chore_running: false,
            retired: Vec::new(),
            unadopted: None,
            changes_in_revision: 0,
            note: Vec::new(),
            touched: Vec::new(),
            changes_checksum: 0,
        };
        match store.ledgers.last_mut() {
            // The last segment takes appends again from where the checkpoint ends, even if it was sealed after that.
            Some(active) => {
                active.needs_no_hint = false;
                store.active().file.truncate(store.active().bytes().into())?;
                folder.dir.remove(&store.active().number.hint_name())?;
                store.measure();
            }
            None => store.start_segment()?,
        }
        Ok(store)
    }

    /// Removes what was written after the last checkpoint, or retired by it.
    fn remove_unlisted_files(&self) -> Result<(), Fault> {
        let dir = &self.folder.dir;
        for name in dir.list()? {
            let Some(number) = FileNumber::of(&name) else { continue };
            if name.ends_with(".new") || !self.view.segments.iter().any(|segment| segment.number == number) {
                dir.remove(&name)?;
            }
        }
        dir.sync()
    }
}

/// A segment whose slots do not name their previous records yet.
struct Unlinked {
    number: FileNumber,
    first_id: RecordId,
    file: File,
    slots: Vec<Slot>,
}

struct Loader<'a> {
    folder: &'a Folder,
    verify: Verify,
    index: Builder,
    next_id: RecordId,
    /// The revisions that the next record may have.
    revisions: RangeInclusive<Revision>,
}

impl Loader<'_> {
    fn segment(&mut self, listed: &ListedSegment) -> Result<(Unlinked, Ledger), Fault> {
        let (number, first_id) = (FileNumber(listed.number), self.next_id);
        let file = self.folder.dir.open(&number.segment_name())?;
        let mut header = [0; Format::HEADER_BYTES];
        file.read_at(0, &mut header)?;
        segment::FORMAT.check(&header, file.path())?;
        if file.size()? < listed.bytes.into() {
            return Err(Fault::damaged(file.path(), "it is shorter than the manifest says"));
        }

        let hint = Hint::read(self.folder, number, listed.bytes)?;
        let mut ledger = Ledger {
            written_back_bytes: 0,
            dead: listed.dead.clone(),
            dead_bytes: 0,
            checkpointed_bytes: listed.bytes,
            needs_no_hint: hint.is_some(),
        };
        let mut slots: Vec<Slot> = Vec::new();
        let hint = hint.filter(|_| self.verify == Verify::Summaries);
        let (mut all_fit, mut key_bytes) = (true, 0);
        let mut add = |key: &[u8], summary: Summary| {
            all_fit &= summary.is_plausible(key) && self.revisions.contains(&summary.revision);
            self.revisions = summary.revision..=*self.revisions.end();
            key_bytes += key.len();
            let id = self.next_id;
            if ledger.is_dead(slots.len()) {
                ledger.dead_bytes += summary.record_bytes();
            } else {
                let (live, leased) = (!summary.is_deletion(), summary.lease.is_some());
                self.index.add(key, Head { record: id, revision: summary.revision, live, leased });
            }
            slots.push(Slot {
                id,
                previous: RecordId::NONE,
                offset: slots.last().map_or(segment::HEADER_BYTES, Slot::end),
                summary,
            });
            self.next_id = id.next();
        };
        match hint {
            Some(hint) => hint.rows().for_each(|(key, summary)| add(key, summary)),
            None => segment::scan_file(&file, listed.bytes, add)?,
        }
        if !all_fit {
            return Err(Fault::damaged(file.path(), "its records do not fit the store's history"));
        }
        ledger.needs_no_hint |= !hint::is_worthwhile(slots.len(), key_bytes);
        slots.shrink_to_fit();
        Ok((Unlinked { number, first_id, file, slots }, ledger))
    }
}
