//! A data folder in etcd's layout. Its files are only read here.

mod beginning;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod inherited;
mod journal;
mod log;
mod replay;
mod roster;
#[cfg(any(test, feature = "fuzzing"))]
mod samples;
#[cfg(test)]
mod tests;
mod v2;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use beginning::Beginning;
use log::LogFile;
use quorate_folder::{
    DataFolder, InitialState, Occupant, Places, etcd_files::has_etcd_files, etcd_files::is_etcd_log,
};
use quorate_machine::MemberId;
use quorate_protocol::{ClusterId, StateDigest, Term};
use quorate_store::Store;
use tracing::{info, warn};

use crate::{Error, database::Database, error::Problem, term::term_by_the_clock};

#[derive(Clone)]
struct EtcdFolder {
    data_dir: PathBuf,
    wal_dir: PathBuf,
    /// What etcd made of its log depends on these, which come from its flags.
    most_learners: u64,
    shortest_lease_seconds: i64,
}

/// What to start from, if the data folder holds etcd's data and none of ours. It reads and checks the whole
/// database, and writes nothing.
pub fn find_initial_state(
    places: &Places,
    shortest_lease_seconds: i64,
    most_learners: u64,
) -> Result<Option<InitialState>, Error> {
    let member = &places.member;
    if !has_etcd_files(member)? || Occupant::of(member)?.is_some() {
        return Ok(None);
    }
    let folder = EtcdFolder {
        data_dir: member.path().parent().unwrap_or(member.path()).into(),
        wal_dir: places.wal.path().into(),
        most_learners,
        shortest_lease_seconds,
    };
    info!(folder = ?folder.member(), "checking etcd's files");
    match folder.restored_state()? {
        Some(state) => Ok(Some(state)),
        None => folder.inherited_state().map(Some).map_err(Error::of_member),
    }
}

/// Refuses files of etcd's beside quorate's own data, unless they are those that it began on. Restore guides have
/// operators put etcd's files there, and carrying on would then look like a restore that had worked.
pub fn check_leftovers(folder: &DataFolder) -> Result<(), quorate_folder::Error> {
    let Some(occupant) = folder.occupant_beside_etcd()? else { return Ok(()) };
    let etcds = EtcdFolder {
        data_dir: folder.path().into(),
        wal_dir: folder.wal_path().map_or_else(|| folder.path().join("member/wal"), PathBuf::from),
        // Nothing is replayed.
        most_learners: 0,
        shortest_lease_seconds: 0,
    };
    match etcds.are_origin_of(&occupant) {
        Ok(true) => Ok(()),
        Ok(false) => Err(folder.two_histories()),
        Err(error) => {
            warn!(%error, "cannot read etcd's files beside this member's own data");
            Ok(())
        }
    }
}

impl EtcdFolder {
    fn member(&self) -> PathBuf {
        self.data_dir.join("member")
    }

    fn database(&self) -> PathBuf {
        self.member().join("snap/db")
    }

    /// `None` where etcd has run on the folder.
    fn restored_state(&self) -> Result<Option<InitialState>, Error> {
        let [log] = &self.log_files()?[..] else { return Ok(None) };
        let beginning =
            LogFile::open(log).and_then(Beginning::read).map_err(|problem| problem.in_file(log))?;
        let Some(Beginning { owner, members }) = beginning else { return Ok(None) };
        for file in list(&self.member().join("snap"), |name| name.ends_with(".snap"))? {
            log::read_snapshot_file(&file).map_err(|problem| problem.in_file(&file))?;
        }

        let path = self.database();
        let database = File::open(&path).map_err(Problem::from).and_then(Database::open);
        let database = database.map_err(|problem| problem.in_file(&path))?;
        Ok(Some(InitialState {
            cluster_id: ClusterId(owner.cluster_id),
            member: MemberId(owner.member_id),
            members,
            digest: StateDigest(database.digest().map_err(|problem| problem.in_file(&path))?),
            term: Term(database.term.max(term_by_the_clock())),
            import: Box::new(move |files| {
                let store = Store::create(files).map_err(Problem::from);
                store
                    .and_then(|store| database.import(store))
                    .map_err(|problem| problem.in_file(&path).to_string())
            }),
            etcd_log: None,
            is_sole: false,
        }))
    }

    /// In order, and at least one.
    fn log_files(&self) -> Result<Vec<PathBuf>, Error> {
        for dir in [&self.wal_dir, &self.member().join("wal")] {
            let files = list(dir, is_etcd_log)?;
            if !files.is_empty() {
                return Ok(files);
            }
        }
        Err(Error::NoLog(self.data_dir.clone()))
    }

    fn are_origin_of(&self, occupant: &Occupant) -> Result<bool, Error> {
        if let Some(taken) = occupant.etcd_log_end {
            return Ok(self.log_end()? == taken.into());
        }
        // Unlike the time of modification, this one does not survive a move or a copy.
        let changed = |path: &Path| fs::metadata(path).ok().map(|file| (file.ctime(), file.ctime_nsec()));
        let newest = changed(&self.member()).max(changed(&self.database()));
        if occupant.founded_on.is_some() && newest < changed(&occupant.file) {
            return Ok(true);
        }
        // Restoring the same snapshot again, or a damaged one, writes the file anew. Changing its owner does not.
        let written = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        Ok(written(&self.database()) <= written(&occupant.file)
            && self.restored_state()?.is_some_and(|state| occupant.grew_from(&state)))
    }
}

/// Sorted, and empty where there is no such folder.
fn list(dir: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>, Error> {
    let paths = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match paths {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|source| Error::Io { path: dir.into(), source })?,
    };
    paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(&wanted));
    paths.sort();
    Ok(paths)
}
