//! A member's state as etcd's database file, followed by its SHA-256.

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Machine, Member, Refusal, State, Tables as CopiedTables};
use quorate_store::{Revision, RowKey, Rows};
use serde_json::{Value, json};

use crate::{
    bbolt::{Layout, Writer},
    database::{
        APPLIED_INDEX, CLUSTER_ID, EPOCH, FINISHED_COMPACTION, LASTING_TERM, SCHEDULED_COMPACTION, TERM, V2,
    },
    tables::{Bucket, Tables, number},
};

/// etcd's, which clients' buffers and message limits are made for.
const BLOB_BYTES: usize = 32 << 10;
/// About how much one call makes.
const BATCH_BYTES: usize = 8 * BLOB_BYTES;

/// One instant of a machine. Taking it is quick; all else is work for another thread.
#[derive(Clone)]
pub struct Snapshot {
    state: State,
    tables: Tables,
}

pub struct Blob {
    pub bytes: Bytes,
    /// What follows it, not counting the digest.
    pub remaining_bytes: u64,
}

/// The file, made as it is asked for.
pub struct Blobs {
    pages: Pages,
    layout: Layout,
    remaining_bytes: u64,
    /// Until it has been handed out.
    digest: Option<Context>,
}

/// All after the file's head.
struct Pages {
    writer: Writer,
    rows: Rows,
}

impl Pages {
    fn new(buckets: &[(&'static str, Bucket)], rows: Rows) -> Self {
        let mut writer = Writer::new();
        for (name, bucket) in buckets {
            bucket.iter().for_each(|(key, value)| writer.put(key, value));
            writer.close_bucket(name);
        }
        Self { writer, rows }
    }

    /// Writes a little more. The last time, it returns where all has gone.
    fn advance(&mut self) -> Result<Option<Layout>, Fault> {
        if self.rows.advance(|key, value| self.writer.put(key, value))? {
            return Ok(None);
        }
        self.writer.close_bucket("key");
        Ok(Some(self.writer.finish()))
    }
}

impl Snapshot {
    pub fn of(machine: &Machine) -> Self {
        Self { state: machine.state(), tables: Tables::of(machine) }
    }

    pub fn revision(&self) -> Revision {
        self.state.keys.revision()
    }

    /// Refuses that of a standby which has no copy of its source yet.
    pub fn check_is_whole(&self) -> Result<(), Refusal> {
        self.state.lineage.check_readable(true)
    }

    /// A checksum of the history and the tables, equal on members that have applied the same.
    pub fn checksum(&self) -> Result<u32, Fault> {
        let (mut rows, mut checksum) = (self.state.keys.rows(), 0);
        let mut add = |key: &[u8], value: &[u8]| {
            checksum = crc32c::crc32c_append(crc32c::crc32c_append(checksum, key), value)
        };
        while rows.advance(&mut add)? {}
        for (name, bucket) in self.tables.to_buckets() {
            add(name.as_bytes(), &[]);
            bucket.iter().for_each(|(key, value)| add(key, value));
        }
        Ok(checksum)
    }

    /// The ids are the cluster id and the term that clients are shown.
    pub fn into_blobs(self, public_ids: (u64, u64), applied_index: u64) -> Result<Blobs, Fault> {
        let members = &self.state.members.list;
        let mut buckets = Vec::from(self.tables.to_buckets());
        buckets.extend([
            ("meta", self.meta(public_ids, applied_index)),
            ("members", members.iter().map(member_entry).collect()),
            ("members_removed", Bucket::new()),
            ("cluster", [("clusterVersion".into(), "3.5.0".into())].into()),
        ]);
        let rows = self.state.keys.rows();
        let mut outline = Pages::new(&buckets, rows.outline());
        let layout = loop {
            outline.writer.out.clear();
            if let Some(layout) = outline.advance()? {
                break layout;
            }
        };
        let mut pages = Pages::new(&buckets, rows);
        pages.writer.out.splice(..0, layout.head());
        Ok(Blobs { pages, layout, remaining_bytes: layout.file_bytes(), digest: Some(Context::new(&SHA256)) })
    }

    fn meta(&self, (cluster_id, term): (u64, u64), applied_index: u64) -> Bucket {
        let ids = |learners: bool| {
            let members = self.state.members.list.iter();
            members.filter(|member| member.is_learner == learners).map(|member| member.id).collect::<Vec<_>>()
        };
        let mut meta = Bucket::from([
            (APPLIED_INDEX.into(), number(applied_index)),
            ("confState".into(), encode(json!({"voters": ids(false), "learners": ids(true)}))),
            (TERM.into(), number(term)),
            (LASTING_TERM.into(), number(term)),
            (CLUSTER_ID.into(), number(cluster_id)),
            (EPOCH.into(), number(self.state.lineage.epoch)),
        ]);
        if self.state.v2.has_content() {
            meta.insert(V2.into(), CopiedTables::default().with_v2_of(&self.state).encode_to_vec().into());
        }
        let compacted = self.state.keys.compacted();
        if compacted.0 >= 0 {
            let revision = Bytes::from(RowKey::of(compacted).encode());
            meta.extend(
                [SCHEDULED_COMPACTION, FINISHED_COMPACTION].map(|key| (key.into(), revision.clone())),
            );
        }
        meta
    }
}

fn member_entry(member: &Member) -> (Bytes, Bytes) {
    let Member { id, name, peer_urls, client_urls, is_learner, .. } = member;
    let record = json!({"id": id, "peerURLs": peer_urls, "isLearner": is_learner, "name": name, "clientURLs": client_urls});
    (format!("{id:x}").into(), encode(record))
}

fn encode(value: Value) -> Bytes {
    value.to_string().into()
}

impl Blobs {
    pub fn remaining_bytes(&self) -> u64 {
        self.remaining_bytes
    }

    /// The next few, and none after the digest, which has a blob of its own.
    pub fn next_batch(&mut self) -> Result<Vec<Blob>, Fault> {
        let Some(digest) = &mut self.digest else { return Ok(Vec::new()) };
        let mut finished = None;
        while finished.is_none() {
            finished = self.pages.advance()?;
            if self.pages.writer.out.len() >= BATCH_BYTES {
                break;
            }
        }
        let batch = Bytes::from(std::mem::take(&mut self.pages.writer.out));
        digest.update(&batch);
        let mut blobs = Vec::new();
        for blob in batch.chunks(BLOB_BYTES) {
            self.remaining_bytes -= blob.len() as u64;
            blobs.push(Blob { bytes: batch.slice_ref(blob), remaining_bytes: self.remaining_bytes });
        }
        if let Some(digest) = self.digest.take_if(|_| finished.is_some()) {
            assert_eq!(finished, Some(self.layout), "rows are as large as their outline");
            blobs.push(Blob { bytes: Bytes::copy_from_slice(digest.finish().as_ref()), remaining_bytes: 0 });
        }
        Ok(blobs)
    }
}
