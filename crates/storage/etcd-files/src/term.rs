//! The term for a cluster that starts from etcd's files.

use std::time::{Duration, SystemTime};

/// A restore erases the term from etcd's snapshots, yet clients such as Patroni shun a cluster whose term has
/// fallen. The hours since 1970 are more than a real cluster has had elections, and members mostly agree on
/// them; one that is ahead costs a single election.
pub(crate) fn term_by_the_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs() / 3600
}
