//! What a frame holds.

use bytes::{Buf, BufMut, Bytes};

/// Names one entry of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub term: u64,
    pub index: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub position: Position,
    pub payload: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vote {
    pub term: u64,
    pub candidate: u64,
    /// The candidate is known to have won.
    pub elected: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Entry(Entry),
    Vote(Vote),
    /// Entries from this index on are void.
    TruncateFrom(u64),
    /// Entries up to this one are in a checkpoint.
    PurgeThrough(Position),
}

const ENTRY: u8 = 1;
const VOTE: u8 = 2;
const TRUNCATE: u8 = 3;
const PURGE: u8 = 4;

impl Position {
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.put_u64_le(self.term);
        out.put_u64_le(self.index);
    }

    pub(crate) fn decode(bytes: &mut impl Buf) -> Option<Self> {
        let position = Self { term: bytes.try_get_u64_le().ok()?, index: bytes.try_get_u64_le().ok()? };
        // Every index needs a next one.
        (position.index < u64::MAX).then_some(position)
    }
}

impl Record {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Entry(entry) => {
                out.put_u8(ENTRY);
                entry.position.encode(out);
                out.put_u32_le(entry.payload.len() as u32);
                out.put_slice(&entry.payload);
            }
            Self::Vote(vote) => {
                out.put_u8(VOTE);
                out.put_u64_le(vote.term);
                out.put_u64_le(vote.candidate);
                out.put_u8(vote.elected.into());
            }
            Self::TruncateFrom(index) => {
                out.put_u8(TRUNCATE);
                out.put_u64_le(*index);
            }
            Self::PurgeThrough(position) => {
                out.put_u8(PURGE);
                position.encode(out);
            }
        }
    }

    /// Takes one record off the front of `bytes`.
    pub(crate) fn decode(bytes: &mut Bytes) -> Option<Self> {
        Some(match bytes.try_get_u8().ok()? {
            ENTRY => {
                let position = Position::decode(bytes)?;
                let length = bytes.try_get_u32_le().ok()? as usize;
                let payload = (length <= bytes.len()).then(|| bytes.split_to(length))?;
                Self::Entry(Entry { position, payload })
            }
            VOTE => Self::Vote(Vote {
                term: bytes.try_get_u64_le().ok()?,
                candidate: bytes.try_get_u64_le().ok()?,
                elected: bytes.try_get_u8().ok()? != 0,
            }),
            TRUNCATE => Self::TruncateFrom(bytes.try_get_u64_le().ok()?),
            PURGE => Self::PurgeThrough(Position::decode(bytes)?),
            _ => return None,
        })
    }
}
