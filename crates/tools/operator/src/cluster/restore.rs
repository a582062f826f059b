//! `EtcdRestore`. The pass over its cluster carries it out, so that the two never act at once.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde_json::Value;

use super::{
    context::Cluster,
    plan::{MemberState, Situation},
    record::{Restore, Stage},
    replies::Replies,
};
use crate::{
    Error,
    api::{Kind, is_deleted, text, time},
    owner::{LATER, Owner, parse_spec, parse_status},
    resources::{RestorePhase as Phase, RestoreSpec, RestoreStatus},
    task::{Point, Source},
};

/// How long an `EtcdRestore` waits for a cluster or Secret that is applied together with it. One that waited for ever
/// would replace the data when nobody expects it.
const PATIENCE: TimeDelta = TimeDelta::seconds(60);
const MOST_ATTEMPTS: u64 = 3;

/// The `EtcdRestore`s that name a cluster.
pub(super) struct Orders {
    /// The oldest that is not over, and what it asks for.
    first: Option<(Owner, Result<Source, Error>)>,
    /// The name of the newest, if that has failed.
    failed: Option<String>,
    /// The cluster has switched to the member that `first` asked for.
    is_done: bool,
}

impl Orders {
    pub(super) async fn read(cluster: &Cluster) -> Result<Self, Error> {
        let api = &cluster.owner.api;
        let mut all = api.list(Kind::ETCD_RESTORE, "").await?;
        all.retain(|restore| target(restore) == cluster.name() && !is_deleted(restore));
        all.sort_by_key(|restore| time(&restore["metadata"]["creationTimestamp"]));
        let failed = all.last().filter(|last| is_over(last) && !has_succeeded(last));
        let failed = failed.map(|restore| text(&restore["metadata"]["name"]).to_owned());
        all.sort_by_key(|restore| restore["metadata"]["uid"] != cluster.record.restored);
        let Some(object) = all.into_iter().find(|restore| !is_over(restore)) else {
            return Ok(Self { first: None, failed, is_done: false });
        };
        let restore = Owner { api: api.clone(), kind: Kind::ETCD_RESTORE, object };
        let (source, is_done) = (source(&restore).await, restore.uid() == cluster.record.restored);
        match source {
            Err(error) if !matches!(error, Error::Invalid(_)) => Err(error),
            source => Ok(Self { first: Some((restore, source)), failed, is_done }),
        }
    }

    pub(super) fn next(&self) -> Option<Restore> {
        let (restore, source) = self.first.as_ref().filter(|_| !self.is_done)?;
        Some(Restore { source: source.clone().ok()?, order: restore.uid().into() })
    }

    /// The name of a restore that has not succeeded: one that is pending or invalid, or else the newest if that has
    /// failed.
    pub(super) fn failed(&self) -> Option<String> {
        self.first.as_ref().map(|(restore, _)| restore.name().into()).or(self.failed.clone())
    }

    pub(super) async fn report(
        self,
        cluster: &Cluster,
        situation: &Situation,
        replies: &Replies,
    ) -> Result<(), Error> {
        let Some((mut restore, source)) = self.first else { return Ok(()) };
        let is_under_way = situation.restore.as_ref().is_some_and(|it| it.order == restore.uid());
        let restored = situation.restored_member().filter(|_| is_under_way);
        let is_serving = situation.members.iter().all(|member| member.stage != Stage::Abandoned)
            && situation.current().all(|member| !member.is_hidden);
        let (phase, reason) = match (source, restored.and_then(|member| member.pod.as_ref())) {
            _ if self.is_done && is_serving => (Phase::Succeeded, String::new()),
            _ if cluster.record.restored == restore.uid() => {
                (Phase::Restoring, "the old members are stopping".into())
            }
            (Err(error), _) => (waiting_or_failed(&restore), error.to_string()),
            (_, Some(pod)) if pod.failed_inits >= MOST_ATTEMPTS && !pod.has_run => {
                (Phase::Failed, pod.trouble.clone())
            }
            _ => {
                let trouble = restored
                    .and_then(MemberState::trouble)
                    .or(replies.restored.clone().and_then(Result::err));
                match restored.is_some_and(|member| member.is_lost) {
                    true => (Phase::Failed, trouble.unwrap_or("the restored member has not started".into())),
                    false => (Phase::Restoring, trouble.unwrap_or_default()),
                }
            }
        };
        set_phase(&mut restore, phase, &reason).await
    }
}

/// Reports on an `EtcdRestore` whose cluster does not exist, and so has no pass that would.
pub(crate) async fn note_missing_target(mut restore: Owner) -> Result<Duration, Error> {
    if is_over(&restore.object) {
        return Ok(Duration::from_secs(60 * 60));
    }
    let name = target(&restore.object).to_owned();
    for kind in Kind::CLUSTERS {
        match restore.api.get(kind, &name).await {
            Ok(Some(_)) => return Ok(LATER),
            Ok(None) | Err(Error::Invalid(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let (phase, reason) =
        (waiting_or_failed(&restore), format!("there is no cluster {name:?} to restore; create it first"));
    set_phase(&mut restore, phase, &reason).await.map(|()| LATER)
}

/// The name of the cluster that it is for.
pub(crate) fn target(restore: &Value) -> &str {
    text(&restore["spec"]["etcdCluster"]["name"])
}

/// A status without a phase was written by the operator that quorate's has replaced. Such a restore must not be carried
/// out again, and neither must one whose status cannot be read.
fn is_over(restore: &Value) -> bool {
    match parse_status(restore) {
        Ok(RestoreStatus { phase: Some(phase), .. }) => matches!(phase, Phase::Succeeded | Phase::Failed),
        Ok(RestoreStatus { phase: None, succeeded, reason }) => succeeded || !reason.is_empty(),
        Err(_) => true,
    }
}

fn has_succeeded(restore: &Value) -> bool {
    parse_status(restore).is_ok_and(|status: RestoreStatus| status.succeeded)
}

fn waiting_or_failed(restore: &Owner) -> Phase {
    let created = time(&restore.object["metadata"]["creationTimestamp"]);
    if created.is_some_and(|created| Utc::now() - created < PATIENCE) {
        Phase::Pending
    } else {
        Phase::Failed
    }
}

async fn source(restore: &Owner) -> Result<Source, Error> {
    let spec: RestoreSpec = parse_spec(&restore.object["spec"])?;
    let source = match spec.continuous_backup {
        Some(backup) => Source::Continuous(backup, spec.point),
        None if spec.point == Point::default() => {
            Source::Snapshot(spec.stores.choose(&spec.backup_storage_type)?)
        }
        None => {
            return Err(Error::Invalid(
                "revision, time and history need continuousBackup; remove them".into(),
            ));
        }
    };
    source.check(&restore.api).await.map(|()| source)
}

async fn set_phase(restore: &mut Owner, phase: Phase, reason: &str) -> Result<(), Error> {
    let status =
        RestoreStatus { phase: Some(phase), succeeded: phase == Phase::Succeeded, reason: reason.into() };
    match (restore.set_status(status).await?, phase) {
        (true, Phase::Succeeded) => {
            restore.announce("Restored", "the cluster serves the restored data").await
        }
        (true, Phase::Failed) => restore.warn("RestoreFailed", reason).await,
        _ => {}
    }
    Ok(())
}
