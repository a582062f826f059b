//! etcd's members, as its v2 store or its database lists them and its log changes them.
//!
//! Before 3.6 etcd does not go by the database's list, which can then hold members that are long gone.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use quorate_machine::Member;
use serde_json::Value;

use crate::tables::Bucket;

/// The kind of an entry.
pub(super) const MEMBERSHIP_CHANGE: i32 = 1;

pub(super) const ADD_VOTER: i32 = 0;
pub(super) const REMOVE: i32 = 1;
pub(super) const MOVE: i32 = 2;
pub(super) const ADD_LEARNER: i32 = 3;

#[derive(Clone, PartialEq, Message)]
pub(super) struct MembershipChange {
    #[prost(int32, tag = 2)]
    pub(super) kind: i32,
    #[prost(uint64, tag = 3)]
    pub(super) member_id: u64,
    #[prost(bytes = "vec", tag = 4)]
    pub(super) member_json: Vec<u8>,
}

/// What a member says of itself once it runs.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Attributes {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, repeated, tag = 2)]
    client_urls: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Roster {
    pub(super) members: BTreeMap<u64, Member>,
    pub(super) removed: BTreeSet<u64>,
}

/// `None`, here and below, is for what etcd would never have written.
impl Roster {
    pub(super) fn of_v2_store(root: &Value) -> Option<Self> {
        let (mut roster, lists) = (Self::default(), &root["Children"]["0"]["Children"]);
        let json = |node: &Value| serde_json::from_str::<Value>(node["Value"].as_str()?).ok();
        for (id, node) in children(&lists["members"]) {
            let (id, parts) = (hex(id)?, &node["Children"]);
            roster.members.insert(id, member_of(id, &json(&parts["raftAttributes"])?)?);
            if let Some(attributes) = json(&parts["attributes"]) {
                roster.publish(id, Attributes::of(&attributes)?);
            }
        }
        roster.removed = children(&lists["removed_members"]).map(|(id, _)| hex(id)).collect::<Option<_>>()?;
        Some(roster)
    }

    pub(super) fn of_buckets(members: &Bucket, removed: &Bucket) -> Option<Self> {
        let id = |key: &[u8]| hex(str::from_utf8(key).ok()?);
        let mut roster = Self::default();
        for (key, json) in members {
            let member = member_of(id(key)?, &serde_json::from_slice(json).ok()?)?;
            roster.members.insert(member.id, member);
        }
        roster.removed = removed.keys().map(|key| id(key)).collect::<Option<_>>()?;
        Some(roster)
    }

    /// The log also holds the changes that etcd refused.
    pub(super) fn change(&mut self, change: MembershipChange, most_learners: u64) -> Option<()> {
        let id = change.member_id;
        if change.kind == REMOVE {
            self.removed.extend(self.members.remove(&id).map(|member| member.id));
            return Some(());
        }
        let record: Value = serde_json::from_slice(&change.member_json).ok()?;
        if record["isPromote"] == true {
            self.members.entry(id).and_modify(|member| member.is_learner = false);
            return Some(());
        }
        let member = member_of(id, &record)?;
        let others = || self.members.values().filter(|other| other.id != id);
        let has_free_urls = !others().any(|other| other.shares_a_url(&member.peer_urls));
        let has_room =
            !member.is_learner || (others().filter(|other| other.is_learner).count() as u64) < most_learners;
        match change.kind {
            MOVE if has_free_urls => {
                self.members.entry(id).and_modify(|moved| moved.peer_urls = member.peer_urls);
            }
            ADD_VOTER | ADD_LEARNER if has_free_urls && has_room && !self.removed.contains(&id) => {
                self.members.entry(id).or_insert(member);
            }
            MOVE | ADD_VOTER | ADD_LEARNER => {}
            _ => return None,
        }
        Some(())
    }

    pub(super) fn publish(&mut self, id: u64, Attributes { name, client_urls }: Attributes) {
        self.members.entry(id).and_modify(|member| (member.name, member.client_urls) = (name, client_urls));
    }
}

impl Attributes {
    pub(super) fn of(record: &Value) -> Option<Self> {
        let name = record.get("name").map_or(Some(""), Value::as_str)?.into();
        Some(Self { name, client_urls: record.get("clientURLs").map_or(Some(Vec::new()), sorted_urls)? })
    }
}

pub(super) fn member_of(id: u64, record: &Value) -> Option<Member> {
    let (Attributes { name, client_urls }, peer_urls) =
        (Attributes::of(record)?, sorted_urls(&record["peerURLs"])?);
    (id != 0).then_some(Member {
        id,
        name,
        peer_urls,
        client_urls,
        is_learner: record["isLearner"] == true,
        ..Member::default()
    })
}

/// Of a node in the JSON of the v2 store.
pub(super) fn children(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node["Children"].as_object().into_iter().flatten()
}

pub(super) fn hex(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok()
}

fn sorted_urls(list: &Value) -> Option<Vec<String>> {
    let urls = list.as_array()?.iter().map(|url| url.as_str().map(String::from));
    let mut urls: Vec<String> = urls.collect::<Option<_>>()?;
    urls.sort();
    Some(urls)
}
