//! `spec.backup` and `spec.restore`: snapshots that a cluster's own spec schedules.

use std::time::Duration;

use serde_json::{Value, json};

use super::{context::Cluster, plan::Situation};
use crate::{
    Error,
    api::Kind,
    backup::Schedule,
    error::invalid,
    resources::{Party, RecentBackup, RestoreFrom, Snapshots, SnapshotsStatus},
    task::{Point, Provider, Save, Source, Store},
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30 * 60);
const DEFAULT_VOLUME_MB: u64 = 512;

impl Cluster {
    fn store_of(&self, cluster: &str) -> Result<Option<Store>, Error> {
        let Some(Snapshots { storage_type, s3, abs, .. }) = &self.spec.backup else { return Ok(None) };
        let path = |bucket: &str, prefix: &str| {
            let parts =
                [bucket, prefix.trim_matches('/'), "v1", &self.owner.api.name, cluster, "etcd.backup"];
            Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
        };
        match &storage_type[..] {
            "" | "PersistentVolume" => Ok(Some(Store {
                provider: Provider::Volume,
                path: format!("{cluster}-pvc/etcd.backup"),
                ..Store::default()
            })),
            "S3" if s3.s3_bucket.is_empty() => invalid("spec.backup.s3.s3Bucket is missing; add it"),
            "S3" => Ok(Some(s3.access.clone().store_at(path(&s3.s3_bucket, &s3.prefix)))),
            "ABS" if abs.abs_container.is_empty() => {
                invalid("spec.backup.abs.absContainer is missing; add it")
            }
            "ABS" => {
                let (path, secret) = (path(&abs.abs_container, ""), abs.abs_secret.clone());
                Ok(Some(Store { provider: Provider::Abs, path, secret, ..Store::default() }))
            }
            other => invalid(format!(
                "the storage type {other:?} is unknown; use PersistentVolume, S3 or ABS, or an EtcdBackup"
            )),
        }
    }

    pub(super) fn snapshot_store(&self) -> Result<Option<Store>, Error> {
        self.store_of(self.name())
    }

    pub(super) fn first_source(&self) -> Result<Option<Source>, Error> {
        let Some(RestoreFrom { backup_cluster_name, .. }) = &self.spec.restore else { return Ok(None) };
        match self.store_of(backup_cluster_name)? {
            Some(store) if !backup_cluster_name.is_empty() => Ok(Some(Source::Snapshot(store))),
            _ => invalid(
                "spec.restore needs backupClusterName, and a spec.backup that says where the snapshots are",
            ),
        }
    }

    pub(super) fn latest_backup(&self) -> Option<Source> {
        let continuous =
            self.spec.continuous_backup.clone().map(|backup| Source::Continuous(backup, Point::default()));
        continuous.or(self.snapshot_store().ok()?.map(Source::Snapshot))
    }

    pub(super) async fn take_snapshots(
        &self,
        situation: &Situation,
        status: &mut SnapshotsStatus,
    ) -> Result<(), Error> {
        let (Some(snapshots), Some(store)) = (&self.spec.backup, self.snapshot_store()?) else {
            return Ok(());
        };
        if store.provider == Provider::Volume {
            self.owner.ensure(Kind::CLAIM, self.backup_claim(snapshots)).await?;
        }
        if situation.healthy() == 0 || situation.current().any(|member| member.is_hidden) {
            return Ok(());
        }
        let (addressing, frequency) = (&self.record.addressing, &snapshots.frequency);
        let schedule = Schedule {
            save: Save {
                endpoints: vec![addressing.client_url_at(&addressing.service_host())],
                tls_secret: self.spec.secret(self.name(), Party::Client),
                root_secret: self.spec.root_secret.clone(),
                store,
                is_periodic: true,
                most_kept: frequency.max_backups,
            },
            interval: match frequency.backup_interval_in_second {
                0 => DEFAULT_INTERVAL,
                seconds => Duration::from_secs(seconds),
            },
            timeout: Duration::from_secs(frequency.timeout_in_second),
            policy: &snapshots.pod,
            image: self.image(),
        };
        let megabytes = |bytes: u64| (bytes as f64 / 1e3).round() / 1e3;
        match schedule.advance(&self.owner, &mut status.attempts).await {
            Ok(Some(saved)) => {
                status.recent_backup = Some(RecentBackup {
                    creation_time: status.attempts.last_success_date.clone(),
                    size: megabytes(saved.bytes),
                    revision: saved.revision,
                    version: saved.version,
                    time_took_in_second: saved.took.as_secs(),
                    path: saved.path,
                });
                (status.backups, status.backup_size) = (Some(saved.kept), Some(megabytes(saved.kept_bytes)));
            }
            Err(error) if !error.is_conflict() => status.attempts.fail(&error.to_string()),
            _ => {}
        }
        Ok(())
    }

    fn backup_claim(&self, Snapshots { pv, auto_delete, .. }: &Snapshots) -> Value {
        let mut metadata = self.owner.metadata(&format!("{}-pvc", self.name()), self.selector());
        if !auto_delete {
            metadata["ownerReferences"] = json!([]);
        }
        let size = format!("{}Mi", pv.volume_size_in_mb.unwrap_or(DEFAULT_VOLUME_MB));
        let mut spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        pv.storage_class.iter().for_each(|class| spec["storageClassName"] = class[..].into());
        json!({"metadata": metadata, "spec": spec})
    }
}
