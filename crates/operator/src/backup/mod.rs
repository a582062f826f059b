//! The pass over an `EtcdBackup`, which asks for one snapshot or for one in each interval.

mod schedule;

use std::time::Duration;

pub(crate) use schedule::{Schedule, fail};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error,
    owner::{LATER, Owner, parse_spec},
    pod::Policy,
    task::{Save, Stores},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    etcd_endpoints: Vec<String>,
    #[serde(rename = "clientTLSSecret")]
    client_tls_secret: Option<String>,
    root_secret: Option<String>,
    storage_type: String,
    backup_policy: Frequency,
    #[serde(flatten)]
    stores: Stores,
    image: Option<String>,
    pod: Policy,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Frequency {
    pub(crate) timeout_in_second: u64,
    pub(crate) backup_interval_in_second: u64,
    pub(crate) max_backups: usize,
}

/// Returns the time until the next pass.
pub(crate) async fn pass(mut owner: Owner, image: &str) -> Result<Duration, Error> {
    let mut status = owner.status().clone();
    let is_over = status["succeeded"] == true
        && owner.object["spec"]["backupPolicy"]["backupIntervalInSecond"].as_u64().unwrap_or_default() == 0;
    status["succeeded"] = (status["succeeded"] == true).into();
    let pause = match advance(&owner, image, &mut status).await {
        Ok(pause) => pause,
        // Once a single snapshot has succeeded, reporting a failure would have it taken again and overwritten.
        Err(error) if is_over || error.is_conflict() => return Err(error),
        Err(error) => {
            fail(&mut status, &error.to_string());
            LATER
        }
    };
    owner.set_status(status).await.map(|_| pause)
}

async fn advance(owner: &Owner, image: &str, status: &mut Value) -> Result<Duration, Error> {
    let spec: Spec = parse_spec(&owner.object["spec"])?;
    let interval = Duration::from_secs(spec.backup_policy.backup_interval_in_second);
    let schedule = Schedule {
        save: Save {
            endpoints: spec.etcd_endpoints,
            tls_secret: spec.client_tls_secret.filter(|name| !name.is_empty()),
            root_secret: spec.root_secret,
            store: spec.stores.choose(&spec.storage_type)?,
            is_periodic: !interval.is_zero(),
            most_kept: spec.backup_policy.max_backups,
        },
        interval,
        timeout: Duration::from_secs(spec.backup_policy.timeout_in_second),
        policy: &spec.pod,
        image: spec.image.as_deref().unwrap_or(image),
    };
    if let Some(saved) = schedule.advance(owner, status).await? {
        (status["etcdVersion"], status["etcdRevision"]) = (saved.version.into(), saved.revision.into());
        status["path"] = saved.path.into();
    }
    Ok(if interval.is_zero() { LATER } else { LATER.min(interval / 2) })
}
