//! etcd's write-ahead log and Raft snapshots: their framing and checksums, not what they mean.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::Path,
};

use bytes::Bytes;
use prost::Message;

use crate::error::{Problem, damage};

pub(super) enum Record {
    Owner(Owner),
    Entry(Entry),
    /// A Raft snapshot was saved at this index.
    Snapshot(u64),
    /// A vote, a commit index or the start of a file.
    Other,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Owner {
    #[prost(uint64, tag = 1)]
    pub(super) member_id: u64,
    #[prost(uint64, tag = 2)]
    pub(super) cluster_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Entry {
    #[prost(int32, tag = 1)]
    pub(super) kind: i32,
    #[prost(uint64, tag = 2)]
    pub(super) term: u64,
    #[prost(uint64, tag = 3)]
    pub(super) index: u64,
    #[prost(bytes = "bytes", tag = 4)]
    pub(super) data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Framed {
    #[prost(int64, tag = 1)]
    pub(super) kind: i64,
    /// Of the data of all records up to this one.
    #[prost(uint32, tag = 2)]
    pub(super) checksum: u32,
    #[prost(bytes = "bytes", tag = 3)]
    pub(super) data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SnapshotMark {
    #[prost(uint64, tag = 1)]
    pub(super) index: u64,
}

#[derive(Clone, PartialEq, Message)]
struct SnapshotFile {
    #[prost(uint32, tag = 1)]
    checksum: u32,
    #[prost(bytes = "vec", tag = 2)]
    data: Vec<u8>,
}

pub(super) const OWNER: i64 = 1;
pub(super) const ENTRY: i64 = 2;
pub(super) const STATE: i64 = 3;
pub(super) const CHECKSUM: i64 = 4;
pub(super) const SNAPSHOT: i64 = 5;
/// Far above the largest request that etcd recommends allowing.
const LONGEST_RECORD_BYTES: u64 = 128 << 20;

/// Whether this is the name of a file of etcd's log: its number and its first index, in hex.
pub(super) fn is_log_file(name: &str) -> bool {
    let numbers = name.strip_suffix(".wal").and_then(|stem| stem.split_once('-'));
    numbers.is_some_and(|(file, index)| [file, index].iter().all(|hex| u64::from_str_radix(hex, 16).is_ok()))
}

pub(super) struct LogFile<R = File> {
    file: BufReader<R>,
    checksum: u32,
}

impl LogFile {
    pub(super) fn open(path: &Path) -> Result<Self, Problem> {
        Ok(Self::new(File::open(path)?))
    }
}

impl<R: Read> LogFile<R> {
    pub(super) fn new(file: R) -> Self {
        Self { file: BufReader::new(file), checksum: 0 }
    }

    pub(super) fn next(&mut self) -> Result<Option<Record>, Problem> {
        let invalid = || damage("a record is not valid");
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut word = [0; 8];
        self.file.read_exact(&mut word)?;
        // The top byte tells the padding, which always reaches to a multiple of 8.
        let length = match u64::from_le_bytes(word) & (u64::MAX >> 8) {
            0 => return Ok(None),
            length if length > LONGEST_RECORD_BYTES => return Err(invalid()),
            length => length as usize,
        };
        // Grown by what the file holds, not by what the record claims.
        let (mut bytes, padded) = (Vec::new(), length.next_multiple_of(8));
        if self.file.by_ref().take(padded as u64).read_to_end(&mut bytes)? < padded {
            return Err(damage("it is cut off"));
        }
        let Framed { kind, checksum, data } = Framed::decode(&bytes[..length]).map_err(|_| invalid())?;
        self.checksum = if kind == CHECKSUM { checksum } else { crc32c::crc32c_append(self.checksum, &data) };
        if self.checksum != checksum {
            return Err(damage("a record's checksum does not match"));
        }
        let record = match kind {
            OWNER => Owner::decode(data).map(Record::Owner),
            ENTRY => Entry::decode(data).map(Record::Entry),
            SNAPSHOT => SnapshotMark::decode(data).map(|mark| Record::Snapshot(mark.index)),
            STATE | CHECKSUM => Ok(Record::Other),
            _ => return Err(invalid()),
        };
        record.map(Some).map_err(|_| invalid())
    }
}

pub(super) fn check_snapshot_file(path: &Path) -> Result<(), Problem> {
    let file = SnapshotFile::decode(&fs::read(path)?[..]).unwrap_or_default();
    let is_whole = !file.data.is_empty() && crc32c::crc32c(&file.data) == file.checksum;
    if is_whole { Ok(()) } else { Err(damage("its checksum does not match")) }
}
