pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Call(#[from] quorate_client::Error),
    #[error("revision {0} has been compacted")]
    Compacted(i64),
    #[error(transparent)]
    Backup(#[from] quorate_backup::Error),
    #[error("cannot use a temporary file: {0}; set TMPDIR to a folder with room for the keys")]
    Scratch(String),
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub(crate) fn scratch(cause: impl ToString) -> Self {
        Self::Scratch(cause.to_string())
    }
}
