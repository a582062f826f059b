//! The pass over an `EtcdBackup`, which asks for one snapshot or for one in each interval.

mod schedule;

use std::time::Duration;

pub(crate) use schedule::Schedule;

use crate::{
    Error,
    owner::{LATER, Owner, parse_spec},
    resources::{BackupSpec, BackupStatus},
    task::Save,
};

/// Returns the time until the next pass.
pub(crate) async fn pass(mut owner: Owner, image: &str) -> Result<Duration, Error> {
    let mut status: BackupStatus = owner.status()?;
    let has_succeeded = *status.attempts.succeeded.get_or_insert_default();
    let is_over = has_succeeded
        && owner.object["spec"]["backupPolicy"]["backupIntervalInSecond"].as_u64().unwrap_or_default() == 0;
    let pause = match advance(&owner, image, &mut status).await {
        Ok(pause) => pause,
        // Once a single snapshot has succeeded, reporting a failure would have it taken again and overwritten.
        Err(error) if is_over || error.is_conflict() => return Err(error),
        Err(error) => {
            status.attempts.fail(&error.to_string());
            LATER
        }
    };
    owner.set_status(status).await.map(|_| pause)
}

async fn advance(owner: &Owner, image: &str, status: &mut BackupStatus) -> Result<Duration, Error> {
    let spec: BackupSpec = parse_spec(&owner.object["spec"])?;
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
    if let Some(saved) = schedule.advance(owner, &mut status.attempts).await? {
        (status.etcd_version, status.etcd_revision) = (Some(saved.version), Some(saved.revision));
        status.path = Some(saved.path);
    }
    Ok(if interval.is_zero() { LATER } else { LATER.min(interval / 2) })
}
