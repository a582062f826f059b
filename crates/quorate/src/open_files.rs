//! The process's limit on open files.

use quorate_api::EXTRA_CONNECTIONS;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

/// Strangers at the peer port can take 32, and a member of a small cluster needs about as many for itself.
const LEAST_RESERVE: usize = 128;

/// Go programs such as etcd do this too, so deployments count on it.
pub fn allow_many() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!(%error, "cannot raise the limit on open files");
    }
}

/// What `wanted` comes to once a quarter of the process's descriptors is kept for the log, the store and peers.
pub fn most_connections(wanted: usize) -> usize {
    let files = getrlimit(Resource::Nofile).current.and_then(|files| usize::try_from(files).ok());
    let for_clients = |files: usize| files.saturating_sub((files / 4).max(LEAST_RESERVE) + EXTRA_CONNECTIONS);
    files.map_or(wanted, |files| for_clients(files).clamp(1, wanted))
}
