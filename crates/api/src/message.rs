//! A response whose length is known but whose values may still be on disk.
//!
//! Protobuf fields can be encoded apart and joined, which is how a list of any size goes out in small pieces.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, stream};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};
use quorate_disk::Fault;
use quorate_machine::Selection;
use quorate_runtime::blocking;

use crate::{Api, status::Status};

/// Up to this much of a response is read at once, on the connection's thread.
pub(crate) const INLINE_BYTES: usize = 64 << 10;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Message {
    /// All that comes before `tail`.
    parts: VecDeque<Part>,
    parts_bytes: usize,
    tail: Vec<u8>,
}

enum Part {
    Encoded(Vec<u8>),
    Rows { field: u32, rows: Box<Selection> },
}

/// Starts a field that holds a message of `bytes` bytes.
pub(crate) fn open_field(field: u32, bytes: usize, out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(bytes as u64, out);
}

pub(crate) fn put_field(field: u32, encoded: &[u8], out: &mut Vec<u8>) {
    open_field(field, encoded.len(), out);
    out.extend_from_slice(encoded);
}

pub(crate) fn field_bytes(field: u32, bytes: usize) -> usize {
    key_len(field) + encoded_len_varint(bytes as u64) + bytes
}

impl From<Vec<u8>> for Message {
    fn from(tail: Vec<u8>) -> Self {
        Self { tail, ..Self::default() }
    }
}

impl Message {
    pub(crate) fn of(message: &impl prost::Message) -> Self {
        message.encode_to_vec().into()
    }

    pub(crate) fn len(&self) -> usize {
        self.parts_bytes + self.tail.len()
    }

    /// The whole message, if none of it is on disk.
    pub(crate) fn in_memory(&self) -> Option<&[u8]> {
        self.parts.is_empty().then_some(&self.tail)
    }

    /// Adds the fields that are set in `message`.
    pub(crate) fn merge(&mut self, message: &impl prost::Message) {
        message.encode_raw(&mut self.tail);
    }

    pub(crate) fn nest(&mut self, field: u32, inner: Self) {
        open_field(field, inner.len(), &mut self.tail);
        if !inner.parts.is_empty() {
            self.close_tail();
            self.parts.extend(inner.parts);
            self.parts_bytes += inner.parts_bytes;
        }
        self.tail.extend(inner.tail);
    }

    /// Adds each `KeyValue` of `rows` as the repeated `field`. They are read now if `room` allows.
    pub(crate) fn rows(&mut self, field: u32, mut rows: Selection, room: &mut usize) -> Result<(), Fault> {
        let bytes: usize = rows.sizes().map(|size| field_bytes(field, size)).sum();
        if bytes <= *room {
            *room -= bytes;
            self.tail.reserve(bytes + 16);
            return rows.take(usize::MAX, |row| put_field(field, row, &mut self.tail));
        }
        self.close_tail();
        self.parts.push_back(Part::Rows { field, rows: Box::new(rows) });
        self.parts_bytes += bytes;
        Ok(())
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            self.parts_bytes += self.tail.len();
            self.parts.push_back(Part::Encoded(std::mem::take(&mut self.tail)));
        }
    }

    /// Reads each piece only when it is asked for.
    pub(crate) fn into_chunks(mut self, api: Arc<Api>) -> impl Stream<Item = Result<Bytes, Status>> + Send {
        self.close_tail();
        stream::try_unfold((self.parts, api), async |(mut parts, api)| {
            let chunk = match parts.pop_front() {
                None => return Ok(None),
                Some(Part::Encoded(bytes)) => bytes,
                Some(Part::Rows { field, rows }) => {
                    let (chunk, rest) = next_rows(field, rows).await.map_err(|fault| api.halt(fault))?;
                    if let Some(rows) = rest {
                        parts.push_front(Part::Rows { field, rows });
                    }
                    chunk
                }
            };
            Ok(Some((chunk.into(), (parts, api))))
        })
    }
}

/// Reads one chunk off the connection's thread. Also returns the rows that are left, if any.
pub(crate) async fn next_rows(
    field: u32,
    mut rows: Box<Selection>,
) -> Result<(Vec<u8>, Option<Box<Selection>>), Fault> {
    blocking(move || {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8);
        rows.take(CHUNK_BYTES, |row| put_field(field, row, &mut chunk))?;
        let more = rows.sizes().len() > 0;
        Ok((chunk, more.then_some(rows)))
    })
    .await
}
