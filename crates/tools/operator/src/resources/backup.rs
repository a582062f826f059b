//! The spec of an `EtcdBackup`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::stores::Stores;
use crate::pod::Policy;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BackupSpec {
    pub(crate) etcd_endpoints: Vec<String>,
    #[serde(rename = "clientTLSSecret")]
    pub(crate) client_tls_secret: Option<String>,
    pub(crate) root_secret: Option<String>,
    pub(crate) storage_type: String,
    pub(crate) backup_policy: Frequency,
    #[serde(flatten)]
    pub(crate) stores: Stores,
    pub(crate) image: Option<String>,
    pub(crate) pod: Policy,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Frequency {
    pub(crate) timeout_in_second: u64,
    pub(crate) backup_interval_in_second: u64,
    pub(crate) max_backups: usize,
}
