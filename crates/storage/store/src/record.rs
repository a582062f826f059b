//! One change to one key, as stored in a segment.
//!
//! A record holds the `KeyValue` exactly as clients receive it, so that it reaches the socket without being
//! decoded. A deletion is a `KeyValue` with version 0, which is also how a watch reports it.

use bytes::{Buf, BufMut, Bytes};
use prost::{Message, encoding::encoded_len_varint};
use quorate_proto::mvccpb::KeyValue;

use crate::{LeaseId, Revision};

pub(crate) const HEADER_BYTES: usize = 14;
/// The highest revision or version that is believed. No real one comes near it, and counting on from it cannot
/// overflow.
pub(crate) const HIGHEST_COUNT: i64 = i64::MAX / 8 * 7;

/// What the index needs to know of a record, apart from its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) revision: Revision,
    pub(crate) created: Revision,
    pub(crate) version: i64,
    pub(crate) lease: Option<LeaseId>,
    pub(crate) key_value_bytes: u32,
    pub(crate) note_bytes: u16,
}

impl Summary {
    fn new(key_value: &KeyValue, key_value_bytes: usize, note_bytes: usize) -> Self {
        Self {
            revision: Revision(key_value.mod_revision),
            created: Revision(key_value.create_revision),
            version: key_value.version,
            lease: LeaseId::from_wire(key_value.lease),
            key_value_bytes: key_value_bytes as u32,
            note_bytes: note_bytes as u16,
        }
    }

    pub(crate) fn is_deletion(&self) -> bool {
        self.version == 0
    }

    /// Whether the store could have written this. Reads and later writes rely on it.
    pub(crate) fn is_plausible(&self, key: &[u8]) -> bool {
        let least_bytes = key.len() + 3 + encoded_len_varint(self.revision.0 as u64);
        !key.is_empty()
            && (0..HIGHEST_COUNT).contains(&self.version)
            && self.key_value_bytes as usize >= least_bytes
    }

    /// Like [`Summary::record_bytes`], but cannot overflow on sizes that were read from a damaged file.
    pub(crate) fn unchecked_record_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.key_value_bytes) + u64::from(self.note_bytes)
    }

    pub(crate) fn record_bytes(&self) -> u32 {
        HEADER_BYTES as u32 + self.key_value_bytes + u32::from(self.note_bytes)
    }
}

/// `sub_revision` counts the changes within one revision. `note` says when and whence the change came.
pub(crate) fn encode(key_value: &KeyValue, sub_revision: u32, note: &[u8], out: &mut Vec<u8>) -> Summary {
    assert!(note.len() <= usize::from(u16::MAX), "a note is short");
    let start = out.len();
    let summary = Summary::new(key_value, key_value.encoded_len(), note.len());
    out.put_u32_le(0);
    out.put_u32_le(summary.key_value_bytes);
    out.put_u32_le(sub_revision);
    out.put_u16_le(summary.note_bytes);
    key_value.encode_raw(out);
    out.put_slice(note);
    let checksum = crc32c::crc32c(&out[start + 4..]);
    out[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
    summary
}

/// The size of the record that starts `bytes`, by its unchecked header.
pub(crate) fn claimed_bytes(bytes: &[u8]) -> Option<usize> {
    let mut header = bytes.get(4..HEADER_BYTES)?;
    let (key_value_bytes, _sub_revision, note_bytes) =
        (header.get_u32_le(), header.get_u32_le(), header.get_u16_le());
    Some(HEADER_BYTES + key_value_bytes as usize + usize::from(note_bytes))
}

/// The encoded `KeyValue` of `record`, if that is exactly one undamaged record.
pub(crate) fn checked_key_value(record: &[u8]) -> Option<&[u8]> {
    let (checksum, mut rest) = record.split_first_chunk()?;
    let valid =
        claimed_bytes(record) == Some(record.len()) && crc32c::crc32c(rest).to_le_bytes() == *checksum;
    valid.then(|| &record[HEADER_BYTES..][..rest.get_u32_le() as usize])
}

/// The record's place within its revision. `record` must have been checked.
pub(crate) fn sub_revision(record: &[u8]) -> u32 {
    (&record[8..]).get_u32_le()
}

/// The key and summary of `record`, if it is undamaged.
pub(crate) fn decode(record: &Bytes) -> Option<(Bytes, Summary)> {
    let encoded = checked_key_value(record)?;
    let key_value = KeyValue::decode(record.slice_ref(encoded)).ok()?;
    let summary = Summary::new(&key_value, encoded.len(), record.len() - HEADER_BYTES - encoded.len());
    Some((key_value.key, summary))
}

/// The key of an encoded `KeyValue`, which is its first field and never empty.
pub(crate) fn key_of(key_value: &[u8]) -> Option<&[u8]> {
    let mut rest = key_value.get(1..)?;
    let length = prost::decode_length_delimiter(&mut rest).ok()?;
    rest.get(..length)
}
