use std::{
    io,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

/// This member's own trouble with its files. It must not carry on after any but [`Fault::Full`]: a sync that
/// is tried again can report success for data that is gone.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot {action} {path:?}: {source}{}", remedy(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// Only from creating and writing, which can safely be tried again.
    #[error("cannot write {path:?}: the disk is full; free some space on it")]
    Full { path: PathBuf },
    #[error("{path:?} is damaged ({problem})")]
    Damaged { path: PathBuf, problem: String },
    #[error(
        "{path:?} has format version {found} and this quorate reads up to {supported}; run the newer \
         quorate that wrote it"
    )]
    TooNew { path: PathBuf, found: u32, supported: u32 },
    /// A log entry of a kind that this release lacks. Skipping it would split this member from those that applied it.
    #[error("the log holds {0} that only a newer quorate can apply; run that release")]
    Unknown(&'static str),
    #[error("the folder {path:?} is locked by another running member; stop it or choose another --data-dir")]
    Locked { path: PathBuf },
}

fn remedy(error: &io::Error) -> String {
    let user = rustix::process::geteuid().as_raw();
    match error.kind() {
        io::ErrorKind::PermissionDenied => format!(
            "; quorate runs as user {user}, so give that user the folder with chown (in a pod, fsGroup does this for most \
             volumes, but never for a hostPath)"
        ),
        io::ErrorKind::ReadOnlyFilesystem => "; mount it for writing, or choose another folder".into(),
        _ => String::new(),
    }
}

impl Fault {
    pub fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged { path: path.into(), problem: problem.to_string() }
    }

    /// Whether a move failed because it would have left its file system, or moved a mount point.
    pub fn is_across_mounts(&self) -> bool {
        use io::ErrorKind::{CrossesDevices, ResourceBusy};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), CrossesDevices | ResourceBusy))
    }
}

/// Turns a full disk into `None`.
pub fn unless_full<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::Full { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// What a read reports for a sector that is lost, or that fails the file system's own checksum.
pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG))
}

pub(crate) fn attempt<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T, Fault> {
    use io::ErrorKind::{QuotaExceeded, StorageFull, UnexpectedEof};
    result.map_err(|source| match (action, source.kind()) {
        (_, UnexpectedEof) => Fault::damaged(path, "it is shorter than it should be"),
        ("read", _) if is_bad_sector(&source) => Fault::damaged(path, source),
        ("create" | "write", StorageFull | QuotaExceeded) => Fault::Full { path: path.into() },
        _ => Fault::Io { action, path: path.into(), source },
    })
}
