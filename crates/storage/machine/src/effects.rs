//! What one cluster's commands have done, in the form in which a backup or a standby takes it.
//!
//! Tags are part of the formats of the log and of backups.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use prost::Message;
use quorate_disk::Fault;
use quorate_proto::mvccpb::KeyValue;
use quorate_store::{KeyRange, LeaseId, Revision, View};

use crate::{Auth, Grant, Machine, Origin, Refusal, State, auth::SavedAuth, v2};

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
    leases: Option<AllLeases>,
    #[prost(message, optional, tag = 2)]
    auth: Option<SavedAuth>,
    #[prost(message, optional, tag = 3)]
    v2: Option<v2::Saved>,
}

#[derive(Clone, PartialEq, Message)]
struct AllLeases {
    #[prost(message, repeated, tag = 1)]
    grants: Vec<Grant>,
}

/// Enough of a machine's tables to tell later which have changed.
#[derive(Clone)]
pub struct TablesMark {
    leases: u64,
    auth: Arc<Auth>,
    v2: Arc<v2::Store>,
}

impl Tables {
    pub fn of_auth(auth: &Auth) -> Self {
        Self { auth: Some(auth.to_copy()), ..Self::default() }
    }

    pub fn with_v2_of(self, state: &State) -> Self {
        Self { v2: Some(state.v2.save()), ..self }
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
    fn detached(&self) -> Result<Self, Refusal> {
        Self::decode(&self.encode_to_vec()[..]).map_err(|_| Refusal::BadCopy)
    }
}

impl CopiedChange {
    pub fn revision(&self) -> Revision {
        Revision(self.key_value.mod_revision)
    }

    fn is_valid(&self) -> bool {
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

    fn is_valid(&self) -> bool {
        self.changes.iter().all(CopiedChange::is_valid)
            && self.changes.is_sorted_by_key(CopiedChange::revision)
            && self.compacted.is_none_or(|revision| (-1..HIGHEST_COUNT).contains(&revision))
    }
}

impl Machine {
    /// The tables that have changed since `mark`, or all of them, and the mark for the next time.
    ///
    /// With a mark and `only_auth`, the others wait for a later call. The last result says whether any does.
    pub fn tables_since(&self, mark: Option<&TablesMark>, only_auth: bool) -> (Tables, TablesMark, bool) {
        let now = TablesMark { leases: self.leases.digest(), auth: self.auth.clone(), v2: self.v2.clone() };
        let has_new_leases = mark.is_none_or(|old| old.leases != now.leases);
        let has_new_v2 = mark.is_none_or(|old| !now.v2.is_unchanged_from(&old.v2));
        let auth = mark.is_none_or(|old| !Arc::ptr_eq(&old.auth, &now.auth)).then(|| self.auth.to_copy());
        if let Some(old) = mark.filter(|_| only_auth) {
            let mark = TablesMark { auth: now.auth, ..old.clone() };
            return (Tables { auth, ..Tables::default() }, mark, has_new_leases || has_new_v2);
        }
        let leases = has_new_leases.then(|| AllLeases { grants: self.leases.grants() });
        (Tables { leases, auth, v2: has_new_v2.then(|| self.v2.save()) }, now, false)
    }

    /// Takes whole revisions that go on from this machine's own. Those that it has are passed over.
    pub fn copy(&mut self, mut effects: Effects) -> Result<Result<(), Refusal>, Fault> {
        let mut last = self.store.view().revision();
        effects.changes.retain(|change| change.revision() > last);
        let follows = effects.changes.iter().all(|change| {
            let before = std::mem::replace(&mut last, change.revision());
            last <= before.next() && !change.key_value.key.is_empty()
        });
        if !follows || !effects.is_valid() {
            return Ok(Err(Refusal::BadCopy));
        }
        effects.leases.into_iter().for_each(|grant| self.leases.copy(grant));
        for change in effects.changes {
            if change.revision() > self.store.view().revision() {
                self.store.close_revision();
            }
            self.prepare_for(&change);
            self.store.copy(change.key_value)?;
        }
        self.store.close_revision();
        // One that is old news, or ahead of the changes, is no mistake.
        effects.compacted.map(|revision| self.compact(Revision(revision)));
        Ok(self.copy_tables(&effects.ended_leases, &effects.tables))
    }

    /// Takes the next part of a snapshot into a machine that has had nothing else. Its compaction comes last.
    pub fn import(&mut self, effects: Effects) -> Result<Result<(), Refusal>, Fault> {
        let revision = self.store.view().revision();
        if !effects.is_valid() || effects.changes.first().is_some_and(|first| first.revision() < revision) {
            return Ok(Err(Refusal::BadCopy));
        }
        effects.leases.into_iter().for_each(|grant| self.leases.copy(grant));
        for change in effects.changes {
            if change.key_value.key.is_empty() {
                self.store.import_bump(change.revision());
            } else {
                self.prepare_for(&change);
                self.store.import(change.key_value, change.sub_revision)?;
            }
        }
        if let Some(revision) =
            effects.compacted.map(Revision).filter(|new| *new > self.store.view().compacted())
        {
            self.store.import_compaction(revision);
            // At once, since a watcher would take the gaps before it for history.
            self.store.release(revision);
        }
        Ok(self.copy_tables(&effects.ended_leases, &effects.tables))
    }

    /// Moves on to `revision`, and closes all history before it, so that every client's cache starts afresh.
    pub fn jump_to(&mut self, revision: Revision) {
        let revision = revision.min(Revision(HIGHEST_COUNT));
        if revision > self.store.view().revision() {
            self.store.import_bump(revision);
            self.store.compact(revision);
            self.store.release(revision);
            self.has_new_history = true;
        }
    }

    /// Gives a lease to each key that names one which is not there, so that the key does end.
    pub fn adopt_orphans(&mut self) {
        let mut named = BTreeSet::new();
        self.store.view().for_each_leased(|_, version| named.extend(version.lease));
        named.into_iter().for_each(|id| self.leases.copy(Grant { id: LeaseId::to_wire(id), ttl_seconds: 0 }));
    }

    fn prepare_for(&mut self, CopiedChange { key_value, origin, .. }: &CopiedChange) {
        let view = self.store.view();
        let old_lease = view.get(&key_value.key, view.revision()).and_then(|old| old.lease);
        self.leases.move_key(&key_value.key, old_lease, LeaseId::from_wire(key_value.lease));
        self.store.set_note(origin.as_ref().map(Origin::encode_to_vec).unwrap_or_default());
    }

    fn copy_tables(&mut self, ended_leases: &[i64], tables: &Tables) -> Result<(), Refusal> {
        let Tables { leases, auth, v2 } = tables.detached()?;
        ended_leases.iter().filter_map(|id| LeaseId::from_wire(*id)).for_each(|id| self.leases.copy_end(id));
        if let Some(AllLeases { grants }) = leases {
            Vec::from_iter(self.leases.ids()).into_iter().for_each(|id| self.leases.copy_end(id));
            grants.into_iter().for_each(|grant| self.leases.copy(grant));
        }
        if let Some(auth) = auth {
            self.auth = Arc::new(self.auth.copy(auth));
        }
        if let Some(v2) = v2 {
            self.v2 = Arc::new(v2::Store::restore(v2));
        }
        Ok(())
    }
}
