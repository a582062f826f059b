//! What a member is told at its start.

mod discovery;
mod initial_cluster;
mod member;

pub use discovery::{Discovery, FoundingRecord, Lookup, Route};
pub use initial_cluster::InitialCluster;
pub(crate) use initial_cluster::to_strings;
pub use member::{AutoCompaction, BackupCheck, Settings};
