//! History as etcd's `key` bucket would hold it, which is what snapshots and hashes are made of.
//!
//! The rows follow from the history and its compactions alone. How far sweeps and rewrites have come, which
//! differs between members, does not show.

use std::ops::ControlFlow;

use prost::encoding::{encoded_len_varint, key_len};
use quorate_disk::Fault;

use crate::{
    KeyRange, Revision, RowKey, View, bits, record,
    segment::{Slot, Stored},
    view::Found,
};

const MOD_REVISION_FIELD: u32 = 3;

/// The records that were their keys' values at some revision: a bit for each place in each segment.
#[derive(Clone)]
pub(crate) struct Values(Vec<Vec<u8>>);

impl Values {
    pub(crate) fn at(view: &View, revision: Revision) -> Self {
        let mut segments = vec![Vec::new(); view.segments.len()];
        let _: ControlFlow<()> = view.index.scan(&KeyRange::all(), &mut |_, head| {
            let current = view.chain(head).find(|found| found.slot.summary.revision <= revision);
            if let Some(found) = current.filter(|found| !found.slot.summary.is_deletion()) {
                bits::set(&mut segments[found.segment], found.at);
            }
            ControlFlow::Continue(())
        });
        Self(segments)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    fn contains(&self, segment: usize, at: usize) -> bool {
        bits::is_set(&self.0[segment], at)
    }
}

/// A cursor over the rows. It keeps their files readable.
#[derive(Clone)]
pub struct Rows {
    view: View,
    through: Revision,
    /// Which of the records up to the compaction count.
    kept: Values,
    /// Whether deletions at the compaction's own revision count too.
    keeps_last_deletions: bool,
    is_outline: bool,
    /// A bumped revision whose empty row has yet to be visited.
    bump: Option<Revision>,
    segment: usize,
    at: usize,
}

impl View {
    /// All that etcd would hold once it had finished compacting. This looks at every key, so it is not quick.
    pub fn rows(&self) -> Rows {
        Rows {
            keeps_last_deletions: true,
            ..Rows::new(self, self.revision, Values::at(self, self.compacted))
        }
    }
}

impl Found {
    pub(crate) fn read_row(&self, view: &View, mut visit: impl FnMut(&[u8], &[u8])) -> Result<RowKey, Fault> {
        let (start, end, mut buffer) = (self.slot.offset, self.slot.end(), Vec::new());
        let Stored { whole, key_value, .. } =
            view.segments[self.segment].read(start, end, &mut buffer)?.record(start, end)?;
        Ok(visit_row(&self.slot, record::sub_revision(whole), key_value, &mut visit))
    }
}

fn visit_row(
    slot: &Slot,
    sub_revision: u32,
    key_value: &[u8],
    visit: &mut impl FnMut(&[u8], &[u8]),
) -> RowKey {
    let (revision, is_deletion) = (slot.summary.revision, slot.summary.is_deletion());
    // Our record of a deletion ends with its revision, and etcd's row holds the key alone, so that field is cut off.
    let extra =
        if is_deletion { key_len(MOD_REVISION_FIELD) + encoded_len_varint(revision.0 as u64) } else { 0 };
    let key = RowKey { revision, sub_revision, is_deletion };
    visit(&key.encode(), &key_value[..key_value.len() - extra]);
    key
}

impl Rows {
    pub(crate) fn new(view: &View, through: Revision, kept: Values) -> Self {
        Self {
            view: view.clone(),
            through,
            kept,
            keeps_last_deletions: false,
            is_outline: false,
            bump: view.bumped.filter(|bumped| *bumped <= through),
            segment: 0,
            at: 0,
        }
    }

    /// Only those after the last compaction.
    pub(crate) fn uncompacted(view: &View, through: Revision) -> Self {
        let first = view.first_record_at(view.compacted.next());
        let (segment, at) = first.map_or((view.segments.len(), 0), |first| (first.segment, first.at));
        let all = Self::new(view, through, Values(Vec::new()));
        Self { segment, at, bump: all.bump.filter(|bump| *bump > view.compacted), ..all }
    }

    /// Rows of the same sizes, with made-up contents. Visiting them reads no file.
    pub fn outline(&self) -> Self {
        Self { is_outline: true, ..self.clone() }
    }

    /// Visits the keys and values of the next few rows, if any. Returns whether more may follow.
    pub fn advance(&mut self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<bool, Fault> {
        let visit_bump = |bump: Option<Revision>, visit: &mut dyn FnMut(&[u8], &[u8])| {
            bump.into_iter().for_each(|revision| visit(&RowKey::of(revision).encode(), &[]))
        };
        let Some(segment) = self.view.segments.get(self.segment) else {
            visit_bump(self.bump.take(), &mut visit);
            return Ok(false);
        };
        let slots = segment.block_of_slots(self.at, |slot| {
            slot.id < self.view.next_id && slot.summary.revision <= self.through
        });
        let wanted: Vec<&Slot> = (self.at..)
            .zip(&slots)
            .filter(|(at, slot)| self.counts(*at, slot))
            .map(|(_, slot)| slot)
            .collect();
        (self.segment, self.at) =
            if slots.is_empty() { (self.segment + 1, 0) } else { (self.segment, self.at + slots.len()) };
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Ok(true) };

        let (mut buffer, mut blank) = (Vec::new(), Vec::new());
        let block =
            (!self.is_outline).then(|| segment.read(first.offset, last.end(), &mut buffer)).transpose()?;
        for slot in wanted {
            let revision = slot.summary.revision;
            visit_bump(self.bump.take_if(|bump| *bump < revision), &mut visit);
            let (sub_revision, key_value) = match &block {
                Some(block) => {
                    let stored = block.record(slot.offset, slot.end())?;
                    (record::sub_revision(stored.whole), stored.key_value)
                }
                None => {
                    blank.resize(slot.summary.key_value_bytes as usize, 0);
                    (0, &blank[..])
                }
            };
            visit_row(slot, sub_revision, key_value, &mut visit);
        }
        Ok(true)
    }

    fn counts(&self, at: usize, slot: &Slot) -> bool {
        let (revision, compacted) = (slot.summary.revision, self.view.compacted);
        revision > compacted
            || self.kept.contains(self.segment, at)
            || (self.keeps_last_deletions && revision == compacted && slot.summary.is_deletion())
    }
}
