//! What etcd keeps outside its database: the members, and v2 data. Both come from the last Raft snapshot and the
//! entries since, whatever the database has applied.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use prost::Message;
use serde_json::Value;

use super::{
    log::Entry,
    roster::{Attributes, MEMBERSHIP_CHANGE, MembershipChange, Roster, children, hex},
};

const MOST_NAMES_SHOWN: usize = 10;

#[derive(Debug, Default, PartialEq)]
pub(super) struct V2Store {
    pub(super) roster: Roster,
    /// The names in the root that may exist, and whether each may be a directory. Conditions and TTLs are not
    /// followed, so this errs towards too many.
    keys: BTreeMap<String, bool>,
    /// The users and roles that may exist, each after the name of its directory. etcd keeps those directories, and
    /// the switch beside them, when all of their content has been removed.
    accounts: BTreeSet<(String, String)>,
}

/// The fields of an entry that concern this store.
#[derive(Clone, PartialEq, Message)]
struct Outline {
    /// A [`Request`], or its method where the entry itself is one.
    #[prost(bytes = "bytes", tag = 2)]
    v2: Bytes,
    #[prost(message, optional, tag = 1301)]
    publication: Option<Publication>,
}

#[derive(Clone, PartialEq, Message)]
struct Publication {
    #[prost(uint64, tag = 1)]
    member_id: u64,
    #[prost(message, required, tag = 2)]
    attributes: Attributes,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Request {
    #[prost(string, tag = 2)]
    pub(super) method: String,
    #[prost(bytes = "vec", tag = 3)]
    pub(super) path: Vec<u8>,
    #[prost(bytes = "vec", tag = 4)]
    pub(super) value: Vec<u8>,
    #[prost(bool, tag = 5)]
    pub(super) directory: bool,
    #[prost(bytes = "vec", tag = 6)]
    pub(super) expected_value: Vec<u8>,
    #[prost(uint64, tag = 7)]
    pub(super) expected_index: u64,
    #[prost(bool, tag = 12)]
    pub(super) recursive: bool,
}

/// Whether an entry is for this store, and not for the database.
pub(super) fn concerns(entry: &Entry) -> bool {
    entry.kind != 0 || Outline::decode(entry.data.clone()).is_ok_and(|outline| outline != Outline::default())
}

/// `None`, here and below, is for what etcd would never have written.
impl V2Store {
    pub(super) fn of_snapshot(json: &[u8]) -> Option<Self> {
        let store: Value = serde_json::from_slice(json).ok()?;
        let (root, areas) = (&store["Root"], &store["Root"]["Children"]);
        Some(Self {
            roster: Roster::of_v2_store(root)?,
            keys: children(&areas["1"])
                .map(|(name, node)| (name.clone(), node["Children"].is_object()))
                .collect(),
            accounts: children(&areas["2"])
                .flat_map(|(kind, list)| children(list).map(|(name, _)| (kind.clone(), name.clone())))
                .collect(),
        })
    }

    /// The store of an etcd that has no v2 API.
    pub(super) fn of_roster(roster: Roster) -> Self {
        Self { roster, ..Self::default() }
    }

    pub(super) fn apply(&mut self, entry: &Entry, most_learners: u64) -> Option<()> {
        if entry.kind != 0 {
            let change = MembershipChange::decode(&entry.data[..]).ok();
            return self.roster.change(change.filter(|_| entry.kind == MEMBERSHIP_CHANGE)?, most_learners);
        }
        let Outline { v2, publication } = Outline::decode(entry.data.clone()).ok()?;
        if let Some(Publication { member_id, attributes }) = publication {
            self.roster.publish(member_id, attributes);
        }
        let is_method = !v2.is_empty() && v2.iter().all(u8::is_ascii_uppercase);
        self.write(Request::decode(if is_method { entry.data.clone() } else { v2 }).ok()?)
    }

    fn write(&mut self, request: Request) -> Option<()> {
        let path = String::from_utf8_lossy(&request.path);
        let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        match (request.method.as_str(), &names[..]) {
            ("PUT", ["0", "members", id, "attributes"]) => {
                self.roster.publish(hex(id)?, Attributes::of(&serde_json::from_slice(&request.value).ok()?)?)
            }
            ("PUT" | "POST", ["1", name, below @ ..]) => {
                let is_directory = request.directory || request.method == "POST" || !below.is_empty();
                *self.keys.entry(name.to_string()).or_default() |= is_directory;
            }
            ("POST", ["1"]) => drop(self.keys.insert("(in-order keys)".into(), true)),
            ("DELETE", ["1", name])
                if request.expected_value.is_empty()
                    && request.expected_index == 0
                    && (request.recursive || self.keys.get(*name) == Some(&false)) =>
            {
                self.keys.remove(*name);
            }
            ("PUT" | "POST", ["2", kind, name, ..]) => {
                self.accounts.insert((kind.to_string(), name.to_string()));
            }
            ("DELETE", ["2", kind, name]) => {
                self.accounts.remove(&(kind.to_string(), name.to_string()));
            }
            _ => {}
        }
        Some(())
    }

    /// Names the users' data, if there may be any.
    pub(super) fn content(&self) -> Option<String> {
        let keys = self.keys.keys().map(|name| format!("{:?}", format!("/{name}")));
        let accounts =
            self.accounts.iter().map(|(kind, name)| format!("the {} {name:?}", kind.trim_end_matches('s')));
        let mut parts: Vec<String> = keys.chain(accounts).take(MOST_NAMES_SHOWN).collect();
        let more = self.keys.len() + self.accounts.len() - parts.len();
        parts.extend((more > 0).then(|| format!("{more} more")));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
