//! Taking effects out of a machine, and applying them to another.

use std::{collections::BTreeSet, sync::Arc};

use prost::Message;
use quorate_disk::Fault;
use quorate_store::{LeaseId, Revision};

use crate::{
    Auth, CopiedChange, Effects, Grant, HIGHEST_COUNT, Machine, Origin, Refusal, State, Tables,
    effects::AllLeases, v2,
};

/// Enough of a machine's tables to tell later which have changed.
#[derive(Clone)]
pub struct TablesMark {
    leases: u64,
    auth: Arc<Auth>,
    v2: Arc<v2::Store>,
}

impl Tables {
    pub fn with_v2_of(self, state: &State) -> Self {
        Self { v2: Some(state.v2.save()), ..self }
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
