//! What a restore writes to etcd's log: whose it is, an entry for each member, and a snapshot after those.

use std::io::Read;

use prost::Message;
use quorate_machine::Member;
use serde_json::Value;

use super::log::{Entry, LogFile, Owner, Record};
use crate::error::{Problem, damage};

pub(super) const MEMBERSHIP_CHANGE: i32 = 1;

#[derive(PartialEq)]
pub(super) struct Beginning {
    pub(super) owner: Owner,
    /// Sorted by id.
    pub(super) members: Vec<Member>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct MembershipChange {
    /// 0 adds a voter.
    #[prost(int32, tag = 2)]
    pub(super) kind: i32,
    #[prost(uint64, tag = 3)]
    pub(super) member_id: u64,
    #[prost(bytes = "vec", tag = 4)]
    pub(super) member_json: Vec<u8>,
}

impl Beginning {
    /// `None` where the log goes on from there, so that the database alone is not the whole state.
    pub(super) fn read(mut log: LogFile<impl Read>) -> Result<Option<Self>, Problem> {
        let (mut owner, mut members, mut snapshot) = (None, Vec::<Member>::new(), 0);
        while let Some(record) = log.next()? {
            match record {
                Record::Owner(found) => owner = Some(found),
                Record::Snapshot(index) => snapshot = index,
                Record::Entry(entry)
                    if snapshot == 0 && (entry.kind, entry.term) == (MEMBERSHIP_CHANGE, 1) =>
                {
                    let is_new = |new: &Member| new.id != 0 && members.iter().all(|old| old.id != new.id);
                    let member = added_member(&entry)
                        .filter(|new| entry.index == members.len() as u64 + 1 && is_new(new));
                    members.push(member.ok_or_else(|| damage("a member is not valid"))?);
                }
                Record::Entry(_) => return Ok(None),
                Record::Other => {}
            }
        }
        members.sort_by_key(|member| member.id);
        let is_listed = |owner: &Owner| members.iter().any(|member| member.id == owner.member_id);
        match owner.filter(|owner| owner.cluster_id != 0 && is_listed(owner)) {
            Some(owner) if snapshot == members.len() as u64 => Ok(Some(Self { owner, members })),
            _ => Err(damage("it ends before a restore would have finished it")),
        }
    }
}

fn added_member(entry: &Entry) -> Option<Member> {
    let change = MembershipChange::decode(&entry.data[..]).ok().filter(|change| change.kind == 0)?;
    let record: Value = serde_json::from_slice(&change.member_json).ok()?;
    let urls = record.get("peerURLs")?.as_array()?.iter();
    let mut peer_urls: Vec<String> = urls.map(|url| url.as_str().map(String::from)).collect::<Option<_>>()?;
    peer_urls.sort();
    let name = record.get("name")?.as_str()?.into();
    Some(Member { id: change.member_id, name, peer_urls, ..Member::default() })
}
