//! Saying how a cluster is, in the fields that each kind has always had.

use std::time::Instant;

use serde_json::{Value, json};

use super::{
    addresses::CLIENT_PORT,
    clocks::Clocks,
    context::Cluster,
    objects::serving_selector,
    plan::{MemberState, Quorum, Situation, Survival},
    record::Stage,
    snapshots,
    spec::Recovery,
};
use crate::{
    Error,
    api::{Kind, items, now},
    owner::Owner,
};

/// The most conditions that a `Cluster` keeps.
const LONGEST_HISTORY: usize = 10;

/// A condition without its times: the type, whether it holds, the reason and the message.
type Finding = (&'static str, bool, &'static str, String);

/// For a resource that has no spec to follow. Whatever runs is left alone.
pub(super) async fn report_refusal(owner: &mut Owner, reason: &str) -> Result<(), Error> {
    let mut status = json!({"phase": "Failed", "reason": reason, "size": 0, snapshots::STATUS: owner.status()[snapshots::STATUS]});
    if owner.kind == Kind::ETCD_CLUSTER {
        status["conditions"] = conditions(owner, &[("Accepted", false, "InvalidSpec", reason.into())]);
    }
    if owner.set_status(status).await? {
        owner.warn("InvalidSpec", reason).await;
    }
    Ok(())
}

impl Cluster {
    pub(super) async fn report(
        &mut self,
        situation: &Situation,
        failure: Option<&Error>,
        is_paused: bool,
        ledger: Value,
        clocks: &Clocks,
    ) -> Result<(), Error> {
        let names = |is_healthy: bool| {
            Vec::from_iter(
                situation
                    .current()
                    .filter(|member| member.is_healthy == is_healthy)
                    .map(|member| &member.name),
            )
        };
        let (loss, failure) = (loss(situation), failure.map(Error::to_string));
        let blindness = match &situation.quorum {
            Quorum::Hidden(Some(why)) => {
                Some(format!("the operator cannot ask the members, and only restarts pods: {why}"))
            }
            _ => None,
        };
        let blocker = situation.failed_order.as_ref().filter(|_| situation.members.is_empty()).map(|name| {
            format!(
                "no empty cluster is made while the EtcdRestore {name:?} has not succeeded; see its status"
            )
        });
        let reasons = [self.objection.clone(), loss.clone(), failure, blindness, blocker];
        let reasons =
            reasons.into_iter().flatten().chain(situation.members.iter().find_map(MemberState::trouble));
        let (version, was_running) = (self.spec.version(), self.owner.status()["phase"] == "Running");
        let is_running = situation.is_founded && (was_running || situation.healthy() >= situation.size);
        let findings = self.findings(situation, loss.clone());
        let status = json!({
            "phase": if is_running { "Running" } else { "Creating" },
            "reason": Vec::from_iter(reasons).join(". "),
            "controlPaused": is_paused,
            "size": situation.current().count(),
            "serviceName": self.service_name(),
            "clientPort": CLIENT_PORT,
            "selector": serving_selector(self.name()),
            "members": {"ready": names(true), "unready": names(false)},
            "leader": situation.current().find(|member| member.is_leader).map(|member| &member.name),
            "currentVersion": self.record.version,
            "targetVersion": if self.record.version == version { "" } else { version },
            "conditions": match self.owner.kind {
                Kind::CLUSTER => history(&self.owner, situation, &findings),
                _ => conditions(&self.owner, &findings),
            },
            snapshots::STATUS: ledger,
        });
        self.owner.set_status(status).await?;
        for (reason, message) in [("InvalidSpec", &self.objection), ("QuorumLost", &loss)] {
            // One Event for each problem, and not one for each pass.
            let subject = format!("{}/Event {reason}", self.owner.uid());
            if clocks.is_new(&subject, message.as_deref(), Instant::now())
                && let Some(message) = message
            {
                self.owner.warn(reason, message).await;
            }
        }
        Ok(())
    }

