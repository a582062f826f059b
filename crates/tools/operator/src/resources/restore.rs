//! The spec of an `EtcdRestore`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::stores::Stores;
use crate::task::{Continuous, Point};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["etcdCluster"]))]
pub(crate) struct RestoreSpec {
    /// It is read from the resource itself, so that a malformed spec is reported by the pass over that cluster.
    etcd_cluster: Target,
    pub(crate) backup_storage_type: String,
    #[serde(flatten)]
    pub(crate) stores: Stores,
    pub(crate) continuous_backup: Option<Continuous>,
    #[serde(flatten)]
    pub(crate) point: Point,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Target {
    #[expect(dead_code, reason = "it is here for the schema")]
    name: String,
}
