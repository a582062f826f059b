use std::{io, path::PathBuf};

use quorate_disk::Fault;

/// Why etcd's files cannot be taken in: one sentence for the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("{path:?} is damaged ({problem}); run `etcdutl snapshot restore` again, into an empty folder")]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "the folder {0:?} holds etcd's data but not etcd's log; pass the --wal-dir that it was restored with, \
         or run `etcdutl snapshot restore` again, into an empty folder"
    )]
    NoLog(PathBuf),
    #[error(
        "the folder {0:?} holds etcd's data, and etcd has run on it; quorate starts only on a freshly restored \
         one, so run `etcdctl snapshot save` on etcd and `etcdutl snapshot restore` into an empty folder"
    )]
    EtcdHasRun(PathBuf),
    #[error(
        "the folder {0:?} holds both quorate's data and, in \"member\", other data of etcd's; to keep \
         quorate's, move \"member\" aside, and to start from a restore, put it in an empty folder"
    )]
    TwoHistories(PathBuf),
    #[error(transparent)]
    Own(#[from] Fault),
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
