//! What etcd's database file means, and making a machine of it.

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use prost::Message;
use quorate_machine::{HIGHEST_COUNT, Machine};
use quorate_proto::mvccpb::KeyValue;
use quorate_store::{Revision, RowKey, Store};

use crate::{
    bbolt::{Reader, Source},
    error::{Problem, damage},
    tables::{Tables, read_bucket, read_number},
};

pub(crate) const SCHEDULED_COMPACTION: &[u8] = b"scheduledCompactRev";
pub(crate) const FINISHED_COMPACTION: &[u8] = b"finishedCompactRev";
pub(crate) const APPLIED_INDEX: &[u8] = b"consistent_index";
pub(crate) const TERM: &[u8] = b"term";
/// Our own copy of the term, since a restore resets etcd's.
pub(crate) const LASTING_TERM: &[u8] = b"quorateTerm";
/// Our own: the cluster id that clients were shown, the epoch, and the v2 store as encoded `Tables`.
pub(crate) const CLUSTER_ID: &[u8] = b"quorateCluster";
pub(crate) const EPOCH: &[u8] = b"quorateEpoch";
pub(crate) const V2: &[u8] = b"quorateV2";
pub(crate) const BUCKETS: [&str; 10] = [
    "alarm",
    "auth",
    "authRoles",
    "authUsers",
    "cluster",
    "key",
    "lease",
    "members",
    "members_removed",
    "meta",
];

pub(crate) struct Database<S> {
    pub(crate) file: Reader<S>,
    /// A compaction counts from when it was scheduled.
    pub(crate) compacted: Revision,
    pub(crate) term: u64,
    /// The entries of etcd's log through this index are in the file.
    pub(crate) applied: u64,
    pub(crate) tables: Tables,
}

pub(crate) enum Row {
    /// As the store holds it.
    Change(KeyValue),
    /// What `--bump-revision` adds.
    Bump,
}

impl<S: Source> Database<S> {
    /// Reads all but the history.
    pub(crate) fn open(source: S) -> Result<Self, Problem> {
        let file = Reader::open(source)?;
        check_bucket_names(&file)?;
        let meta = read_bucket(&file, "meta")?;
        let compaction = |key: &[u8]| match meta.get(key) {
            None => Ok(Revision(-1)),
            Some(value) => RowKey::decode(value)
                .map(|key| key.revision)
                .filter(|revision| (0..HIGHEST_COUNT).contains(&revision.0))
                .ok_or_else(|| damage("its compacted revision is not valid")),
        };
        let compacted = compaction(SCHEDULED_COMPACTION)?.max(compaction(FINISHED_COMPACTION)?);
        let term = read_number(&meta, TERM)?.max(read_number(&meta, LASTING_TERM)?);
        if term >= HIGHEST_COUNT as u64 {
            return Err(damage("its term is not valid"));
        }
        let applied = read_number(&meta, APPLIED_INDEX)?;
        Ok(Self { tables: Tables::read(&file)?, file, compacted, term, applied })
    }

    /// Checks the history. The digest covers all that [`Database::import`] takes in, and is never 0.
    pub(crate) fn digest(&self) -> Result<u64, Problem> {
        let mut digest = Context::new(&SHA256);
        let mut add = |key: &[u8], value: &[u8]| {
            for part in [key, value] {
                digest.update(&(part.len() as u64).to_le_bytes());
                digest.update(part);
            }
        };
        add(FINISHED_COMPACTION, &self.compacted.0.to_le_bytes());
        for (name, bucket) in self.tables.to_buckets() {
            add(name.as_bytes(), &[]);
            bucket.iter().for_each(|(key, value)| add(key, value));
        }
        self.for_each_row(|key, value, _| {
            add(&key.encode(), value);
            Ok(())
        })?;
        Ok(digest.finish().as_ref()[..8].iter().fold(0, |id, byte| id << 8 | u64::from(*byte)).max(1))
    }

    /// `store` must be new.
    pub(crate) fn import(&self, mut store: Store) -> Result<Machine, Problem> {
        self.for_each_row(|key, _, row| {
            match row {
                Row::Change(key_value) => store.import(key_value, key.sub_revision)?,
                Row::Bump => store.import_bump(key.revision),
            }
            Ok(())
        })?;
        store.import_compaction(self.compacted);
        let (mut machine, _) = Machine::restore((store, Bytes::new()))?;
        self.tables.clone().install(&mut machine)?;
        Ok(machine)
    }

    pub(crate) fn for_each_row(
        &self,
        mut visit: impl FnMut(RowKey, &[u8], Row) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        // Revisions start at 1, and a bump has its own to itself.
        let mut previous = (Revision(0), u32::MAX);
        let exists = self.file.for_each("key", |key, value| {
            let key = RowKey::decode(&key)
                .filter(|key| (key.revision, key.sub_revision) > previous)
                .filter(|key| key.revision.0 < HIGHEST_COUNT && key.sub_revision < u32::MAX)
                .ok_or_else(|| damage(format!("the revision after {} is not valid", previous.0.0)))?;
            let row = Row::decode(key, value.clone())
                .ok_or_else(|| damage(format!("a change at revision {} is not valid", key.revision.0)))?;
            previous = (key.revision, if matches!(row, Row::Bump) { u32::MAX } else { key.sub_revision });
            visit(key, &value, row)
        })?;
        if exists { Ok(()) } else { Err(damage("it has no bucket of keys")) }
    }
}

/// Buckets may be missing, and a newer etcd may add some. Both at once is a damaged name, which would
/// otherwise drop all leases or turn auth off.
fn check_bucket_names(file: &Reader<impl Source>) -> Result<(), Problem> {
    let (mut known, mut unknown) = (0, None);
    file.for_each_bucket(|name, _| {
        match BUCKETS.iter().any(|bucket| name == *bucket) {
            true => known += 1,
            false => unknown = Some(name),
        }
        Ok(())
    })?;
    match unknown.filter(|_| known < BUCKETS.len()) {
        Some(name) => Err(damage(format!("it has a bucket named {:?}", String::from_utf8_lossy(&name)))),
        None => Ok(()),
    }
}

impl Row {
    fn decode(key: RowKey, value: Bytes) -> Option<Self> {
        if value.is_empty() {
            return (key == RowKey::of(key.revision)).then_some(Self::Bump);
        }
        let (bytes, revision) = (value.len(), key.revision.0);
        // A field with a damaged number would be skipped as unknown, and so be missing from the length.
        let found = KeyValue::decode(value).ok().filter(|found| found.encoded_len() == bytes)?;
        if found.key.is_empty() {
            return None;
        }
        if key.is_deletion {
            return Some(Self::Change(KeyValue {
                key: found.key,
                mod_revision: revision,
                ..KeyValue::default()
            }));
        }
        let is_valid = found.mod_revision == revision
            && (1..=revision).contains(&found.create_revision)
            && (1..HIGHEST_COUNT).contains(&found.version);
        is_valid.then_some(Self::Change(found))
    }
}
