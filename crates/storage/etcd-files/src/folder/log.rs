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
    /// A Raft snapshot was saved.
    Snapshot(SnapshotMark),
    State(State),
    /// The start of a file, with the checksum that the one before ended on.
    Start(u32),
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

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct SnapshotMark {
    #[prost(uint64, tag = 1)]
    pub(super) index: u64,
    #[prost(uint64, tag = 2)]
    pub(super) term: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct State {
    #[prost(uint64, tag = 1)]
    pub(super) term: u64,
    #[prost(uint64, tag = 3)]
    pub(super) committed: u64,
}

#[derive(Clone, PartialEq, Message)]
struct RaftSnapshot {
    #[prost(bytes = "vec", tag = 1)]
    v2_store: Vec<u8>,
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
const SECTOR_BYTES: usize = 512;

pub(super) struct LogFile<R = File> {
    file: BufReader<R>,
    offset: usize,
    pub(super) checksum: u32,
    /// The record that was refused is not all there, as when a crash interrupts its write.
    pub(super) is_torn: bool,
}

impl LogFile {
    pub(super) fn open(path: &Path) -> Result<Self, Problem> {
        Ok(Self::new(File::open(path)?))
    }
}

impl<R: Read> LogFile<R> {
    pub(super) fn new(file: R) -> Self {
        Self { file: BufReader::new(file), offset: 0, checksum: 0, is_torn: false }
    }

    pub(super) fn next(&mut self) -> Result<Option<Record>, Problem> {
        let invalid = || damage("a record is not valid");
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut word = [0; 8];
        self.is_torn = false;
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
            self.is_torn = true;
            return Err(damage("it is cut off"));
        }
        self.is_torn = has_unwritten_sector(&bytes[..length], self.offset + word.len());
        self.offset += word.len() + padded;
        let Framed { kind, checksum, data } = Framed::decode(&bytes[..length]).map_err(|_| invalid())?;
        self.checksum = if kind == CHECKSUM { checksum } else { crc32c::crc32c_append(self.checksum, &data) };
        if self.checksum != checksum {
            return Err(damage("a record's checksum does not match"));
        }
        let record = match kind {
            OWNER => Owner::decode(data).map(Record::Owner),
            ENTRY => Entry::decode(data).map(Record::Entry),
            SNAPSHOT => SnapshotMark::decode(data).map(Record::Snapshot),
            STATE => State::decode(data).map(Record::State),
            CHECKSUM => Ok(Record::Start(checksum)),
            _ => return Err(invalid()),
        };
        record.map(Some).map_err(|_| invalid())
    }

    /// Records after a gap may have been acknowledged: the gap is then damage, and not the end of the log.
    pub(super) fn check_rest_is_blank(&mut self) -> Result<(), Problem> {
        loop {
            let bytes = self.file.fill_buf()?;
            if bytes.iter().any(|byte| *byte != 0) {
                return Err(damage("it goes on after a gap"));
            }
            match bytes.len() {
                0 => return Ok(()),
                length => self.file.consume(length),
            }
        }
    }
}

fn has_unwritten_sector(record: &[u8], offset: usize) -> bool {
    let (first, rest) = record.split_at((SECTOR_BYTES - offset % SECTOR_BYTES).min(record.len()));
    [first].into_iter().chain(rest.chunks(SECTOR_BYTES)).any(|part| part.iter().all(|byte| *byte == 0))
}

/// Returns the JSON of the v2 store, which also lists the members.
pub(super) fn read_snapshot_file(path: &Path) -> Result<Vec<u8>, Problem> {
    let file = SnapshotFile::decode(&fs::read(path)?[..]).unwrap_or_default();
    let is_whole = !file.data.is_empty() && crc32c::crc32c(&file.data) == file.checksum;
    let snapshot = RaftSnapshot::decode(&file.data[..]).ok().filter(|_| is_whole);
    snapshot.map(|snapshot| snapshot.v2_store).ok_or_else(|| damage("its checksum does not match"))
}
