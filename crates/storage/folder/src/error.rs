//! Why a folder cannot be used.

use quorate_disk::Fault;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The files are sound, but not what the flags or the command call for. The text names the remedy.
    #[error("{0}")]
    Unfit(String),
}
