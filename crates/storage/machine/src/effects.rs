//! What one cluster's commands have done, in the form in which a backup or a standby takes it.
//!
//! Tags are part of the formats of the log and of backups.

use std::{collections::BTreeSet, ops::ControlFlow};

use prost::Message;
use quorate_disk::Fault;
use quorate_proto::mvccpb::KeyValue;
use quorate_store::{KeyRange, LeaseId, Revision, View};

use crate::{Auth, Grant, Origin, Refusal, auth::SavedAuth, v2};

/// The bound on revisions and versions that are taken in from elsewhere. No real one comes near it, and it leaves
/// room to count on.
pub const HIGHEST_COUNT: i64 = i64::MAX / 4 * 3;

/// Its parts take effect in the order of their tags. Taking the same twice changes nothing.
#[derive(Clone, PartialEq, Message)]
pub struct Effects {
    /// At least those that `changes` name. A TTL of 0 is one that is not known.
    #[prost(message, repeated, tag = 1)]
    pub leases: Vec<Grant>,
    #[prost(message, repeated, tag = 2)]
    pub changes: Vec<CopiedChange>,
    #[prost(int64, optional, tag = 3)]
    pub compacted: Option<i64>,
    #[prost(sfixed64, repeated, tag = 4)]
    pub ended_leases: Vec<i64>,
    #[prost(message, required, tag = 5)]
    pub tables: Tables,
}

#[derive(Clone, PartialEq, Message)]
pub struct CopiedChange {
    /// A deletion has version 0. In a seed, one with no key only moves the revision.
    #[prost(message, required, tag = 1)]
    pub key_value: KeyValue,
    /// Counts only in a seed, where compaction has left gaps.
    #[prost(uint32, tag = 2)]
    pub sub_revision: u32,
    #[prost(message, optional, tag = 3)]
    pub origin: Option<Origin>,
}

/// The state that has no history. Each part that is there replaces its like.
#[derive(Clone, PartialEq, Message)]
pub struct Tables {
    #[prost(message, optional, tag = 1)]
    pub(crate) leases: Option<AllLeases>,
    #[prost(message, optional, tag = 2)]
    pub(crate) auth: Option<SavedAuth>,
    #[prost(message, optional, tag = 3)]
    pub(crate) v2: Option<v2::Saved>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AllLeases {
    #[prost(message, repeated, tag = 1)]
    pub(crate) grants: Vec<Grant>,
}

impl Tables {
    pub fn of_auth(auth: &Auth) -> Self {
        Self { auth: Some(auth.to_copy()), ..Self::default() }
    }

    pub fn has_auth_or_v2(&self) -> bool {
        self.auth.is_some() || self.v2.is_some()
    }

    /// With the parts of `other` in place of its own.
    pub fn with(self, other: Self) -> Self {
        Self {
            leases: other.leases.or(self.leases),
            auth: other.auth.or(self.auth),
            v2: other.v2.or(self.v2),
        }
    }

    /// A copy that shares no memory with the message that it came in.
    pub(crate) fn detached(&self) -> Result<Self, Refusal> {
        Self::decode(&self.encode_to_vec()[..]).map_err(|_| Refusal::BadCopy)
    }
}

impl CopiedChange {
    pub fn revision(&self) -> Revision {
        Revision(self.key_value.mod_revision)
    }

    pub(crate) fn is_valid(&self) -> bool {
        let KeyValue { key, create_revision, mod_revision, version, value, lease } = &self.key_value;
        let is_sound = match version {
            0 => (*create_revision, value.len(), *lease) == (0, 0, 0),
            1..HIGHEST_COUNT => !key.is_empty() && (1..=*mod_revision).contains(create_revision),
            _ => false,
        };
        is_sound && (1..HIGHEST_COUNT).contains(mod_revision) && self.sub_revision < u32::MAX
    }
}

impl Effects {
    /// The whole revisions after `after`, up to about `bytes` of them. `None` if they come to more than `most_bytes`.
    pub fn read(
        keys: &View,
        after: Revision,
        bytes: usize,
        most_bytes: usize,
    ) -> Result<Option<Self>, Fault> {
        let (mut effects, mut total) = (Self::default(), 0);
        keys.changes(&KeyRange::all(), after.next(), usize::MAX, |change| {
            total += change.key_value.len() + change.note.len() + size_of::<CopiedChange>();
            if total <= most_bytes {
                let key_value = KeyValue::decode(change.key_value).map_err(|_| Fault::Unknown("a record"))?;
                let origin = Origin::decode(change.note).ok().filter(|_| !change.note.is_empty());
                effects.changes.push(CopiedChange { key_value, sub_revision: 0, origin });
            }
            Ok(if total >= bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok((total <= most_bytes).then_some(effects))
    }

    pub fn named_leases(&self) -> BTreeSet<LeaseId> {
        self.changes.iter().filter_map(|change| LeaseId::from_wire(change.key_value.lease)).collect()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.changes.iter().all(CopiedChange::is_valid)
            && self.changes.is_sorted_by_key(CopiedChange::revision)
            && self.compacted.is_none_or(|revision| (-1..HIGHEST_COUNT).contains(&revision))
    }
}
