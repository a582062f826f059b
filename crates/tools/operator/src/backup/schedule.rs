//! Taking snapshots when they are due, each in a pod of its own.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::{
    Error,
    api::{Kind, digest, is_deleted, text},
    owner::{DIGEST, Owner},
    pod::{Condition, Policy, own_container},
    resources::Attempts,
    task::{Save, Saved, Task},
};

const AFTER_FAILURE: Duration = Duration::from_secs(30);
/// So that a pod which hangs does not stop all later snapshots.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Schedule<'a> {
    pub(crate) save: Save,
    /// Zero for a single snapshot.
    pub(crate) interval: Duration,
    pub(crate) timeout: Duration,
    pub(crate) policy: &'a Policy,
    pub(crate) image: &'a str,
}

impl Schedule<'_> {
    /// Starts a snapshot if one is due, and notes in `attempts` how it ends. A new snapshot is returned again at each
    /// pass until the caller has stored `attempts` in the owner's status.
    pub(crate) async fn advance(
        &self,
        owner: &Owner,
        attempts: &mut Attempts,
    ) -> Result<Option<Saved>, Error> {
        let wanted = self.pod(owner);
        let Some(pod) = owner.get_own(Kind::POD, text(&wanted["metadata"]["name"])).await? else {
            if self.is_due(attempts) {
                self.save.check(&owner.api).await?;
                owner.api.create(Kind::POD, wanted).await?;
            }
            return Ok(None);
        };
        let began = Some(text(&pod["metadata"]["creationTimestamp"]).to_owned());
        let condition = Condition::of(&pod);
        let is_outdated = pod["metadata"]["annotations"][DIGEST] != wanted["metadata"]["annotations"][DIGEST];
        if condition.is_overdue {
            owner.api.forget_pod(&pod).await?;
        } else if is_deleted(&pod) {
        } else if !condition.is_finished && !is_outdated {
            if !condition.trouble.is_empty() {
                attempts.fail(&condition.trouble);
            }
        } else if !condition.is_finished || attempts.last_execution_date == began {
            owner.api.delete(Kind::POD, &pod).await?;
        } else {
            attempts.last_execution_date.clone_from(&began);
            let end = &own_container(&pod["status"], "containerStatuses")["state"]["terminated"];
            if let (true, Ok(saved)) =
                (end["exitCode"] == 0, serde_json::from_str::<Saved>(text(&end["message"])))
            {
                (attempts.succeeded, attempts.reason) = (Some(true), Some(String::new()));
                attempts.last_success_date = began;
                owner
                    .announce("BackedUp", &format!("saved revision {} as {}", saved.revision, saved.path))
                    .await;
                return Ok(Some(saved));
            }
            let reasons = [text(&pod["status"]["message"]), &condition.trouble, "its pod has failed"];
            let reason = reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default();
            attempts.fail(reason);
            owner.warn("BackupFailed", reason).await;
        }
        Ok(None)
    }

    fn is_due(&self, attempts: &Attempts) -> bool {
        let pause = match (attempts.succeeded == Some(true), self.interval) {
            (true, Duration::ZERO) => return false,
            (true, interval) => interval,
            (false, Duration::ZERO) => AFTER_FAILURE,
            (false, interval) => interval.min(AFTER_FAILURE),
        };
        let dates = [&attempts.last_execution_date, &attempts.last_success_date];
        let last = dates.into_iter().flatten().find_map(|date| date.parse::<DateTime<Utc>>().ok());
        last.is_none_or(|last| (Utc::now() - last).to_std().is_ok_and(|since| since >= pause))
    }

    fn pod(&self, owner: &Owner) -> Value {
        let stem = String::from_iter(owner.name().chars().take(40));
        let name =
            format!("{}-backup-{}", stem.trim_end_matches(['.', '-']), &digest(&owner.uid().into())[..8]);
        let (mut metadata, mut spec) = (owner.metadata(&name, json!(self.policy.labels)), self.policy.spec());
        let container = Task::Save(self.save.clone()).container(self.policy, self.image, &mut spec);
        (spec["containers"], spec["restartPolicy"]) = (json!([container]), "Never".into());
        spec["activeDeadlineSeconds"] =
            if self.timeout.is_zero() { DEFAULT_TIMEOUT } else { self.timeout }.as_secs().into();
        metadata["annotations"] = json!(self.policy.annotations);
        metadata["annotations"][DIGEST] = digest(&spec).into();
        json!({"metadata": metadata, "spec": spec})
    }
}
