use quorate_consensus::Unserved;
use quorate_disk::Fault;

/// One sentence for the administrator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the backup's store has failed: {0}")]
    Store(String),
    #[error("the object {name} is damaged ({problem})")]
    Damaged { name: String, problem: String },
    #[error(transparent)]
    Snapshot(#[from] quorate_etcd_files::Error),
    #[error(transparent)]
    Disk(#[from] Fault),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub(crate) fn damaged(name: &str, problem: impl ToString) -> Self {
        Self::Damaged { name: name.into(), problem: problem.to_string() }
    }

    /// An error of the object store, on one line and with the innermost cause, which the library's own text leaves out.
    pub(crate) fn store(error: impl std::error::Error) -> Self {
        let mut text = error.to_string();
        let cause =
            std::iter::successors(error.source(), |cause| cause.source()).last().map(ToString::to_string);
        text.extend(cause.filter(|cause| !text.contains(cause)).map(|cause| format!(": {cause}")));
        Self::Store(text.replace(char::is_control, " "))
    }
}

impl From<Unserved> for Error {
    fn from(_: Unserved) -> Self {
        Self::Other("this member has lost its quorum".into())
    }
}

impl From<quorate_buckets::Error> for Error {
    fn from(error: quorate_buckets::Error) -> Self {
        Self::store(error)
    }
}
