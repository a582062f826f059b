//! Logs as etcd writes them. quorate never writes this format; the interop tests read real etcd's.

use prost::Message;

use super::{
    journal::{Journal, Reading},
    log::{CHECKSUM, ENTRY, Entry, Framed, LogFile, OWNER, Owner, SNAPSHOT, STATE, SnapshotMark, State},
    roster::{MEMBERSHIP_CHANGE, MembershipChange},
};
use crate::error::Problem;

/// With its kind.
pub(super) type Written = (i64, Vec<u8>);

pub(super) fn start(member_id: u64) -> Vec<Written> {
    vec![(CHECKSUM, vec![]), (OWNER, Owner { member_id, cluster_id: 0xc1d }.encode_to_vec()), mark(0, 0)]
}

pub(super) fn mark(term: u64, index: u64) -> Written {
    (SNAPSHOT, SnapshotMark { index, term }.encode_to_vec())
}

pub(super) fn commit(term: u64, committed: u64) -> Written {
    (STATE, State { term, committed }.encode_to_vec())
}

pub(super) fn entry(term: u64, index: u64, data: impl Into<Vec<u8>>) -> Written {
    (ENTRY, Entry { kind: 0, term, index, data: data.into().into() }.encode_to_vec())
}

pub(super) fn addition(index: u64, member_id: u64) -> Written {
    let json =
        format!(r#"{{"id":{member_id},"peerURLs":["http://127.0.0.{index}:2380"],"name":"m{index}"}}"#);
    let data = MembershipChange { kind: 0, member_id, member_json: json.into() }.encode_to_vec();
    (ENTRY, Entry { kind: MEMBERSHIP_CHANGE, term: 1, index, data: data.into() }.encode_to_vec())
}

pub(super) fn file_of(records: &[Written]) -> Vec<u8> {
    let (mut file, mut checksum) = (Vec::new(), 0);
    for (kind, data) in records {
        checksum = crc32c::crc32c_append(checksum, data);
        let framed = Framed { kind: *kind, checksum, data: data.clone().into() }.encode_to_vec();
        let padding = framed.len().next_multiple_of(8) - framed.len();
        let top_byte = if padding == 0 { 0 } else { 0x80 | padding };
        file.extend((framed.len() as u64 | (top_byte as u64) << 56).to_le_bytes());
        file.extend(framed.into_iter().chain(std::iter::repeat_n(0, padding)));
    }
    [file, vec![0; 16]].concat()
}

pub(super) fn journal_of(files: &[&[u8]]) -> Result<Journal, Problem> {
    let mut reading = Reading::default();
    for (place, file) in files.iter().enumerate() {
        reading.add_file(LogFile::new(*file), place + 1 == files.len(), |_| true)?;
    }
    reading.finish()
}
