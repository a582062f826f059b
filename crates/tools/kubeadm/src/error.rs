use std::{fmt::Display, path::Path};

/// One sentence for the administrator, with the cause and where there is one the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error(reason.into()))
}

pub(crate) trait Context<T>: Sized {
    /// Makes the error "cannot ACTION: CAUSE".
    fn cannot(self, action: &str) -> Result<T>;

    fn cannot_at(self, verb: &str, path: &Path) -> Result<T> {
        self.cannot(&format!("{verb} {path:?}"))
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {action}: {cause}")))
    }
}

impl From<quorate_backup::Error> for Error {
    fn from(error: quorate_backup::Error) -> Self {
        Self(error.to_string())
    }
}
