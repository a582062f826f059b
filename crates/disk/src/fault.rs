use std::{
    io,
    path::{Path, PathBuf},
};

/// This member's own trouble with its files. It must not carry on after one: a sync that is tried again
/// can report success for data that is gone.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot {action} {path:?}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(
        "{path:?} is damaged ({problem}); move the data folder aside and start again to rejoin the other \
         members, or restore it from a backup"
    )]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{path:?} has format version {found} and this quorate reads up to {supported}; run the newer \
         quorate that wrote it"
    )]
    TooNew { path: PathBuf, found: u32, supported: u32 },
    #[error("the folder {path:?} is locked by another running member; stop it or choose another --data-dir")]
    Locked { path: PathBuf },
}

impl Fault {
    pub fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.into(), problem: problem.to_string() }
    }
}

pub(crate) fn attempt<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T, Fault> {
    result.map_err(|source| match source.kind() {
        io::ErrorKind::UnexpectedEof => Fault::damaged(path, "it is shorter than it should be"),
        _ => Fault::Io { action, path: path.into(), source },
    })
}
