//! Reading the state of a member that is not running.

use std::{fs, path::Path};

use quorate_disk::{Dir, Fault, Syncs};
use quorate_folder::{
    DataFolder, Identity, Notice, Restoration,
    etcd_files::has_etcd_files,
    layout::{IDENTITY, NOTICE, STORE, WAL},
};
use quorate_machine::{Level, Machine};
use quorate_protocol::Entry;
use quorate_replica::{AppliedState, Halt, Replica, Space, Tuning};
use quorate_store::{Folder, Store, Verify};
use quorate_wal::{CommitHint, Position, Reader, Wal};

use crate::error::Error;

const BATCH_BYTES: usize = 4 << 20;

/// What a stopped member would hold if all of its log were committed.
pub struct StoppedState<T> {
    pub seen: T,
    /// Of all members, the one whose log ends highest has every acknowledged write.
    pub log_end: Position,
    /// The cluster id and the term, as clients were shown them.
    pub public_ids: (u64, u64),
    pub voters: usize,
}

/// Lets `look` see the state. The end of the log counts even where it is not known to be committed, since the
/// leader may have acknowledged it.
///
/// Opening and replaying write to the files, so it works on a copy in `scratch`. The folder may be read-only.
pub async fn read_stopped<T: Send + 'static>(
    folder: &DataFolder,
    scratch: &Path,
    look: impl FnOnce(&Machine) -> T + Send + 'static,
) -> Result<StoppedState<T>, Error> {
    let identity = identity_with_data(folder)?;
    let scratch = Dir::real(scratch, Syncs::Off)?;
    let (store, wal) = (scratch.child(STORE)?, scratch.child(WAL)?);
    if let Some(holder) = folder.holder_of(STORE)? {
        copy_files(&holder.child(STORE)?, &store, |_| true)?;
    }
    match (&identity, folder.find_wal()?) {
        (None, _) => drop(Wal::create(&wal, 0)?),
        (Some(_), Some(found)) if found.list()?.iter().any(|name| Wal::owns(name)) => {
            copy_files(&found, &wal, Wal::owns)?;
        }
        (Some(_), _) => {
            let problem =
                format!("the log of {:?} is missing; pass the --wal-dir that it had", folder.path());
            return Err(Error::new(problem));
        }
    }
    replay(&identity.unwrap_or_default(), store, &wal, look).await.map_err(|error| {
        Error::new(format!("in a copy of {:?}, {error}; use another member, or a backup", folder.path()))
    })
}

/// `None` for a restore that no member has started on.
fn identity_with_data(folder: &DataFolder) -> Result<Option<Identity>, Error> {
    let refuse = |problem: &str| Err(Error::new(format!("the folder {:?} {problem}", folder.path())));
    if let Some(notice) = folder.holder_of(NOTICE)?.map(|dir| Notice::load(&dir)).transpose()?.flatten() {
        return refuse(&format!("awaits repair ({}); use another member, or a backup", notice.problem));
    }
    match folder.holder_of(IDENTITY)?.map(|dir| Identity::read(&dir)).transpose()?.flatten() {
        Some(identity) if identity.has_served || identity.is_founder() => Ok(Some(identity)),
        Some(_) => refuse("is that of a member which has never caught up; use another member"),
        None if Restoration::is_finished(folder)? => Ok(None),
        None if folder.member()?.map_or(Ok(false), |member| has_etcd_files(&member))? => {
            refuse("holds etcd's data, not quorate's; start etcd or quorate on it, and leave out --data-dir")
        }
        None => refuse("holds no member; correct --data-dir"),
    }
}

fn copy_files(from: &Dir, to: &Dir, is_wanted: impl Fn(&str) -> bool) -> Result<(), Fault> {
    for name in from.list()?.iter().filter(|name| is_wanted(name)) {
        let path = from.path().join(name);
        // Not `fs::copy`, which would pass on the permissions of a read-only original.
        let copy =
            || std::io::copy(&mut fs::File::open(&path)?, &mut fs::File::create(to.path().join(name))?);
        copy().map_err(|source| Fault::Io { action: "copy", path: path.clone(), source })?;
    }
    Ok(())
}

async fn replay<T: Send + 'static>(
    identity: &Identity,
    store: Dir,
    wal: &Dir,
    look: impl FnOnce(&Machine) -> T + Send + 'static,
) -> Result<StoppedState<T>, Error> {
    let restored = AppliedState::new(Store::open(&Folder::new(store)?, Verify::Everything)?)?;
    let log = Wal::open(wal, identity.disk_id.0)?.reader();
    let (hint, committed) = CommitHint::open(wal, identity.disk_id.0)?;
    let checkpointed = restored.coverage().applied.map(Position::from);
    let log_end = end_of(&log, checkpointed);
    if committed.map(|it| it.index) > log_end.map(|it| it.index) {
        return Err(Fault::damaged(wal.path(), "the end of the log is missing").into());
    }

    let halt = Halt::default();
    let tuning =
        Tuning { snapshot_count: None, highest_level: Level::HIGHEST, slow_apply: std::time::Duration::MAX };
    let replica = Replica::start(restored, hint, tuning, &halt, Space::default())?;
    let (mut next, end) = (index_after(checkpointed), index_after(log_end));
    while next < end {
        let stored = log.read(next..end, BATCH_BYTES)?;
        if stored.first().is_none_or(|first| first.position.index != next) {
            return Err(Fault::damaged(wal.path(), "the start of the log is missing").into());
        }
        next += stored.len() as u64;
        let entries = stored.into_iter().map(Entry::from_stored).collect::<Option<_>>();
        if replica.apply(entries.ok_or(Fault::Unknown("an entry"))?).await.is_none() {
            break;
        }
    }
    let Some((seen, state)) = replica.inspect(|machine| (look(machine), machine.state())).await else {
        return Err(halt.reported().await.into());
    };
    let term = log.vote().map_or(0, |vote| vote.term);
    Ok(StoppedState {
        seen,
        log_end: log_end.unwrap_or(Position { term: 0, index: 0 }),
        public_ids: state.lineage.public_ids(identity.cluster_id.0, term),
        voters: state.members.voters().count(),
    })
}

/// A crash can fall between installing a snapshot and purging the log that it replaces, which then does not count.
fn end_of(log: &Reader, checkpointed: Option<Position>) -> Option<Position> {
    let is_replaced = |at: &Position| log.position(at.index).is_some_and(|logged| logged != *at);
    let last = log.last().filter(|last| index_after(Some(*last)) > index_after(checkpointed));
    checkpointed.filter(is_replaced).or(last).or(checkpointed)
}

fn index_after(position: Option<Position>) -> u64 {
    position.map_or(0, |position| position.index + 1)
}
