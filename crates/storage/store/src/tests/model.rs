//! What a store should answer, worked out from a plain list of all changes. It forgets nothing and has no files.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;
use quorate_disk::Fault;
use quorate_proto::mvccpb::KeyValue;

use crate::{HistoryHash, KeyRange, LeaseId, Revision, RowKey, Rows, Store, Version, View, record, segment};

type Row = (Vec<u8>, Vec<u8>);

#[derive(Clone)]
struct Change {
    key_value: KeyValue,
    sub_revision: u32,
    note_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Model {
    changes: Vec<Change>,
    pub(super) revision: i64,
    pub(super) compacted: i64,
    pub(super) released: i64,
    bumped: Option<i64>,
    /// Of the compactions since the store was opened.
    hashes: Vec<HistoryHash>,
    keys: usize,
    /// Every seventh key is this much longer.
    padding: usize,
}

impl Change {
    fn revision(&self) -> i64 {
        self.key_value.mod_revision
    }

    fn is_deletion(&self) -> bool {
        self.key_value.version == 0
    }

    fn row(&self) -> Row {
        let (revision, is_deletion) = (Revision(self.revision()), self.is_deletion());
        let only_key = KeyValue { key: self.key_value.key.clone(), ..KeyValue::default() };
        let value = if is_deletion { &only_key } else { &self.key_value };
        (RowKey { revision, sub_revision: self.sub_revision, is_deletion }.encode(), value.encode_to_vec())
    }
}

/// Changing the store and the model alike.
impl Model {
    pub(super) fn new(keys: usize, padding: usize) -> Self {
        let (changes, hashes) = Default::default();
        Self { changes, revision: 1, compacted: -1, released: -1, bumped: None, hashes, keys, padding }
    }

    pub(super) fn key(&self, random: &mut Rng) -> Bytes {
        let number = random.usize(..self.keys);
        format!("k{number}{}", "-".repeat(if number % 7 == 1 { self.padding } else { 0 })).into()
    }

    /// What is left of this after a restart or a transfer.
    pub(super) fn reopened(&self) -> Self {
        Self { released: self.compacted, hashes: Vec::new(), ..self.clone() }
    }

    pub(super) fn write_revision(&mut self, store: &mut Store, random: &mut Rng) -> Result<(), Fault> {
        self.write_revision_watched(store, random, |_, _, _| {})
    }

    /// Calls `watch` after each change, while the revision is still open.
    pub(super) fn write_revision_watched(
        &mut self,
        store: &mut Store,
        random: &mut Rng,
        mut watch: impl FnMut(&Self, &View, &mut Rng),
    ) -> Result<(), Fault> {
        self.revision += 1;
        let (deleting, note_bytes, first) = (random.u8(..4) == 0, random.usize(..20), self.changes.len());
        store.set_note(vec![b'n'; note_bytes]);
        for sub_revision in 0..random.u32(1..if deleting { 20 } else { 3 }) {
            let key = self.key(random);
            let old = self.changes.iter().rfind(|old| old.key_value.key == key);
            let old = old.filter(|old| !old.is_deletion()).map(|old| &old.key_value);
            let mut new = KeyValue { key: key.clone(), mod_revision: self.revision, ..KeyValue::default() };
            if deleting && old.is_some() {
                store.delete(key)?;
            } else {
                new.create_revision = old.map_or(self.revision, |old| old.create_revision);
                new.version = old.map_or(1, |old| old.version + 1);
                // At times more than a whole segment.
                let longest = if random.u8(..100) == 0 { 10_000 } else { 120 };
                (new.value, new.lease) =
                    (vec![random.u8(..); random.usize(..longest)].into(), random.i64(-1..2));
                let current = store.view().get(&key, store.view().revision());
                store.put(key, new.value.clone(), LeaseId::from_wire(new.lease), current.as_ref())?;
            }
            self.changes.push(Change { key_value: new, sub_revision, note_bytes });
            watch(self, store.view(), random);
        }
        store.close_revision();
        let checksum = self.changes[first..].iter().fold(0, |checksum, change| {
            let mut stored = Vec::new();
            record::encode(&change.key_value, change.sub_revision, &vec![b'n'; note_bytes], &mut stored);
            crc32c::crc32c_append(checksum, &stored[..4])
        });
        assert_eq!(store.take_changes_checksum(), checksum);
        let touched = store.take_touched().into_iter().map(|one| (one.key, one.revision.0, one.deleted));
        let written = self.changes[first..].iter();
        assert!(touched.eq(written.map(|one| (
            one.key_value.key.clone(),
            one.revision(),
            one.is_deletion()
        ))));
        Ok(())
    }

    pub(super) fn compact(&mut self, store: &mut Store, revision: i64) {
        store.compact(Revision(revision));
        self.hashes.push(self.hash(revision, revision));
        self.compacted = revision;
    }

    pub(super) fn release(&mut self, store: &mut Store, revision: i64) {
        store.release(Revision(revision));
        self.released = revision.min(self.compacted).max(self.released);
    }

