//! The spec of an `EtcdCluster` or a `Cluster`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    backup::Frequency,
    pod::Policy,
    task::{Continuous, Store},
};

pub(crate) const MOST_MEMBERS: usize = 31;
pub(crate) const MOST_VALIDITY_HOURS: u64 = 365 * 24;
/// As in the operator that defined these resources.
const DEFAULT_VERSION: &str = "3.2.13";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) size: usize,
    version: String,
    pub(super) image: Option<String>,
    pub(super) pod: Policy,
    #[serde(rename = "TLS")]
    pub(super) tls: Tls,
    recovery: Option<Recovery>,
    lost_after_seconds: Option<u64>,
    pub(super) delete_volumes: bool,
    pub(super) root_secret: Option<String>,
    pub(super) continuous_backup: Option<Continuous>,
    pub(super) backup: Option<Snapshots>,
    pub(super) restore: Option<RestoreFrom>,
    pub(super) self_hosted: Value,
}

/// What may be done once a majority has been away for too long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum Recovery {
    #[default]
    Never,
    Survivor,
    SurvivorOrBackup,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Tls {
    #[serde(rename = "static")]
    pub(super) given: Option<Given>,
    pub(super) issued: Option<Issued>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Given {
    member: GivenToMembers,
    operator_secret: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GivenToMembers {
    peer_secret: String,
    #[serde(alias = "clientSecret")]
    server_secret: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Issued {
    pub(super) validity_hours: Option<u64>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Snapshots {
    pub(super) pod: Policy,
    pub(super) storage_type: String,
    pub(super) pv: Claim,
    pub(super) s3: Bucket,
    pub(super) abs: Container,
    #[serde(flatten)]
    pub(super) frequency: Frequency,
    #[serde(alias = "cleanupBackupsOnClusterDelete")]
    pub(super) auto_delete: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Claim {
    #[serde(rename = "volumeSizeInMB")]
    pub(super) volume_size_in_mb: Option<u64>,
    pub(super) storage_class: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Bucket {
    pub(super) s3_bucket: String,
    pub(super) prefix: String,
    #[serde(flatten)]
    pub(super) store: Store,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) abs_container: String,
    pub(super) abs_secret: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RestoreFrom {
    pub(super) backup_cluster_name: String,
}

/// Whose certificate a Secret holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Party {
    Peer,
    Server,
    Client,
}

impl Party {
    pub(super) const ALL: [Self; 3] = [Self::Peer, Self::Server, Self::Client];

    pub(super) fn name(self) -> &'static str {
        ["peer", "server", "client"][self as usize]
    }

    /// The certificate, its key and the CA.
    pub(super) fn keys(self) -> [&'static str; 3] {
        match self {
            Self::Peer => ["peer.crt", "peer.key", "peer-ca.crt"],
            Self::Server => ["server.crt", "server.key", "server-ca.crt"],
            Self::Client => crate::task::CLIENT_KEYS,
        }
    }
}

impl Spec {
    pub(super) fn version(&self) -> &str {
        if self.version.is_empty() { DEFAULT_VERSION } else { self.version.trim_start_matches('v') }
    }

    /// Whether that version of etcd serves the v2 API by default, or `None` if it is no version number.
    pub(super) fn serves_v2(&self) -> Option<bool> {
        let mut numbers = self.version().split('.').map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?) < (3, 4))
    }

    /// Without `spec.recovery`, a `spec.backup` allows recovery from it, as it did under the earlier operator.
    pub(super) fn recovery(&self) -> Recovery {
        self.recovery.unwrap_or(self.backup.as_ref().map_or(Recovery::Never, |_| Recovery::SurvivorOrBackup))
    }

    pub(super) fn lost_after(&self) -> Duration {
        Duration::from_secs(self.lost_after_seconds.unwrap_or(300))
    }

    pub(super) fn has_claims(&self) -> bool {
        !self.pod.persistent_volume_claim_spec.is_null()
    }

    pub(super) fn secret(&self, cluster: &str, party: Party) -> Option<String> {
        if self.tls.issued.is_some() {
            return Some(format!("{cluster}-{}-tls", party.name()));
        }
        let Given { member, operator_secret } = self.tls.given.as_ref()?;
        let name = [&member.peer_secret, &member.server_secret, operator_secret][party as usize];
        Some(name.clone()).filter(|name| !name.is_empty())
    }
}
