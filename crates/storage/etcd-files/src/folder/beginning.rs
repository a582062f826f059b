//! What a restore writes to etcd's log: whose it is, an entry for each member, and a snapshot after those.

use std::io::Read;

use prost::Message;
use quorate_machine::Member;

use super::{
    log::{Entry, LogFile, Owner, Record},
    roster::{ADD_VOTER, MEMBERSHIP_CHANGE, MembershipChange, member_of},
};
use crate::error::{Problem, damage};

#[derive(PartialEq)]
pub(super) struct Beginning {
    pub(super) owner: Owner,
    /// Sorted by id.
    pub(super) members: Vec<Member>,
}

impl Beginning {
    /// `None` where the log goes on from there, so that the database alone is not the whole state.
    pub(super) fn read(mut log: LogFile<impl Read>) -> Result<Option<Self>, Problem> {
        let (mut owner, mut members, mut snapshot) = (None, Vec::<Member>::new(), 0);
        while let Some(record) = log.next()? {
            match record {
                Record::Owner(found) => owner = Some(found),
                Record::Snapshot(mark) => snapshot = mark.index,
                Record::Entry(entry)
                    if snapshot == 0 && (entry.kind, entry.term) == (MEMBERSHIP_CHANGE, 1) =>
                {
                    let is_new = |new: &Member| new.id != 0 && members.iter().all(|old| old.id != new.id);
                    let member = added_member(&entry)
                        .filter(|new| entry.index == members.len() as u64 + 1 && is_new(new));
                    members.push(member.ok_or_else(|| damage("a member is not valid"))?);
                }
                Record::Entry(_) => return Ok(None),
                Record::State(_) | Record::Start(_) => {}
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
    let change = MembershipChange::decode(&entry.data[..]).ok().filter(|change| change.kind == ADD_VOTER)?;
    member_of(change.member_id, &serde_json::from_slice(&change.member_json).ok()?)
        .filter(Member::has_started)
}
