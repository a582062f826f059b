//! A sealed segment's keys and summaries without its values, so that a start need not read those.
//!
//! A hint is only a cache: one that is missing or damaged is made again from its segment.

use prost::encoding::{decode_varint, encode_varint};
use quorate_disk::{Fault, Format};

use crate::{
    Folder, LeaseId, Revision,
    folder::FileNumber,
    record::Summary,
    segment::{self, Rest, Segment},
};

pub(crate) const FORMAT: Format = Format { magic: *b"QRT-HNT\n", version: 1 };
/// A hint is held in memory whole, and more than once. One that is nearly as long as its segment would save little.
const MOST_BYTES: usize = 16 << 20;
/// What a row usually takes beyond its key.
const ROW_BYTES: usize = 16;

/// Whether a segment with this many records, and bytes of keys in them, should have a hint.
pub(crate) fn is_worthwhile(records: usize, key_bytes: usize) -> bool {
    records * ROW_BYTES + key_bytes <= MOST_BYTES
}

/// Writes the segment's hint, if that [`is_worthwhile`].
pub(crate) fn write(folder: &Folder, segment: &Segment, rest: Rest) -> Result<(), Fault> {
    let (mut rows, mut key_bytes, records) = (Vec::new(), 0, segment.slots().len());
    segment.for_each_record(rest, |_, slot, stored| {
        key_bytes += stored.key.len();
        if !is_worthwhile(records, key_bytes) {
            return Ok(());
        }
        let summary = slot.summary;
        let numbers = [
            summary.revision.0 as u64,
            summary.created.0 as u64,
            summary.version as u64,
            LeaseId::to_wire(summary.lease) as u64,
            summary.key_value_bytes.into(),
            summary.note_bytes.into(),
            stored.key.len() as u64,
        ];
        numbers.into_iter().for_each(|number| encode_varint(number, &mut rows));
        rows.extend_from_slice(stored.key);
        Ok(())
    })?;
    if !is_worthwhile(records, key_bytes) {
        return Ok(());
    }
    folder.dir.save(&segment.number.hint_name(), FORMAT, &rows)
}

/// A hint that describes the whole of its segment.
pub(crate) struct Hint(Vec<u8>);

impl Hint {
    pub(crate) fn read(
        folder: &Folder,
        number: FileNumber,
        segment_bytes: u32,
    ) -> Result<Option<Self>, Fault> {
        // Release 0.1 wrote hints of any length.
        if let Some(file) = folder.dir.open_if_present(&number.hint_name())?
            && file.size()? > 2 * MOST_BYTES as u64
        {
            return Ok(None);
        }
        let hint = match folder.dir.load(&number.hint_name(), FORMAT) {
            Ok(Some(rows)) => Self(rows),
            Ok(None) | Err(Fault::Damaged { .. } | Fault::TooNew { .. }) => return Ok(None),
            Err(fault) => return Err(fault),
        };
        let described: u64 = hint.rows().map(|(_, summary)| summary.unchecked_record_bytes()).sum();
        Ok((described + u64::from(segment::HEADER_BYTES) == u64::from(segment_bytes)).then_some(hint))
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = (&[u8], Summary)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let mut number = || decode_varint(&mut rest).ok();
            let summary = Summary {
                revision: Revision(number()? as i64),
                created: Revision(number()? as i64),
                version: number()? as i64,
                lease: LeaseId::from_wire(number()? as i64),
                key_value_bytes: number()?.try_into().ok()?,
                note_bytes: number()?.try_into().ok()?,
            };
            let key_bytes = number()? as usize;
            Some((rest.split_off(..key_bytes)?, summary))
        })
    }
}
