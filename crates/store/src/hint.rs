//! A sealed segment's keys and summaries without its values, so that a start need not read those.
//!
//! A hint is only a cache: one that is missing or damaged is made again from its segment.

use prost::encoding::{decode_varint, encode_varint};
use quorate_disk::{Fault, Format};

use crate::{
    Folder, LeaseId, Revision,
    folder::FileNumber,
    record::Summary,
    segment::{self, Segment},
};

pub(crate) const FORMAT: Format = Format { magic: *b"QRT-HNT\n", version: 1 };

pub(crate) fn write(folder: &Folder, segment: &Segment) -> Result<(), Fault> {
    let mut rows = Vec::new();
    segment.for_each_record(|_, slot, stored| {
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
