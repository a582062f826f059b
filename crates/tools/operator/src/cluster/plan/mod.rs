//! What to do next about a cluster. It depends on the facts alone, so it can be tested without Kubernetes.

mod situation;
#[cfg(test)]
mod tests;

pub(super) use situation::{Listing, MemberState, Quorum, Situation, Survival, Volume};

use super::record::{Restore, Stage};
use crate::resources::Recovery;

/// One action. A `String` in it is the name of a member.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Record that many new members.
    Add(usize),
    /// Add the member to the cluster as a learner, and start its pod.
    Enlist(String),
    /// Create the member's pod, and its claim if that is missing.
    Start(String),
    /// Record that the member has become a voter.
    Confirm(String),
    /// Evict the pod of a healthy member, so that it comes back with the new spec.
    Restart(String),
    /// Delete a pod that does not serve, so that it is made anew.
    Discard(String),
    /// Remove the member from the cluster.
    Dismiss(String),
    /// Remove a member that the cluster lists and the record does not, by its id.
    DismissStray(String, u64),
    /// Give these members up without asking the cluster, and keep their claims.
    Abandon(Vec<String>),
    /// Delete the pod of a member that has left. Once that is gone, delete its claim or set it aside, and drop it from
    /// the record.
    Clear(String),
    /// Have this survivor go on as a cluster of one.
    Recover(String),
    /// Record a member that is to be made from a backup, beside the present ones.
    BeginRestore(Restore),
    CancelRestore,
    /// Make the restored member the only one, and abandon the others.
    Switch,
    /// Label the member's pod so that the Services select it.
    Admit(String),
    /// Mark the pod of a dead member as not ready, so that clients are no longer sent to it.
    Withdraw(String),
}

pub(super) fn plan(situation: &Situation) -> Vec<Step> {
    let dead = situation.current().filter(|member| member.is_dead && member.is_ready());
    let mut steps = Vec::from_iter(dead.map(|member| Step::Withdraw(member.name.clone())));
    let leaving =
        situation.members.iter().filter(|member| matches!(member.stage, Stage::Removed | Stage::Abandoned));
    steps.extend(leaving.map(|member| Step::Clear(member.name.clone())));
    // Abandoned members may still form a cluster of their own, so nothing is decided until they have stopped.
    let is_cleared = situation.members.iter().all(|member| member.stage != Stage::Abandoned);
    let decided = is_cleared.then(|| decide(situation)).flatten();
    // Missing pods are started beside the decided step, so that a step which keeps failing does not keep members down.
    let is_compatible = |step: &Step| match &decided {
        None => true,
        Some(Step::Abandon(_) | Step::CancelRestore | Step::Switch) => false,
        Some(decided) => matches!(step, Step::Start(name) if *decided != Step::Dismiss(name.clone())),
    };
    steps.extend(
        situation.members.iter().filter_map(|member| keep_running(situation, member)).filter(is_compatible),
    );
    steps.extend(decided);
    steps
}

/// Chooses the next change to the cluster, of which there is one at a time.
fn decide(situation: &Situation) -> Option<Step> {
    let (wanted, hidden) = (wanted_restore(situation), situation.current().find(|member| member.is_hidden));
    match (situation.restored_member(), wanted) {
        _ if hidden.is_some() => return hidden.map(|member| Step::Admit(member.name.clone())),
        (Some(_), wanted) if wanted != situation.restore => return Some(Step::CancelRestore),
        // A restored member that does not start is given up. If an `EtcdRestore` has asked for it, that is marked as
        // failed first.
        (Some(member), _) if member.is_lost && situation.order.is_none() => return Some(Step::CancelRestore),
        (Some(member), _) => return (member.is_ready() && member.answers).then_some(Step::Switch),
        (None, Some(wanted)) => return Some(Step::BeginRestore(wanted)),
        (None, None) => {}
    }
    match &situation.quorum {
        _ if !situation.is_founded => found(situation),
        Quorum::Seen { strays, .. } => {
            let stray = strays.first().map(|(name, id)| Step::DismissStray(name.clone(), *id));
            follow_list(situation).or(stray).or_else(|| resize(situation)).or_else(|| upgrade(situation))
        }
        Quorum::Lost { is_overdue: true, survival: Survival::Best(best) }
            if situation.recovery != Recovery::Never =>
        {
            let silent = names(situation.current().filter(|member| !member.answers));
            Some(if silent.is_empty() { Step::Recover(best.clone()) } else { Step::Abandon(silent) })
        }
        // The list cannot be had, but only a voter's pod is ready. Until the member is recorded as a voter, neither its
        // pod nor its claim is protected.
        Quorum::Hidden(_) => {
            let voter =
                situation.current().find(|member| member.stage == Stage::Joining && member.is_ready());
            voter.map(|member| Step::Confirm(member.name.clone()))
        }
        Quorum::Lost { .. } => None,
    }
}