    /// Fills a new store as a restored snapshot would, and perhaps bumps its revision.
    pub(super) fn import_into(&mut self, store: &mut Store, random: &mut Rng) -> Result<(), Fault> {
        self.changes =
            self.remains().into_iter().map(|change| Change { note_bytes: 0, ..change.clone() }).collect();
        let mut bump = self.bumped;
        for change in &self.changes {
            if let Some(bump) = bump.take_if(|bump| *bump < change.revision()) {
                store.import_bump(Revision(bump));
            }
            store.import(change.key_value.clone(), change.sub_revision)?;
        }
        if random.bool() {
            self.revision += random.i64(1..300);
            (bump, self.bumped) = (Some(self.revision), Some(self.revision));
        }
        bump.into_iter().for_each(|bump| store.import_bump(Revision(bump)));
        store.import_compaction(Revision(self.compacted));
        store.release(Revision(self.compacted));
        store.take_changes_checksum();
        *self = self.reopened();
        Ok(())
    }
}

/// The answers.
impl Model {
    /// Each live key, with the place of its value among the changes.
    fn places_at(&self, revision: i64) -> BTreeMap<&Bytes, usize> {
        let past = self.changes.iter().enumerate().filter(|(_, change)| change.revision() <= revision);
        let mut places: BTreeMap<_, _> = past.map(|(at, change)| (&change.key_value.key, at)).collect();
        places.retain(|_, at| !self.changes[*at].is_deletion());
        places
    }

    pub(super) fn at(&self, revision: i64) -> BTreeMap<Bytes, KeyValue> {
        let places = self.places_at(revision).into_iter();
        places.map(|(key, at)| (key.clone(), self.changes[at].key_value.clone())).collect()
    }

    /// The values as of `revision`, and the changes that `also` accepts.
    fn values_and(&self, revision: i64, also: impl Fn(&Change) -> bool) -> Vec<&Change> {
        let values: BTreeSet<usize> = self.places_at(revision).into_values().collect();
        let kept = self.changes.iter().enumerate().filter(|(at, change)| values.contains(at) || also(change));
        kept.map(|(_, change)| change).collect()
    }

    /// What etcd would hold.
    fn remains(&self) -> Vec<&Change> {
        self.values_and(self.compacted, |change| {
            change.revision() > self.compacted
                || (change.revision() == self.compacted && change.is_deletion())
        })
    }

    fn rows(&self, changes: Vec<&Change>, through: i64) -> Vec<Row> {
        let bump = self
            .bumped
            .filter(|bump| *bump <= through)
            .map(|bump| (RowKey::of(Revision(bump)).encode(), vec![]));
        let changes = changes.into_iter().filter(|change| change.revision() <= through);
        let mut rows: Vec<Row> = changes.map(Change::row).chain(bump).collect();
        rows.sort();
        rows
    }

    /// Of the compacted changes, it covers those that were values at `kept`.
    fn hash(&self, through: i64, kept: i64) -> HistoryHash {
        let rows = self.rows(self.values_and(kept, |change| change.revision() > self.compacted), through);
        let parts = rows.iter().flat_map(|(key, value)| [key, value]);
        let hash = parts.fold(crc32c::crc32c(b"key"), |hash, part| crc32c::crc32c_append(hash, part));
        HistoryHash { hash, revision: Revision(through), compacted: Revision(self.compacted) }
    }
}

/// Holding a store to them.
impl Model {
    /// Asks each kind of question once, about a random range and revision.
    pub(super) fn check(&self, view: &View, random: &mut Rng) {
        let standing = [view.revision(), view.compacted(), view.released()];
        assert_eq!(standing, [self.revision, self.compacted, self.released].map(Revision));
        assert_eq!(view.live_keys(), self.places_at(self.revision).len() as u64);
        let range = match random.u8(..4) {
            0 => KeyRange::One(self.key(random)),
            1 => KeyRange::From(self.key(random)),
            2 => KeyRange::all(),
            _ => KeyRange::Between(self.key(random), self.key(random)),
        };
        let oldest = self.released.max(1);
        let any = random.i64(oldest..=self.revision);
        let revision = random.choice([oldest, any, any, self.revision]).unwrap();
        self.check_keys(view, &range, revision, random);
        self.check_changes(view, &range, revision + random.i64(0..=1), random);
        if random.bool() {
            self.check_rows(view);
        } else {
            self.check_hashes(view, random);
        }
    }

