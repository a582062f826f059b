use std::{io, path::PathBuf};

use quorate_disk::Fault;

/// Why etcd's files cannot be taken in: one sentence for the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("{path:?} is damaged ({problem}); run `etcdutl snapshot restore` again, into an empty folder")]
    Damaged { path: PathBuf, problem: String },
    #[error("the snapshot {path:?} is damaged ({problem}); use another")]
    DamagedSnapshot { path: PathBuf, problem: String },
    #[error(
        "the folder {0:?} holds etcd's data but not etcd's log; pass the --wal-dir that it had, \
         or run `etcdutl snapshot restore` again, into an empty folder"
    )]
    NoLog(PathBuf),
    #[error(
        "{path:?} is damaged ({problem}); once a majority of the members have taken over, start this one on an \
         empty folder to get a copy from them; if they cannot, restore a snapshot"
    )]
    DamagedMember { path: PathBuf, problem: String },
    #[error("{0:?} is in use; stop etcd, and any etcdutl, before starting quorate on its folder")]
    InUse(PathBuf),
    #[error(
        "the folder {0:?} is that of a member which was removed; to rejoin, add it again with an empty one"
    )]
    Removed(PathBuf),
    #[error(
        "etcd has raised its CORRUPT alarm for the member in {0:?}; once the others have taken over, start it \
         on an empty folder to get a copy from them"
    )]
    Corrupt(PathBuf),
    #[error(
        "etcd's v2 store may hold {0}, which cannot be carried over; start etcd again and delete them with \
         `etcdctl rm --recursive`, `user remove` and `role remove`, or leave all v2 data behind by restoring a snapshot"
    )]
    V2Content(String),
    #[error(
        "entry {0} is only in etcd's log, and what it did depends on etcd's version; start etcd again on every \
         member, write any key, stop them with SIGTERM, and then start quorate"
    )]
    Uncertain(u64),
    #[error(transparent)]
    Own(#[from] Fault),
}

impl Error {
    /// Restoring again is no remedy where there was no restore.
    pub(crate) fn of_member(self) -> Self {
        match self {
            Self::Damaged { path, problem } => Self::DamagedMember { path, problem },
            other => other,
        }
    }
}

/// An error that does not know its file yet.
#[derive(Debug)]
pub(crate) enum Problem {
    Io(io::Error),
    Damage(String),
    Own(Fault),
}

pub(crate) fn damage(problem: impl ToString) -> Problem {
    Problem::Damage(problem.to_string())
}

impl Problem {
    pub(crate) fn in_file(self, path: impl Into<PathBuf>) -> Error {
        match self {
            Self::Io(source) => Error::Io { path: path.into(), source },
            Self::Damage(problem) => Error::Damaged { path: path.into(), problem },
            Self::Own(fault) => Error::Own(fault),
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => damage("it is cut off"),
            io::ErrorKind::NotFound => damage("it is missing"),
            _ => Self::Io(error),
        }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::Own(fault)
    }
}
