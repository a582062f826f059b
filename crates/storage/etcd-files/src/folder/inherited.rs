//! A folder that etcd has run on. Its state is the database, and then all of the log that the database lacks.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use quorate_folder::{EtcdLog, InitialState};
use quorate_machine::{Machine, MemberId};
use quorate_proto::etcdserverpb::{AlarmMember, AlarmType};
use quorate_protocol::{ClusterId, StateDigest, Term};
use quorate_store::Store;
use quorate_wal::Position;

use super::{
    EtcdFolder,
    journal::{Journal, Reading},
    log::{self, Entry, LogFile, SnapshotMark},
    replay::replay,
    roster::Roster,
    v2::{self, V2Store},
};
use crate::{
    Error,
    database::Database,
    error::{Problem, damage},
    tables::read_bucket,
    term::term_by_the_clock,
};

/// No real cluster's term comes near this, and it leaves room to count on.
const HIGHEST_TERM: u64 = u64::MAX / 4;

struct Opened {
    journal: Journal,
    database: Database<File>,
    path: PathBuf,
}

impl EtcdFolder {
    pub(super) fn inherited_state(&self) -> Result<InitialState, Error> {
        let Opened { journal, database, path } = self.open()?;
        database.digest().map_err(|problem| problem.in_file(&path))?;
        let (store, owner, log_end) =
            (self.v2_store(&journal, &database, &path)?, journal.owner, journal.end());
        if let Some(content) = store.content() {
            return Err(Error::V2Content(content));
        }
        let (roster, folder) = (store.roster, self.clone());
        if roster.removed.contains(&owner.member_id) {
            return Err(Error::Removed(self.data_dir.clone()));
        }
        if !roster.members.contains_key(&owner.member_id) || journal.term > HIGHEST_TERM {
            return Err(damage("its log ends before it names this member").in_file(self.member()));
        }
        let suspicion = AlarmMember { member_id: owner.member_id, alarm: AlarmType::Corrupt.into() };
        if database.tables.alarms.contains(&suspicion) && roster.members.len() > 1 {
            return Err(Error::Corrupt(self.data_dir.clone()));
        }
        Ok(InitialState {
            cluster_id: ClusterId(owner.cluster_id),
            member: MemberId(owner.member_id),
            members: roster.members.into_values().collect(),
            digest: StateDigest::TAKEOVER,
            // A member that is away may have shown its clients a higher term than this one's.
            term: Term(journal.term.max(term_by_the_clock())),
            // It opens the files again, so that a running member holds none of them and they can be removed.
            import: Box::new(move |files| {
                let store = Store::create(files).map_err(|fault| fault.to_string())?;
                folder.import(log_end, store).map_err(|error| error.of_member().to_string())
            }),
            etcd_log: Some(EtcdLog { end: log_end.into(), removed: roster.removed.into_iter().collect() }),
            is_sole: false,
        })
    }

    pub(super) fn log_end(&self) -> Result<Position, Error> {
        Ok(self.journal(|_| false)?.end())
    }

    fn import(&self, log_end: Position, store: Store) -> Result<Machine, Error> {
        let Opened { journal, database, path } = self.open()?;
        if journal.end() != log_end {
            return Err(Error::InUse(path));
        }
        let mut machine = database.import(store).map_err(|problem| problem.in_file(path))?;
        for entry in
            journal.entries.iter().filter(|entry| entry.index > database.applied && !v2::concerns(entry))
        {
            replay(&mut machine, entry, self.shortest_lease_seconds)?;
        }
        Ok(machine)
    }

    fn open(&self) -> Result<Opened, Error> {
        let mut path = self.database();
        let mut database = open_database(&path)?;
        let journal = self.journal(|entry| entry.index > database.applied || v2::concerns(entry))?;
        // etcd stopped between receiving a leader's database and putting it in place.
        let received = self.member().join(format!("snap/{:016x}.snap.db", journal.snapshot.index));
        if database.applied < journal.snapshot.index && received.exists() {
            (database, path) = (open_database(&received)?, received);
        }
        if database.applied < journal.snapshot.index {
            return Err(damage("it is older than the start of etcd's log").in_file(path));
        }
        Ok(Opened { journal, database, path })
    }

    fn journal(&self, is_needed: impl Fn(&Entry) -> bool) -> Result<Journal, Error> {
        let (files, mut reading) = (self.log_files()?, Reading::default());
        for (place, path) in files.iter().enumerate() {
            let added = LogFile::open(path)
                .and_then(|file| reading.add_file(file, place + 1 == files.len(), &is_needed));
            added.map_err(|problem| problem.in_file(path))?;
        }
        reading.finish().map_err(|problem| problem.in_file(files[0].parent().unwrap_or(&files[0])))
    }

    fn v2_store(&self, journal: &Journal, database: &Database<File>, path: &Path) -> Result<V2Store, Error> {
        let (mut store, applied) = match self.saved_v2_store(journal.snapshot) {
            // etcd 3.7 never reads its Raft snapshots, so it runs on without them.
            Err(damaged @ Error::Damaged { .. }) => {
                let roster = trusted_roster(database).map_err(|problem| problem.in_file(path))?;
                (V2Store::of_roster(roster.ok_or(damaged)?), database.applied)
            }
            saved => (saved?, journal.snapshot.index),
        };
        for entry in journal.entries.iter().filter(|entry| entry.index > applied && v2::concerns(entry)) {
            let invalid =
                || damage(format!("entry {} of its log is not valid", entry.index)).in_file(self.member());
            store.apply(entry, self.most_learners).ok_or_else(invalid)?;
        }
        Ok(store)
    }

    fn saved_v2_store(&self, snapshot: SnapshotMark) -> Result<V2Store, Error> {
        if snapshot.index == 0 {
            return Ok(V2Store::default());
        }
        let path = self.member().join(format!("snap/{:016x}-{:016x}.snap", snapshot.term, snapshot.index));
        let parse = |json: Vec<u8>| V2Store::of_snapshot(&json).ok_or_else(invalid_members);
        log::read_snapshot_file(&path).and_then(parse).map_err(|problem| problem.in_file(path))
    }
}

/// The database's members, if the cluster has reached 3.6. From then on etcd goes by them, and has no v2 data.
fn trusted_roster(database: &Database<File>) -> Result<Option<Roster>, Problem> {
    let minor = |version: &Bytes| str::from_utf8(version).ok()?.split('.').nth(1)?.parse::<u32>().ok();
    if read_bucket(&database.file, "cluster")?.get(&b"clusterVersion"[..]).and_then(minor) < Some(6) {
        return Ok(None);
    }
    let (members, removed) =
        (read_bucket(&database.file, "members")?, read_bucket(&database.file, "members_removed")?);
    Roster::of_buckets(&members, &removed).map(Some).ok_or_else(invalid_members)
}

fn invalid_members() -> Problem {
    damage("its members are not valid")
}

/// Under bbolt's own lock, which keeps etcd out while the file is read.
fn open_database(path: &Path) -> Result<Database<File>, Error> {
    let file = File::open(path).map_err(|error| Problem::from(error).in_file(path))?;
    match file.try_lock_shared() {
        Ok(()) => Database::open(file).map_err(|problem| problem.in_file(path)),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.into())),
        Err(TryLockError::Error(source)) => Err(Error::Io { path: path.into(), source }),
    }
}
