//! A response whose length is known but whose values may still be on disk.
//!
//! Protobuf fields can be encoded apart and joined, which is how a list of any size goes out in small pieces.

use std::collections::VecDeque;

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};
use quorate_disk::Fault;
use quorate_lifecycle::Node;
use quorate_machine::Selection;

use crate::{
    limits::{Piece, PieceSource},
    status::Status,
};

/// Up to this much of a response is read at once.
pub(crate) const INLINE_BYTES: usize = 64 << 10;
pub(crate) const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Message {
    /// The fields that come before `tail`, each with the memory that it holds.
    parts: VecDeque<(Box<dyn Part>, usize)>,
    parts_bytes: usize,
    parts_kept_bytes: usize,
    tail: Vec<u8>,
}

/// Some fields of a message.
pub(crate) trait Part: Send {
    /// Adds whole fields to `out`, until they pass `budget` bytes. Returns whether that was the last.
    fn read(&mut self, budget: usize, out: &mut Vec<u8>) -> Result<bool, Fault>;

    fn kept_bytes(&self) -> usize;
}

impl Part for Vec<u8> {
    fn read(&mut self, _: usize, out: &mut Vec<u8>) -> Result<bool, Fault> {
        out.append(self);
        Ok(true)
    }

    fn kept_bytes(&self) -> usize {
        size_of::<Self>() + self.len()
    }
}

struct Rows {
    field: u32,
    rows: Selection,
}

impl Part for Rows {
    fn read(&mut self, budget: usize, out: &mut Vec<u8>) -> Result<bool, Fault> {
        self.rows.take(budget, |row| put_field(self.field, row, out))?;
        Ok(self.rows.left() == 0)
    }

    fn kept_bytes(&self) -> usize {
        self.rows.kept_bytes()
    }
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
            self.parts_kept_bytes += inner.parts_kept_bytes;
        }
        self.tail.extend(inner.tail);
    }

    /// Adds each `KeyValue` of `rows` as the repeated `field`. They are read now if `room` allows.
    pub(crate) fn rows(&mut self, field: u32, mut rows: Selection, room: &mut usize) -> Result<(), Fault> {
        let bytes = rows.left() * key_len(field) + rows.delimited_bytes;
        if bytes <= *room {
            *room -= bytes;
            self.tail.reserve(bytes + 16);
            return rows.take(usize::MAX, |row| put_field(field, row, &mut self.tail));
        }
        rows.detach();
        self.defer(Rows { field, rows }, bytes);
        Ok(())
    }

    /// Adds fields of `bytes` bytes in all, to be read when they are sent.
    pub(crate) fn defer(&mut self, part: impl Part + 'static, bytes: usize) {
        self.close_tail();
        self.push_part(Box::new(part), bytes);
    }

    fn close_tail(&mut self) {
        if !self.tail.is_empty() {
            let (bytes, tail) = (self.tail.len(), std::mem::take(&mut self.tail));
            self.push_part(Box::new(tail), bytes);
        }
    }

    fn push_part(&mut self, part: Box<dyn Part>, bytes: usize) {
        let kept = part.kept_bytes();
        self.parts.push_back((part, kept));
        self.parts_bytes += bytes;
        self.parts_kept_bytes += kept;
    }

    /// Takes bytes from the front.
    fn read_chunk(&mut self) -> Result<Vec<u8>, Fault> {
        self.close_tail();
        let mut chunk = Vec::with_capacity(self.parts_bytes.min(CHUNK_BYTES + CHUNK_BYTES / 8));
        while chunk.len() < CHUNK_BYTES
            && let Some((mut part, kept)) = self.parts.pop_front()
        {
            self.parts_kept_bytes -= kept;
            if !part.read(CHUNK_BYTES - chunk.len(), &mut chunk)? {
                let kept = part.kept_bytes();
                self.parts_kept_bytes += kept;
                self.parts.push_front((part, kept));
            }
        }
        self.parts_bytes -= chunk.len();
        Ok(chunk)
    }
}

impl PieceSource for Message {
    fn next_piece(&mut self, node: &Node) -> Result<Piece, Status> {
        let bytes = self.read_chunk().map_err(|fault| Status::halt(node, fault))?;
        Ok(Piece { bytes, is_last: self.parts.is_empty() })
    }

    fn kept_bytes(&self) -> usize {
        self.parts_kept_bytes + self.tail.len()
    }

    fn is_made(&self) -> bool {
        self.in_memory().is_some()
    }
}
