//! A data folder in etcd's layout. Its files are only ever read.

mod beginning;
mod estate;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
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
use quorate_cluster::{Occupant, Seed, Settings};
use quorate_disk::Fault;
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
pub fn find_seed(settings: &Settings, most_learners: u64) -> Result<Option<Seed>, Error> {
    let folder = EtcdFolder {
        data_dir: settings.data_dir.path().into(),
        wal_dir: settings.wal_dir.path().into(),
        most_learners,
        shortest_lease_seconds: settings.shortest_lease_seconds(),
    };
    if !folder.member().exists() {
        return Ok(None);
    }
    match Occupant::of(settings) {
        Ok(Some(occupant)) => folder.check_leftovers(&occupant).map(|()| None),
        // The member deals with that itself, and must not fall back on these older files.
        Err(Fault::Damaged { .. }) => Ok(None),
        Err(fault) => Err(fault.into()),
        Ok(None) => {
            info!(folder = ?folder.member(), "checking etcd's files");
            match folder.restored_seed()? {
                Some(seed) => Ok(Some(seed)),
                None => folder.inherited_seed().map(Some).map_err(Error::of_member),
            }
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
    fn restored_seed(&self) -> Result<Option<Seed>, Error> {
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
        Ok(Some(Seed {
            cluster_id: owner.cluster_id,
            member_id: owner.member_id,
            members,
            digest: database.digest().map_err(|problem| problem.in_file(&path))?,
            term: database.term.max(term_by_the_clock()),
            import: Box::new(move |files| {
                let store = Store::create(files).map_err(Problem::from);
                store
                    .and_then(|store| database.import(store))
                    .map_err(|problem| problem.in_file(&path).to_string())
            }),
            estate: None,
            is_sole: false,
        }))
    }

    /// In order, and at least one.
    fn log_files(&self) -> Result<Vec<PathBuf>, Error> {
        for dir in [&self.wal_dir, &self.member().join("wal")] {
            let files = list(dir, log::is_log_file)?;
            if !files.is_empty() {
                return Ok(files);
            }
        }
        Err(Error::NoLog(self.data_dir.clone()))
    }

    /// Restore guides have operators swap `member` for a new one. Carrying on with our own data would then
    /// look like a restore that had worked.
    fn check_leftovers(&self, occupant: &Occupant) -> Result<(), Error> {
        if let Some(taken) = occupant.etcd_log_end {
            return self.check_unchanged_since(taken);
        }
        // Unlike the time of modification, this one does not survive a move or a copy.
        let changed = |path: &Path| fs::metadata(path).ok().map(|file| (file.ctime(), file.ctime_nsec()));
        let newest = changed(&self.member()).max(changed(&self.database()));
        if occupant.restored_from != 0 && newest < changed(&occupant.file) {
            info!(folder = ?self.member(), "etcd's files were taken in earlier, and can be removed");
            return Ok(());
        }
        // Restoring the same snapshot again, or a damaged one, writes the file anew. Changing its owner does not.
        let written = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
        if written(&self.database()) > written(&occupant.file) {
            return Err(self.restored_seed().err().unwrap_or(Error::TwoHistories(self.data_dir.clone())));
        }
        match self.restored_seed() {
            Ok(Some(seed)) if occupant.grew_from(&seed) => {
                warn!(folder = ?self.member(), "ignoring etcd's files, which were taken in earlier; remove them");
            }
            Ok(_) => return Err(Error::TwoHistories(self.data_dir.clone())),
            Err(error) => warn!(%error, "ignoring etcd's files beside this member's own data"),
        }
        Ok(())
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
