//! The status of each resource. A field that is `None` is left out, and times are in the form of RFC 3339.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A status, with the generation of the spec that it is about.
#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Observed<T> {
    #[serde(flatten)]
    pub(crate) status: T,
    pub(crate) observed_generation: Option<i64>,
}

/// Of an `EtcdCluster` or a `Cluster`. One that has never had a valid spec lacks most fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterStatus {
    pub(crate) phase: Option<ClusterPhase>,
    /// All that is wrong, or empty.
    pub(crate) reason: String,
    pub(crate) control_paused: Option<bool>,
    pub(crate) size: usize,
    /// Such as `2/3`: the healthy members, of those that the spec asks for.
    pub(crate) ready: Option<String>,
    /// The headline of the members' own verdict, if one of them has answered.
    pub(crate) health: Option<String>,
    /// The problems of that verdict, the gravest first.
    pub(crate) problems: Option<Vec<Problem>>,
    pub(crate) service_name: Option<String>,
    pub(crate) client_port: Option<u16>,
    /// Of the members' pods, for `kubectl scale` and autoscalers.
    pub(crate) selector: Option<String>,
    pub(crate) members: Option<MemberNames>,
    pub(crate) leader: Option<String>,
    pub(crate) current_version: Option<String>,
    /// Empty unless an upgrade is under way.
    pub(crate) target_version: Option<String>,
    pub(crate) conditions: Option<Vec<ClusterCondition>>,
    pub(crate) backup_service_status: Option<SnapshotsStatus>,
}

/// In the words of `quorate doctor`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Problem {
    pub(crate) check: String,
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ClusterPhase {
    Creating,
    Running,
    Failed,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MemberNames {
    pub(crate) ready: Vec<String>,
    pub(crate) unready: Vec<String>,
}

/// An `EtcdCluster` has one of each type, in Kubernetes' usual form. A `Cluster` has a history of them, each with only
/// a type, a reason and a `transition_time`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterCondition {
    #[serde(rename = "type")]
    pub(crate) name: String,
    pub(crate) status: Option<String>,
    pub(crate) reason: String,
    pub(crate) message: Option<String>,
    pub(crate) last_transition_time: Option<String>,
    pub(crate) last_update_time: Option<String>,
    pub(crate) transition_time: Option<String>,
}

/// Of the snapshots that `spec.backup` schedules. Sizes are in megabytes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SnapshotsStatus {
    #[serde(flatten)]
    pub(crate) attempts: Attempts,
    pub(crate) recent_backup: Option<RecentBackup>,
    pub(crate) backups: Option<usize>,
    pub(crate) backup_size: Option<f64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RecentBackup {
    pub(crate) creation_time: Option<String>,
    pub(crate) size: f64,
    pub(crate) revision: i64,
    pub(crate) version: String,
    pub(crate) time_took_in_second: u64,
    pub(crate) path: String,
}

/// Of an `EtcdBackup`. The version, revision and path are those of its latest snapshot.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BackupStatus {
    #[serde(flatten)]
    pub(crate) attempts: Attempts,
    pub(crate) etcd_version: Option<String>,
    pub(crate) etcd_revision: Option<i64>,
    pub(crate) path: Option<String>,
}

/// How the last attempt at a snapshot went, from which a schedule tells when the next is due.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Attempts {
    pub(crate) succeeded: Option<bool>,
    #[serde(rename = "Reason")]
    pub(crate) reason: Option<String>,
    pub(crate) last_execution_date: Option<String>,
    pub(crate) last_success_date: Option<String>,
}

impl Attempts {
    pub(crate) fn fail(&mut self, reason: &str) {
        (self.succeeded, self.reason) = (Some(false), Some(reason.into()));
    }
}

/// Of an `EtcdRestore`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RestoreStatus {
    pub(crate) phase: Option<RestorePhase>,
    pub(crate) succeeded: bool,
    pub(crate) reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum RestorePhase {
    Pending,
    Restoring,
    Succeeded,
    Failed,
}
