//! One file of the log: a header, frames, then zeroes.

use bytes::{Buf, BufMut, Bytes};
use quorate_disk::{Dir, Fault, File, Format};

use crate::Record;

const FORMAT: Format = Format { magic: *b"QRT-WAL\n", version: 1 };
pub(crate) const HEADER_BYTES: usize = Format::HEADER_BYTES + 28;
pub(crate) const FRAME_HEADER_BYTES: usize = 12;
/// Frames start at multiples of this, which shortens the search for one that follows damage.
pub(crate) const ALIGNMENT: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// Ties the file to one data folder. Each frame's checksum covers this random number, so no client can write a
    /// value that passes for a frame.
    pub(crate) owner: u64,
    pub(crate) number: u64,
    /// Where the previous file's frames end, so that a loss at its end shows.
    pub(crate) previous_end: u64,
}

pub(crate) struct LogFile {
    pub(crate) header: Header,
    pub(crate) file: File,
}

/// A frame that passed its checksums.
pub(crate) struct Frame {
    /// Empty in the frame that says "the log goes on in the next file".
    pub(crate) body: Bytes,
    pub(crate) bytes: usize,
}

pub(crate) fn file_name(number: u64) -> String {
    format!("{number:016x}.wal")
}

pub(crate) fn file_number(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_suffix(".wal")?, 16).ok()
}

impl Header {
    pub(crate) fn encode(self) -> Vec<u8> {
        let mut out = FORMAT.header().to_vec();
        out.put_u64_le(self.owner);
        out.put_u64_le(self.number);
        out.put_u64_le(self.previous_end);
        out.put_u32_le(crc32c::crc32c(&out));
        out
    }

    pub(crate) fn read(file: &File) -> Result<Self, Fault> {
        let mut bytes = [0; HEADER_BYTES];
        file.read_at(0, &mut bytes)?;
        FORMAT.check(&bytes, file.path())?;
        let mut fields = &bytes[Format::HEADER_BYTES..];
        let header = Self {
            owner: fields.get_u64_le(),
            number: fields.get_u64_le(),
            previous_end: fields.get_u64_le(),
        };
        if header.encode() != bytes {
            return Err(Fault::damaged(file.path(), "its header is not valid"));
        }
        Ok(header)
    }

    /// Covers the frame's place too, so that a frame is valid only where it was meant to go.
    pub(crate) fn frame_checksum(self, offset: u64, length: u32, body_checksum: u32) -> u32 {
        let sizes = u64::from(length) << 32 | u64::from(body_checksum);
        crc32c::crc32c([self.owner, self.number, offset, sizes].map(u64::to_le_bytes).as_flattened())
    }

    /// Replaces the contents of `out` with the frame that belongs at `offset`.
    pub(crate) fn encode_frame(self, offset: u64, records: &[Record], out: &mut Vec<u8>) {
        out.clear();
        out.resize(FRAME_HEADER_BYTES, 0);
        records.iter().for_each(|record| record.encode(out));
        let (mut head, body) = out.split_at_mut(FRAME_HEADER_BYTES);
        let (length, body_checksum) = (body.len() as u32, crc32c::crc32c(body));
        // The stored length includes the frame's header, so that it is never zero like the unwritten space after it.
        let length = length + FRAME_HEADER_BYTES as u32;
        head.put_u32_le(length);
        head.put_u32_le(body_checksum);
        head.put_u32_le(self.frame_checksum(offset, length, body_checksum));
        out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    }

    /// The length and body checksum of the frame whose header starts `bytes`, if it is valid for `offset`.
    pub(crate) fn frame_header(self, offset: u64, bytes: &[u8]) -> Option<(usize, u32)> {
        let mut head = bytes.get(..FRAME_HEADER_BYTES)?;
        let (length, body_checksum, checksum) = (head.get_u32_le(), head.get_u32_le(), head.get_u32_le());
        (length as usize >= FRAME_HEADER_BYTES
            && checksum == self.frame_checksum(offset, length, body_checksum))
        .then_some((length as usize, body_checksum))
    }

    /// The frame at the start of `bytes`, which were read from `offset`.
    pub(crate) fn decode_frame(self, offset: u64, bytes: &Bytes) -> Option<Frame> {
        let (length, body_checksum) = self.frame_header(offset, bytes)?;
        let padded = length.next_multiple_of(ALIGNMENT);
        let body = (padded <= bytes.len()).then(|| bytes.slice(FRAME_HEADER_BYTES..length))?;
        (crc32c::crc32c(&body) == body_checksum).then_some(Frame { body, bytes: padded })
    }
}

impl LogFile {
    pub(crate) fn bad_frame(&self, offset: u64) -> Fault {
        Fault::damaged(self.file.path(), format!("the frame at byte {offset} is not valid"))
    }

    pub(crate) fn records(&self, offset: u64, frame: &Frame) -> Result<Vec<Record>, Fault> {
        let (mut body, mut records) = (frame.body.clone(), Vec::new());
        while !body.is_empty() {
            records.push(Record::decode(&mut body).ok_or_else(|| self.bad_frame(offset))?);
        }
        Ok(records)
    }
}

/// The next file of the log, filled with zeroes ahead of time so that syncing a frame writes no metadata.
pub struct Preallocated {
    pub(crate) file: File,
    pub(crate) bytes: u64,
}

impl Preallocated {
    pub(crate) fn prepare(dir: &Dir, name: &str, bytes: u64, rest: &mut dyn FnMut()) -> Result<Self, Fault> {
        let file = dir.create(name)?;
        // A file that is only half filled is removed, since it would take the last space of a full disk for nothing.
        write_zeroes(&file, 0, bytes, rest).inspect_err(|_| drop(dir.remove(name)))?;
        Ok(Self { file, bytes })
    }
}

pub(crate) fn write_zeroes(file: &File, from: u64, to: u64, rest: &mut dyn FnMut()) -> Result<(), Fault> {
    static ZEROES: [u8; 64 << 10] = [0; _];
    // The log's own syncs queue behind this file's, so each is kept short.
    const WRITES_BETWEEN_SYNCS: usize = 4;
    for (written, offset) in (from..to).step_by(ZEROES.len()).enumerate() {
        if written > 0 && written.is_multiple_of(WRITES_BETWEEN_SYNCS) {
            file.sync()?;
            rest();
        }
        file.write_at(offset, &ZEROES[..ZEROES.len().min((to - offset) as usize)])?;
    }
    file.sync()
}
