//! Taking one step.

use quorate_proto::quoratepb::{DismissRequest, JoinRequest, RecoverRequest};
use serde_json::json;

use super::{
    context::Cluster,
    objects::{CLUSTER, HOLDS_DATA, SERVES, SET_ASIDE},
    plan::Step,
    record::{Entry, Stage},
    replies::Replies,
};
use crate::{Error, api::Kind, pod::Condition};

impl Cluster {
    pub(super) async fn take(&mut self, step: &Step, replies: &Replies) -> Result<(), Error> {
        let api = self.owner.api.clone();
        let (reason, message) = match step {
            Step::Add(count) => {
                let entries = Vec::from_iter((0..*count).map(|_| self.new_entry(Stage::Joining)));
                let names = Vec::from_iter(entries.iter().map(|entry| &entry.name[..])).join(", ");
                self.record.members.extend(entries);
                ("MembersAdded", format!("adding {names}"))
            }
            Step::Enlist(name) => {
                let request = JoinRequest {
                    name: name.clone(),
                    peer_urls: vec![self.record.addressing.peer_url(name)],
                };
                replies.call_about(name, "add", request).await?;
                return self.start(name).await;
            }
            Step::Start(name) => return self.start(name).await,
            Step::Confirm(name) => {
                self.mark(|entry| entry.name == *name, Stage::Member);
                ("MemberJoined", format!("{name} votes"))
            }
            Step::Restart(name) => {
                // The namespace's rules, or the operator's own defaults, may have changed since the spec was accepted.
                if let Some(entry) = self.record.get(name) {
                    self.check_admission(Kind::POD, self.pod(entry)).await?;
                }
                match api.evict(&self.objects.pods[name]).await {
                    // Kubernetes answers 500 for a pod that two disruption budgets cover, such as ours and the user's.
                    Err(error) if error.code() == Some(500) => {
                        api.delete(Kind::POD, &self.objects.pods[name]).await?
                    }
                    evicted => evicted?,
                }
                ("MemberUpgraded", format!("restarting {name} with the new spec"))
            }
            Step::Discard(name) => {
                api.delete(Kind::POD, &self.objects.pods[name]).await?;
                ("PodReplaced", format!("replacing the pod of {name}, which does not serve"))
            }
            Step::Dismiss(name) => {
                replies.call_about(name, "remove", DismissRequest { name: name.clone() }).await?;
                self.mark(|entry| entry.name == *name, Stage::Removed);
                ("MemberRemoved", format!("removed {name}"))
            }
            Step::DismissStray(name, id) => {
                replies.call_about(name, "remove", DismissRequest { name: format!("{id:x}") }).await?;
                ("MemberRemoved", format!("removed {name}, which has no pod"))
            }
            Step::Abandon(names) => {
                self.mark(|entry| names.contains(&entry.name), Stage::Abandoned);
                ("MembersAbandoned", format!("giving up {}, and keeping any claims", names.join(", ")))
            }
            Step::Clear(name) => return self.clear(name).await,
            Step::Recover(name) => {
                let (member, survey) = &replies.answering[name];
                self.record.recovering = Some(name.clone());
                self.save().await?;
                // The member restarts to recover, so a broken connection is no failure.
                match member.call(RecoverRequest { birth: survey.birth }).await {
                    Err(error) if error.code().is_some() => return Err(Error::failed("recover", error)),
                    _ => {}
                }
                let message =
                    format!("going on from {name}; writes after revision {} may be lost", survey.revision);
                self.owner.warn("Recovered", &message).await;
                return Ok(());
            }
            Step::BeginRestore(restore) => {
                let entry = self.new_entry(Stage::Restoring);
                let message = format!("restoring a backup into {}", entry.name);
                self.record.members.push(entry);
                self.record.restore = Some(restore.clone());
                ("Restoring", message)
            }
            Step::CancelRestore => {
                self.mark(|entry| entry.stage == Stage::Restoring, Stage::Removed);
                self.record.restore = None;
                ("RestoreCancelled", "giving up the restore; the members are as they were".into())
            }
            Step::Switch => {
                self.mark(|entry| entry.stage.is_current(), Stage::Abandoned);
                self.mark(|entry| entry.stage == Stage::Restoring, Stage::Member);
                self.record.restored =
                    self.record.restore.take().map(|restore| restore.order).unwrap_or_default();
                self.record.is_founded = true;
                ("Restored", "stopping the old members for the restored one, and keeping any claims".into())
            }
            Step::Withdraw(name) => {
                api.mark_unready(&self.objects.pods[name], "MemberUnreachable").await?;
                (
                    "MemberWithdrawn",
                    format!("took {name} out of the client Service, since nobody can reach it"),
                )
            }
            Step::Admit(name) => {
                return api.patch_metadata(Kind::POD, name, json!({"labels": {SERVES: self.name()}})).await;
            }
        };
        self.save().await?;
        self.owner.announce(reason, &message).await;
        Ok(())
    }

    fn mark(&mut self, is_meant: impl Fn(&Entry) -> bool, stage: Stage) {
        self.record.members.iter_mut().filter(|entry| is_meant(entry)).for_each(|entry| entry.stage = stage);
    }

    async fn start(&mut self, name: &str) -> Result<(), Error> {
        let is_empty = !self.objects.claims.contains_key(name);
        if self.objects.pods.contains_key(name) {
            return Ok(());
        }
        // A member without a claim has no data to keep, so it gets the kind of volume that the spec now asks for.
        for entry in self.record.members.iter_mut().filter(|entry| is_empty && entry.name == name) {
            entry.has_claim = self.spec.has_claims();
        }
        self.save().await?;
        let Some(entry) = self.record.get(name) else { return Ok(()) };
        if is_empty && entry.has_claim {
            self.owner.api.create(Kind::CLAIM, self.claim(entry)).await?;
        }
        self.owner.api.create(Kind::POD, self.pod_to_start(entry)).await?;
        self.owner.announce("PodCreated", &format!("created the pod {name}")).await;
        Ok(())
    }

    async fn clear(&mut self, name: &str) -> Result<(), Error> {
        let api = &self.owner.api;
        if let Some(pod) = self.objects.pods.get(name) {
            return match Condition::of(pod) {
                Condition { is_overdue: true, .. } => api.forget_pod(pod).await,
                Condition { is_terminating: true, .. } => Ok(()),
                _ => api.delete(Kind::POD, pod).await,
            };
        }
        match (self.objects.claims.get(name), self.record.get(name).map(|entry| entry.stage)) {
            (None, _) => {}
            (Some(claim), Some(Stage::Removed)) => api.delete(Kind::CLAIM, claim).await?,
            (Some(_), _) => {
                let labels = json!({CLUSTER: null, SERVES: null, HOLDS_DATA: null, SET_ASIDE: self.name()});
                api.patch_metadata(Kind::CLAIM, name, json!({"labels": labels, "ownerReferences": null}))
                    .await?;
            }
        }
        self.record.members.retain(|entry| entry.name != name);
        self.save().await
    }
}
