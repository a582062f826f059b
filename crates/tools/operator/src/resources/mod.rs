//! The spec and status of each custom resource. The names of the fields are those of the earlier operators whose
//! manifests quorate takes.
//!
//! A field that is added here appears in `quorate operator manifests` by itself.

mod backup;
mod cluster;
mod restore;
mod status;
mod stores;

pub(crate) use backup::BackupSpec;
pub(crate) use cluster::{
    ClusterSpec, MOST_MEMBERS, MOST_VALIDITY_HOURS, Party, Recovery, RestoreFrom, Snapshots,
};
pub(crate) use restore::RestoreSpec;
pub(crate) use status::{
    Attempts, BackupStatus, ClusterCondition, ClusterPhase, ClusterStatus, MemberNames, Observed, Problem,
    RecentBackup, RestorePhase, RestoreStatus, SnapshotsStatus,
};