    fn check_keys(&self, view: &View, range: &KeyRange, revision: i64, random: &mut Rng) {
        let (all, revision) = (self.at(revision), Revision(revision));
        let read = |key: &[u8], Version { created, modified, version, lease, location }| {
            let found = view.key_value(location).unwrap();
            assert_eq!(
                (key, created.0, modified.0, version, LeaseId::to_wire(lease), location.bytes()),
                (
                    &found.key[..],
                    found.create_revision,
                    found.mod_revision,
                    found.version,
                    found.lease,
                    found.encoded_len()
                )
            );
            found
        };
        let key = self.key(random);
        assert_eq!(view.get(&key, revision).map(|version| read(&key, version)).as_ref(), all.get(&key));

        let expected: Vec<_> = all.into_values().filter(|found| range.contains(&found.key)).collect();
        let (mut locations, mut found) = (Vec::new(), Vec::new());
        view.for_each(range, revision, |_, version| locations.push(version.location));
        view.read(&locations, |encoded| found.push(KeyValue::decode(encoded).unwrap())).unwrap();
        assert_eq!(found, expected);
        assert_eq!(view.count(range, revision), expected.len() as u64);

        let (wanted, mut seen) = (random.usize(..=expected.len()), 0);
        let stopped_at = view.scan(range, revision, |key, version| {
            seen += 1;
            if seen > wanted { ControlFlow::Break(read(key, version)) } else { ControlFlow::Continue(()) }
        });
        assert_eq!(stopped_at.as_ref(), expected.get(wanted));
    }

    fn check_changes(&self, view: &View, range: &KeyRange, from: i64, random: &mut Rng) {
        let (mut next, mut events) = (Revision(from), Vec::new());
        while next <= view.revision() {
            let (budget, first, mut asked_to_stop) = (random.usize(..2000), events.len(), None);
            let visited = view.changes(range, next, budget, |change| {
                let key_value = KeyValue::decode(change.key_value).unwrap();
                assert_eq!(
                    (change.revision.0, change.is_deletion),
                    (key_value.mod_revision, key_value.version == 0)
                );
                assert!(asked_to_stop.is_none_or(|revision| revision == change.revision));
                events.push((key_value, change.previous().map(|location| view.key_value(location).unwrap())));
                if random.u8(..4) > 0 {
                    return Ok(ControlFlow::Continue(()));
                }
                asked_to_stop = Some(change.revision);
                Ok(ControlFlow::Break(()))
            });
            let batch = next.0..visited.unwrap().0;
            assert!(
                !batch.is_empty()
                    && events[first..].iter().all(|(event, _)| batch.contains(&event.mod_revision))
            );
            next = Revision(batch.end);
        }
        assert_eq!(next, view.revision().next());
        assert_eq!(view.has_changes(range, Revision(from)), !events.is_empty());
        assert!(view.is_recent(next));

        let with_previous = |Change { key_value: new, .. }: &Change| {
            let before = self
                .changes
                .iter()
                .rfind(|old| old.revision() < new.mod_revision && old.key_value.key == new.key);
            let is_shown = new.version != 1 && new.mod_revision > self.released;
            (
                new.clone(),
                before.filter(|old| is_shown && !old.is_deletion()).map(|old| old.key_value.clone()),
            )
        };
        let watched = self
            .changes
            .iter()
            .filter(|change| change.revision() >= from && range.contains(&change.key_value.key));
        assert_eq!(events, watched.map(with_previous).collect::<Vec<_>>());
    }

    fn check_rows(&self, view: &View) {
        let collect = |mut rows: Rows| {
            let mut all: Vec<Row> = Vec::new();
            while rows.advance(|key, value| all.push((key.into(), value.into()))).unwrap() {}
            all
        };
        let sizes =
            |rows: &[Row]| rows.iter().map(|(key, value)| (key.len(), value.len())).collect::<Vec<_>>();
        let expected = self.rows(self.remains(), self.revision);
        assert!(collect(view.rows()) == expected, "the rows differ");
        assert_eq!(sizes(&collect(view.rows().outline())), sizes(&expected));
        assert!(
            expected.iter().all(|(key, _)| RowKey::decode(key).map(RowKey::encode).as_ref() == Some(key))
        );
    }

    fn check_hashes(&self, view: &View, random: &mut Rng) {
        let any = random.i64((self.compacted - 2).max(1)..=self.revision + 1);
        let compaction = random.choice(&self.hashes).map(|hash| hash.revision.0);
        let revision = compaction.filter(|_| random.bool()).unwrap_or(any);
        let remembered = self.hashes.iter().rev().take(10).find(|hash| hash.revision.0 == revision).copied();
        assert_eq!(view.hash_of_compaction(Revision(revision)).unwrap(), remembered);
        let of_remains = (self.compacted..=self.revision).contains(&revision).then(|| {
            let keeps_all = self.places_at(revision).is_empty() && self.bumped.is_none();
            let expected = self.hash(revision, if keeps_all { self.compacted } else { revision });
            assert_eq!(view.hash_of_remains(Revision(revision)).unwrap(), expected);
            expected
        });
        assert_eq!(view.hash(Revision(revision)).unwrap(), remembered.or(of_remains));
    }

    /// Once a sweep is over, exactly what can still be read counts as in use.
    pub(super) fn check_size(&self, view: &View) {
        let needed = self.values_and(self.released, |change| change.revision() >= self.released);
        let bytes =
            |change: &&Change| record::HEADER_BYTES + change.key_value.encoded_len() + change.note_bytes;
        let headers = view.segments.len() * segment::HEADER_BYTES as usize;
        assert_eq!(view.size().in_use_bytes() as usize, headers + needed.iter().map(bytes).sum::<usize>());
    }
}