fn names<'a>(members: impl Iterator<Item = &'a MemberState>) -> Vec<String> {
    members.map(|member| member.name.clone()).collect()
}

fn wanted_restore(situation: &Situation) -> Option<Restore> {
    let source = match &situation.quorum {
        _ if !situation.is_founded => {
            situation.first_source.clone().filter(|_| situation.current().count() == 0)
        }
        // A restore that is under way stays wanted even if the loss is not overdue, since a new operator's clocks start
        // from zero.
        Quorum::Lost { is_overdue, survival: Survival::None }
            if situation.recovery == Recovery::SurvivorOrBackup =>
        {
            situation
                .backup
                .clone()
                .filter(|_| *is_overdue || situation.restore.as_ref().is_some_and(|it| it.order.is_empty()))
        }
        _ => None,
    };
    situation.order.clone().or(source.map(|source| Restore { source, order: String::new() }))
}

fn found(situation: &Situation) -> Option<Step> {
    let founders = situation.current();
    let (count, started) = (
        founders.clone().count(),
        founders.clone().filter(|it| it.pod.as_ref().is_some_and(|pod| pod.has_run)),
    );
    let is_unwanted =
        count != situation.size || founders.clone().any(|member| member.volume == Volume::Outdated);
    match count {
        // Clients that expect their data must not find an empty cluster.
        0 => situation.failed_order.is_none().then_some(Step::Add(situation.size)),
        _ if is_unwanted && started.count() <= count / 2 => Some(Step::Abandon(names(founders))),
        _ => None,
    }
}

fn follow_list(situation: &Situation) -> Option<Step> {
    situation.current().find_map(|member| match (member.stage, member.listing) {
        (Stage::Joining, Listing::Absent) => Some(Step::Enlist(member.name.clone())),
        (Stage::Joining, Listing::Voter) if member.is_healthy => Some(Step::Confirm(member.name.clone())),
        (Stage::Member, Listing::Absent) => Some(Step::Abandon(vec![member.name.clone()])),
        _ => None,
    })
}

/// A voter goes only when as many as the spec asks for are healthy without it.
fn resize(situation: &Situation) -> Option<Step> {
    let (size, sound) = (situation.size, situation.current().filter(|member| !member.is_lost));
    let is_new_learner =
        |member: &MemberState| member.stage == Stage::Joining && member.listing == Listing::Learner;
    // Of the members that need replacing only one is counted as leaving, so they are replaced one at a time.
    let staying =
        sound.clone().count() - usize::from(sound.clone().any(|member| situation.needs_replacing(member)));
    let is_needless = |member: &&MemberState| {
        is_new_learner(member) && (member.is_lost || staying > size || situation.needs_replacing(member))
    };
    let worth = |member: &&MemberState| {
        (
            !member.is_lost,
            !situation.needs_replacing(member),
            member.is_healthy,
            !member.is_outdated,
            member.is_leader,
        )
    };
    let is_surplus = |member: &&MemberState| situation.healthy() - usize::from(member.is_healthy) >= size;
    let least = situation.current().rev().filter(|member| !is_new_learner(member)).min_by_key(worth);
    match situation.current().rfind(is_needless).or(least.filter(is_surplus)) {
        Some(member) => Some(Step::Dismiss(member.name.clone())),
        None => (staying < size).then(|| Step::Add(size - staying)),
    }
}

fn upgrade(situation: &Situation) -> Option<Step> {
    let is_whole = situation.current().count() == situation.size && situation.healthy() == situation.size;
    let outdated = situation
        .current()
        .filter(|member| is_whole && member.is_outdated && !situation.needs_replacing(member));
    outdated.min_by_key(|member| member.is_leader).map(|member| Step::Restart(member.name.clone()))
}

fn keep_running(situation: &Situation, member: &MemberState) -> Option<Step> {
    let Some(pod) = &member.pod else {
        let is_expected = member.stage == Stage::Restoring
            || (member.stage.is_current() && member.listing != Listing::Absent);
        return (is_expected && member.volume != Volume::Terminating)
            .then(|| Step::Start(member.name.clone()));
    };
    let has_healthy_majority =
        matches!(situation.quorum, Quorum::Seen { voters, .. } if situation.healthy() > voters / 2);
    let is_overdue = matches!(situation.quorum, Quorum::Lost { is_overdue: true, .. });
    let keeps_data =
        !member.is_ephemeral() || !pod.has_run || !situation.is_founded || member.stage == Stage::Restoring;
    // An unhealthy pod with an old spec is made anew, since the new spec may mend it, unless that could lose data or
    // the quorum.
    let is_mendable = member.is_outdated
        && !member.is_healthy
        && (has_healthy_majority || (keeps_data && (!pod.is_running || is_overdue)));
    let is_ours = (member.stage.is_current() || member.stage == Stage::Restoring) && !pod.is_terminating;
    (is_ours && (pod.is_finished || is_mendable)).then(|| Step::Discard(member.name.clone()))
}