    fn findings(&self, situation: &Situation, loss: Option<String>) -> [Finding; 6] {
        let (size, healthy, count) = (situation.size, situation.healthy(), situation.current().count());
        let voters = situation.members.iter().filter(|member| member.stage == Stage::Member).count();
        let tally = format!("{healthy} of {count} members are healthy");
        let is_replacing =
            situation.current().any(|member| member.is_lost || situation.needs_replacing(member));
        let is_switching = situation
            .members
            .iter()
            .any(|member| member.is_hidden || matches!(member.stage, Stage::Restoring | Stage::Abandoned));
        let finding = |name, holds: Option<(&'static str, String)>| match holds {
            Some((reason, message)) => (name, true, reason, message),
            None => (name, false, "AsSpecified", String::new()),
        };
        let recovering = match () {
            () if is_switching => Some(("Restoring", "other members are taking over".into())),
            () if loss.is_some() && situation.recovery != Recovery::Never => {
                Some(("QuorumLost", tally.clone()))
            }
            () => situation
                .current()
                .find(|member| member.is_lost)
                .map(|member| ("MemberLost", format!("replacing {}", member.name))),
        };
        let is_scaling = situation.is_founded && !is_replacing && (voters != size || count != size);
        let direction = if count > size { "ScalingDown" } else { "ScalingUp" };
        let outdated = situation
            .current()
            .filter(|member| member.is_outdated || situation.needs_replacing(member))
            .count();
        [
            match loss {
                Some(loss) => ("Available", false, "QuorumLost", loss),
                None if situation.has_quorum() && !situation.current().any(|member| member.is_hidden) => {
                    ("Available", true, "Cluster available", tally.clone())
                }
                None => ("Available", false, "Starting", tally.clone()),
            },
            finding(
                "Degraded",
                (situation.is_founded && healthy < size).then_some(("MembersUnhealthy", tally)),
            ),
            finding("Recovering", recovering),
            finding("Scaling", is_scaling.then(|| (direction, format!("{voters} of {size} members vote")))),
            finding(
                "Upgrading",
                (outdated > 0).then(|| ("SpecChanged", format!("{outdated} members have the old spec"))),
            ),
            match &self.objection {
                Some(objection) => ("Accepted", false, "InvalidSpec", objection.clone()),
                None => ("Accepted", true, "AsSpecified", String::new()),
            },
        ]
    }
}

/// What has become of the quorum, and what comes next.
fn loss(situation: &Situation) -> Option<String> {
    let Quorum::Lost { is_overdue, survival } = &situation.quorum else { return None };
    let next = match (situation.recovery, survival) {
        _ if !situation.is_founded => return None,
        (Recovery::Never, _) => {
            "bring its members back, or set spec.recovery, or create an EtcdRestore".into()
        }
        _ if !is_overdue => "it is recovered unless its members return within spec.lostAfterSeconds".into(),
        (_, Survival::Unclear(why)) => format!("it is not recovered, since {why}"),
        (Recovery::Survivor, Survival::None) => "no member has survived; create an EtcdRestore".into(),
        _ => String::from("it is being recovered"),
    };
    Some(format!("the cluster has no quorum; {next}"))
}

fn conditions(owner: &Owner, findings: &[Finding]) -> Value {
    let condition = |(name, holds, reason, message): &Finding| {
        let old = items(&owner.status()["conditions"])
            .iter()
            .find(|old| old["type"] == *name)
            .unwrap_or(&Value::Null);
        let status = if *holds { "True" } else { "False" };
        let since = |field: &str, is_same: bool| if is_same { old[field].clone() } else { now().into() };
        json!({
            "type": name, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": since("lastTransitionTime", old["status"] == status),
            "lastUpdateTime": since("lastUpdateTime", old["status"] == status && old["message"] == *message),
        })
    };
    findings.iter().map(condition).collect()
}

/// A `Cluster`'s conditions are the things that it has done, the latest last.
fn history(owner: &Owner, situation: &Situation, findings: &[Finding]) -> Value {
    let mut history = items(&owner.status()["conditions"]).to_vec();
    let doing = findings.iter().find_map(|(name, holds, reason, message)| match (*name, *holds, *reason) {
        ("Available", false, "QuorumLost") | ("Recovering", true, "Restoring") => {
            Some(("Recovering", &message[..]))
        }
        ("Recovering", true, _) => Some(("RemovingDeadMember", message)),
        ("Scaling", true, direction) => Some((direction, message)),
        ("Upgrading", true, _) => Some(("Upgrading", message)),
        _ => None,
    });
    let doing = doing.or(situation.is_settled().then_some(("Ready", "")));
    if let Some((name, reason)) =
        doing.filter(|(name, _)| history.last().is_none_or(|last| last["type"] != *name))
    {
        history.push(json!({"type": name, "reason": reason, "transitionTime": now()}));
    }
    history.split_off(history.len().saturating_sub(LONGEST_HISTORY)).into()
}
