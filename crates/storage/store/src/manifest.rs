//! The one file that says what the store consists of.

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Fault, Format};

use crate::{Folder, record::HIGHEST_COUNT};

const NAME: &str = "manifest";
const FORMAT: Format = Format { magic: *b"QRT-MAN\n", version: 1 };

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Manifest {
    #[prost(int64, tag = 1)]
    pub(crate) revision: i64,
    #[prost(sint64, tag = 2)]
    pub(crate) compacted: i64,
    /// The compaction whose dead records are all marked.
    #[prost(sint64, tag = 3)]
    pub(crate) swept: i64,
    /// In the order of history.
    #[prost(message, repeated, tag = 4)]
    pub(crate) segments: Vec<ListedSegment>,
    /// The caller's own state as of the same instant.
    #[prost(bytes = "bytes", tag = 5)]
    pub(crate) attachment: Bytes,
    #[prost(int64, optional, tag = 6)]
    pub(crate) bumped: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListedSegment {
    #[prost(uint64, tag = 1)]
    pub(crate) number: u64,
    /// The segment's length at the checkpoint. Any bytes beyond were written later, and are dropped at a start.
    #[prost(uint32, tag = 2)]
    pub(crate) bytes: u32,
    /// A bit for each record, set if it is dead. Without these, dropping a deletion from one segment would bring back
    /// the value that another still holds.
    #[prost(bytes = "vec", tag = 3)]
    pub(crate) dead: Vec<u8>,
}

impl Manifest {
    pub(crate) fn has_revisions_in_order(&self) -> bool {
        [-1, self.swept, self.compacted, self.revision, HIGHEST_COUNT].is_sorted()
            && [1, self.bumped.unwrap_or(1), self.revision].is_sorted()
    }

    pub(crate) fn save(&self, folder: &Folder) -> Result<(), Fault> {
        folder.dir.save(NAME, FORMAT, &self.encode_to_vec())
    }

    pub(crate) fn load(folder: &Folder) -> Result<Self, Fault> {
        let damaged = |problem| Fault::damaged(&folder.dir.path().join(NAME), problem);
        let body = folder.dir.load(NAME, FORMAT)?.ok_or_else(|| damaged("it is missing"))?;
        Self::decode(Bytes::from(body)).map_err(|_| damaged("it cannot be decoded"))
    }
}
