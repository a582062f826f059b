//! Saying how a cluster is, in the fields that each kind has always had.

use std::time::{Duration, Instant};

use quorate_proto::quoratepb::Verdict;

use super::{
    addresses::CLIENT_PORT,
    clocks::Clocks,
    context::Cluster,
    objects::serving_selector,
    plan::{MemberState, Quorum, Situation, Survival},
    record::Stage,
};
use crate::{
    Error,
    api::{Kind, now},
    owner::Owner,
    resources::{ClusterCondition, ClusterPhase, ClusterStatus, MemberNames, Recovery, SnapshotsStatus},
};

/// The most conditions that a `Cluster` keeps.
const LONGEST_HISTORY: usize = 10;

/// A member that is away for less is only being restarted, which deserves no Event.
const RESTART_TIME: Duration = Duration::from_secs(10);

/// A condition without its times: the type, whether it holds, the reason and the message.
type Finding = (&'static str, bool, &'static str, String);

/// A status that cannot be read, such as another operator's, counts as none, since each pass writes it anew.
pub(super) fn stored(owner: &Owner) -> ClusterStatus {
    owner.status().unwrap_or_default()
}

/// For a resource that has no spec to follow. Whatever runs is left alone.
pub(super) async fn report_refusal(owner: &mut Owner, reason: &str) -> Result<(), Error> {
    let stored = stored(owner);
    let refusal = ("Accepted", false, "InvalidSpec", reason.into());
    let status = ClusterStatus {
        phase: Some(ClusterPhase::Failed),
        reason: reason.into(),
        conditions: (owner.kind == Kind::ETCD_CLUSTER)
            .then(|| conditions(&stored.conditions.unwrap_or_default(), &[refusal])),
        backup_service_status: stored.backup_service_status,
        ..ClusterStatus::default()
    };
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
        verdict: Option<Verdict>,
        snapshots: SnapshotsStatus,
        clocks: &Clocks,
    ) -> Result<(), Error> {
        let names = |is_healthy: bool| {
            Vec::from_iter(
                situation
                    .current()
                    .filter(|member| member.is_healthy == is_healthy)
                    .map(|member| member.name.clone()),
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
        let (version, stored) = (self.spec.version(), stored(&self.owner));
        let was_running = stored.phase == Some(ClusterPhase::Running);
        let absence = absence(situation).filter(|_| was_running && loss.is_none());
        let reasons = [self.objection.clone(), loss.clone(), failure, blindness, blocker, absence.clone()];
        let reasons =
            reasons.into_iter().flatten().chain(situation.members.iter().find_map(MemberState::trouble));
        let problems = self.problems(verdict.as_ref(), stored.problems.unwrap_or_default(), clocks);
        let is_whole = situation.is_settled();
        let unmended = Vec::from_iter(
            problems.iter().filter_map(|it| Some((it.check.clone(), self.for_the_user(it, is_whole)?))),
        );
        let reasons = reasons.chain(unmended.iter().map(|(_, message)| message.clone()));
        let is_running = situation.is_founded && (was_running || situation.healthy() >= situation.size);
        let findings = self.findings(situation, loss.clone());
        let earlier = stored.conditions.unwrap_or_default();
        let status = ClusterStatus {
            phase: Some(if is_running { ClusterPhase::Running } else { ClusterPhase::Creating }),
            reason: Vec::from_iter(reasons).join(". "),
            control_paused: Some(self.is_paused()),
            size: situation.current().count(),
            ready: Some(format!("{}/{}", situation.healthy(), situation.size)),
            health: verdict.map(|verdict| verdict.headline),
            problems: Some(problems).filter(|problems| !problems.is_empty()),
            service_name: Some(self.service_name()),
            client_port: Some(CLIENT_PORT),
            selector: Some(serving_selector(self.name())),
            members: Some(MemberNames { ready: names(true), unready: names(false) }),
            leader: situation.current().find(|member| member.is_leader).map(|member| member.name.clone()),
            current_version: Some(self.record.version.clone()),
            target_version: Some(if self.record.version == version { "" } else { version }.into()),
            conditions: Some(match self.owner.kind {
                Kind::CLUSTER => history(earlier, situation, &findings),
                _ => conditions(&earlier, &findings),
            }),
            backup_service_status: Some(snapshots).filter(|it| *it != SnapshotsStatus::default()),
        };
        self.owner.set_status(status).await?;
        let absent_for =
            clocks.time(&format!("{}/absence", self.owner.uid()), absence.as_deref(), Instant::now());
        let absence = absence.filter(|_| absent_for > Some(RESTART_TIME));
        for (reason, message) in
            [("InvalidSpec", &self.objection), ("QuorumLost", &loss), ("MemberUnhealthy", &absence)]
        {
            // One Event for each problem, and not one for each pass.
            let subject = format!("{}/Event {reason}", self.owner.uid());
            if clocks.is_new(&subject, message.as_deref(), Instant::now())
                && let Some(message) = message
            {
                self.owner.warn(reason, message).await;
            }
        }
        for (at, (check, message)) in unmended.iter().enumerate() {
            // Several members may have the same problem.
            let nth = unmended[..at].iter().filter(|(earlier, _)| earlier == check).count();
            if clocks.is_new(&format!("{}/Event {check} {nth}", self.owner.uid()), Some(""), Instant::now()) {
                self.owner.warn("Problem", message).await;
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
                None if situation.has_quorum()
                    && healthy > 0
                    && !situation.current().any(|member| member.is_hidden) =>
                {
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

/// Which members are not healthy, and what comes next.
fn absence(situation: &Situation) -> Option<String> {
    let absent = situation.current().filter(|member| member.stage == Stage::Member && !member.is_healthy);
    let names = Vec::from_iter(absent.map(|member| &member.name[..])).join(" and ");
    (!names.is_empty()).then(|| {
        format!("not healthy: {names}; a member is replaced unless it returns within spec.lostAfterSeconds")
    })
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

fn conditions(earlier: &[ClusterCondition], findings: &[Finding]) -> Vec<ClusterCondition> {
    let condition = |(name, holds, reason, message): &Finding| {
        let (status, message) =
            (Some(if *holds { "True" } else { "False" }.to_owned()), Some(message.clone()));
        let same_status = earlier.iter().find(|old| old.name == *name && old.status == status);
        let same_message = same_status.filter(|old| old.message == message);
        ClusterCondition {
            name: name.to_string(),
            status,
            reason: reason.to_string(),
            message,
            last_transition_time: same_status
                .map_or_else(|| Some(now()), |old| old.last_transition_time.clone()),
            last_update_time: same_message.map_or_else(|| Some(now()), |old| old.last_update_time.clone()),
            transition_time: None,
        }
    };
    findings.iter().map(condition).collect()
}

/// A `Cluster`'s conditions are the things that it has done, the latest last.
fn history(
    mut history: Vec<ClusterCondition>,
    situation: &Situation,
    findings: &[Finding],
) -> Vec<ClusterCondition> {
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
        doing.filter(|(name, _)| history.last().is_none_or(|last| last.name != *name))
    {
        history.push(ClusterCondition {
            name: name.into(),
            reason: reason.into(),
            transition_time: Some(now()),
            ..ClusterCondition::default()
        });
    }
    history.split_off(history.len().saturating_sub(LONGEST_HISTORY))
}
