//! A snapshot of etcd or of quorate, read as effects for a machine to import.

use std::{
    fs::File,
    io::{Read, Seek},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use prost::Message;
use quorate_machine::{Ancestor, CopiedChange, Effects, Grant, Tables};
use quorate_proto::mvccpb::KeyValue;
use quorate_store::Revision;

use crate::{
    Error,
    database::{CLUSTER_ID, Database, EPOCH, Row, V2},
    error::{Problem, damage},
    tables::{read_bucket, read_number},
    term::term_by_the_clock,
};

/// Each part of a seed is one entry of a standby's log.
const PART_BYTES: usize = 1 << 20;
const LEASES_IN_A_PART: usize = 50_000;
/// bbolt's pages are a multiple of this, so what is left over is the digest.
const SMALLEST_PAGE_BYTES: u64 = 512;

/// Its methods read the whole file, and are work for a thread that may block.
pub struct SnapshotFile {
    path: PathBuf,
    database: Database<File>,
    tables: Tables,
    pub revision: Revision,
    pub bytes: u64,
    /// The part of that which is values.
    pub value_bytes: u64,
    pub has_digest: bool,
    /// The cluster id and the epoch are 0 in a snapshot of etcd's.
    pub ancestor: Ancestor,
}

impl SnapshotFile {
    /// Checks the digest, if there is one, and every record. `path` is for messages.
    pub fn open(file: File, path: &Path) -> Result<Self, Error> {
        Self::read(path, file).map_err(|problem| in_snapshot(problem, path))
    }

    fn read(path: &Path, file: File) -> Result<Self, Problem> {
        let (bytes, has_digest) = (file.metadata()?.len(), check_digest(&file)?);
        let database = Database::open(file)?;
        let (mut revision, mut value_bytes) = (database.compacted.max(Revision(1)), 0);
        database.for_each_row(|key, _, row| {
            value_bytes += if let Row::Change(change) = row { change.value.len() as u64 } else { 0 };
            revision = revision.max(key.revision);
            Ok(())
        })?;
        let meta = read_bucket(&database.file, "meta")?;
        let v2 = Tables::decode(meta.get(V2).cloned().unwrap_or_default()).map_err(damage)?;
        let tables = v2.with(Tables::of_auth(&database.tables.auth.decode()?));
        let (cluster_id, epoch) = (read_number(&meta, CLUSTER_ID)?, read_number(&meta, EPOCH)?);
        let ancestor = Ancestor { cluster_id, epoch, term: database.term.max(term_by_the_clock()), birth: 0 };
        Ok(Self { path: path.into(), database, tables, revision, bytes, value_bytes, has_digest, ancestor })
    }

    /// The oldest revision that it holds whole.
    pub fn oldest(&self) -> Revision {
        self.database.compacted.max(Revision(1))
    }

    /// The users and roles, and a quorate's v2 store.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// Hands out the history up to `through` in parts, then all else but the alarms, which were another cluster's.
    pub fn for_each_part(
        &self,
        through: Revision,
        mut visit: impl FnMut(Effects) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (mut changes, mut bytes, mut is_wanted) = (Vec::new(), 0, true);
        let mut hand_out = |effects: Effects| {
            is_wanted = is_wanted && visit(effects).is_continue();
            is_wanted
        };
        let mut has_stopped = false;
        let walked = self.database.for_each_row(|key, value, row| {
            if key.revision > through {
                return Ok(());
            }
            let key_value = match row {
                Row::Change(key_value) => key_value,
                Row::Bump => KeyValue { mod_revision: key.revision.0, ..KeyValue::default() },
            };
            changes.push(CopiedChange { key_value, sub_revision: key.sub_revision, origin: None });
            bytes += value.len();
            if bytes >= PART_BYTES {
                bytes = 0;
                has_stopped =
                    !hand_out(Effects { changes: std::mem::take(&mut changes), ..Effects::default() });
            }
            if has_stopped { Err(damage("it is no longer wanted")) } else { Ok(()) }
        });
        if has_stopped {
            return Ok(());
        }
        walked.map_err(|problem| in_snapshot(problem, &self.path))?;
        for leases in self.database.tables.leases.chunks(LEASES_IN_A_PART) {
            let leases = leases.iter().map(|lease| Grant { id: lease.id, ttl_seconds: lease.ttl_seconds });
            hand_out(Effects { leases: leases.collect(), ..Effects::default() });
        }
        let (compacted, tables) = (Some(self.database.compacted.0), self.tables.clone());
        hand_out(Effects { changes, compacted, tables, ..Effects::default() });
        Ok(())
    }
}

/// Returns whether there is one. A copy of a member's database has none.
fn check_digest(mut file: &File) -> Result<bool, Problem> {
    let size = file.metadata()?.len();
    if size % SMALLEST_PAGE_BYTES != SHA256_OUTPUT_LEN as u64 {
        return Ok(false);
    }
    file.rewind()?;
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; PART_BYTES]);
    let mut left = size - SHA256_OUTPUT_LEN as u64;
    while left > 0 {
        let piece = &mut buffer[..left.min(PART_BYTES as u64) as usize];
        file.read_exact(piece)?;
        digest.update(piece);
        left -= piece.len() as u64;
    }
    let mut stored = [0; SHA256_OUTPUT_LEN];
    file.read_exact(&mut stored)?;
    if digest.finish().as_ref() == stored { Ok(true) } else { Err(damage("its SHA-256 does not match")) }
}

fn in_snapshot(problem: Problem, path: &Path) -> Error {
    match problem.in_file(path) {
        Error::Damaged { path, problem } => Error::DamagedSnapshot { path, problem },
        other => other,
    }
}
