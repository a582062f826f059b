//! The spec of an `EtcdCluster` or a `Cluster`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{backup::Frequency, stores::S3Access};
use crate::{
    pod::Policy,
    schema::{AnyObject, alias},
    task::Continuous,
};

pub(crate) const MOST_MEMBERS: usize = 31;
pub(crate) const MOST_VALIDITY_HOURS: u64 = 365 * 24;
/// As in the operator that defined these resources.
const DEFAULT_VERSION: &str = "3.2.13";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["size"]))]
pub(crate) struct ClusterSpec {
    #[schemars(range(min = 1, max = MOST_MEMBERS))]
    pub(crate) size: usize,
    version: String,
    pub(crate) image: Option<String>,
    /// This and the next have no effect, since they name images of etcd.
    repository: String,
    base_image: String,
    /// It is read from the resource itself, so that it holds even while the rest of the spec is invalid.
    paused: bool,
    pub(crate) pod: Policy,
    #[serde(rename = "TLS")]
    pub(crate) tls: Tls,
    pub(crate) network_policy: Option<NetworkPolicy>,
    recovery: Option<Recovery>,
    #[schemars(range(min = 5, max = u32::MAX))]
    lost_after_seconds: Option<u64>,
    pub(crate) delete_volumes: bool,
    pub(crate) root_secret: Option<String>,
    pub(crate) continuous_backup: Option<Continuous>,
    pub(crate) backup: Option<Snapshots>,
    pub(crate) restore: Option<RestoreFrom>,
    #[schemars(with = "AnyObject")]
    pub(crate) self_hosted: Value,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct NetworkPolicy {
    /// Who may call the client port, in the form of a NetworkPolicy's `from`.
    #[schemars(with = "Vec<AnyObject>")]
    pub(crate) clients: Vec<Value>,
}

/// What may be done once a majority has been away for too long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum Recovery {
    #[default]
    Never,
    Survivor,
    SurvivorOrBackup,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Tls {
    #[serde(rename = "static")]
    pub(crate) given: Option<Given>,
    pub(crate) issued: Option<Issued>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Given {
    member: GivenToMembers,
    operator_secret: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = alias("serverSecret", "clientSecret"))]
struct GivenToMembers {
    peer_secret: String,
    #[serde(alias = "clientSecret")]
    server_secret: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Issued {
    #[schemars(range(min = 1, max = MOST_VALIDITY_HOURS))]
    pub(crate) validity_hours: Option<u64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = alias("autoDelete", "cleanupBackupsOnClusterDelete"))]
pub(crate) struct Snapshots {
    pub(crate) pod: Policy,
    pub(crate) storage_type: String,
    pub(crate) pv: Claim,
    pub(crate) s3: Bucket,
    pub(crate) abs: Container,
    #[serde(flatten)]
    pub(crate) frequency: Frequency,
    #[serde(alias = "cleanupBackupsOnClusterDelete")]
    pub(crate) auto_delete: bool,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Claim {
    #[serde(rename = "volumeSizeInMB")]
    pub(crate) volume_size_in_mb: Option<u64>,
    pub(crate) storage_class: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Bucket {
    pub(crate) s3_bucket: String,
    pub(crate) prefix: String,
    #[serde(flatten)]
    pub(crate) access: S3Access,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) abs_container: String,
    pub(crate) abs_secret: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RestoreFrom {
    pub(crate) backup_cluster_name: String,
    /// It has no effect: the snapshots are looked for where `spec.backup` says.
    storage_type: String,
}

/// Whose certificate a Secret holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Party {
    Peer,
    Server,
    Client,
}

impl Party {
    pub(crate) const ALL: [Self; 3] = [Self::Peer, Self::Server, Self::Client];

    pub(crate) fn name(self) -> &'static str {
        ["peer", "server", "client"][self as usize]
    }

    /// The certificate, its key and the CA.
    pub(crate) fn keys(self) -> [&'static str; 3] {
        match self {
            Self::Peer => ["peer.crt", "peer.key", "peer-ca.crt"],
            Self::Server => ["server.crt", "server.key", "server-ca.crt"],
            Self::Client => crate::task::CLIENT_KEYS,
        }
    }
}

impl ClusterSpec {
    pub(crate) fn version(&self) -> &str {
        if self.version.is_empty() { DEFAULT_VERSION } else { self.version.trim_start_matches('v') }
    }

    /// Whether that version of etcd serves the v2 API by default, or `None` if it is no version number.
    pub(crate) fn serves_v2(&self) -> Option<bool> {
        let mut numbers = self.version().split('.').map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?) < (3, 4))
    }

    /// Without `spec.recovery`, a `spec.backup` allows recovery from it, as it did under the earlier operator.
    pub(crate) fn recovery(&self) -> Recovery {
        self.recovery.unwrap_or(self.backup.as_ref().map_or(Recovery::Never, |_| Recovery::SurvivorOrBackup))
    }

    pub(crate) fn lost_after(&self) -> Duration {
        Duration::from_secs(self.lost_after_seconds.unwrap_or(300))
    }

    pub(crate) fn has_claims(&self) -> bool {
        !self.pod.persistent_volume_claim_spec.is_null()
    }

    pub(crate) fn secret(&self, cluster: &str, party: Party) -> Option<String> {
        if self.tls.issued.is_some() {
            return Some(format!("{cluster}-{}-tls", party.name()));
        }
        let Given { member, operator_secret } = self.tls.given.as_ref()?;
        let name = [&member.peer_secret, &member.server_secret, operator_secret][party as usize];
        Some(name.clone()).filter(|name| !name.is_empty())
    }
}
