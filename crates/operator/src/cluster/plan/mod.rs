//! What to do next about a cluster. It depends on the facts alone, so it can be tested without Kubernetes.

mod situation;
#[cfg(test)]
mod tests;

pub(super) use situation::{Listing, Quorum, Seat, Situation, Survival, Volume};

use super::{
    record::{Seed, Stage},
    spec::Recovery,
};

/// Most name a member.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    /// Record that many new members.
    Add(usize),
    /// Have the cluster list it as a learner.
    Enlist(String),
    /// Make its pod, and its claim if that is missing.
    Start(String),
    /// Record that it votes.
    Confirm(String),
    /// Evict its pod, which serves.
    Restart(String),
    /// Delete its pod, which does not.
    Discard(String),
    /// Remove it from the cluster.
    Dismiss(String),
    DismissStray(String, u64),
    Abandon(Vec<String>),
    /// Delete its pod, and then deal with its claim and forget it.
    Clear(String),
    Recover(String),
    Sow(Seed),
    CancelSeed,
    /// Make the seed the only member.
    Switch,
    /// Put its pod in the Services.
    Admit(String),
}

pub(super) fn plan(situation: &Situation) -> Vec<Step> {
    let leaving =
        situation.seats.iter().filter(|seat| matches!(seat.stage, Stage::Removed | Stage::Abandoned));
    let mut steps = Vec::from_iter(leaving.map(|seat| Step::Clear(seat.name.clone())));
    // Until those have stopped, they may be a cluster of their own.
    let is_cleared = situation.seats.iter().all(|seat| seat.stage != Stage::Abandoned);
    let decided = is_cleared.then(|| decide(situation)).flatten();
    // A change that keeps failing must not keep members from their pods.
    let is_compatible = |step: &Step| match &decided {
        None => true,
        Some(Step::Abandon(_) | Step::CancelSeed | Step::Switch) => false,
        Some(decided) => matches!(step, Step::Start(name) if *decided != Step::Dismiss(name.clone())),
    };
    steps.extend(
        situation.seats.iter().filter_map(|seat| keep_running(situation, seat)).filter(is_compatible),
    );
    steps.extend(decided);
    steps
}

/// The one change that is made at a time.
fn decide(situation: &Situation) -> Option<Step> {
    let (wanted, hidden) = (wanted_seed(situation), situation.current().find(|seat| seat.is_hidden));
    match (situation.seed_seat(), wanted) {
        _ if hidden.is_some() => return hidden.map(|seat| Step::Admit(seat.name.clone())),
        (Some(_), wanted) if wanted != situation.seed => return Some(Step::CancelSeed),
        // One that an `EtcdRestore` has asked for fails that instead.
        (Some(seat), _) if seat.is_lost && situation.order.is_none() => return Some(Step::CancelSeed),
        (Some(seat), _) => return (seat.is_ready() && seat.answers).then_some(Step::Switch),
        (None, Some(wanted)) => return Some(Step::Sow(wanted)),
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
            let silent = names(situation.current().filter(|seat| !seat.answers));
            Some(if silent.is_empty() { Step::Recover(best.clone()) } else { Step::Abandon(silent) })
        }
        // Only a voter is ready. Until it is recorded as one, neither its pod nor its claim is protected.
        Quorum::Hidden(_) => {
            let voter = situation.current().find(|seat| seat.stage == Stage::Joining && seat.is_ready());
            voter.map(|seat| Step::Confirm(seat.name.clone()))
        }
        Quorum::Lost { .. } => None,
    }
}

fn names<'a>(seats: impl Iterator<Item = &'a Seat>) -> Vec<String> {
    seats.map(|seat| seat.name.clone()).collect()
}

fn wanted_seed(situation: &Situation) -> Option<Seed> {
    let source = match &situation.quorum {
        _ if !situation.is_founded => {
            situation.first_source.clone().filter(|_| situation.current().count() == 0)
        }
        // A new operator's clock has yet to run out on a seed that the last one has sown.
        Quorum::Lost { is_overdue, survival: Survival::None }
            if situation.recovery == Recovery::SurvivorOrBackup =>
        {
            situation
                .backup
                .clone()
                .filter(|_| *is_overdue || situation.seed.as_ref().is_some_and(|it| it.order.is_empty()))
        }
        _ => None,
    };
    situation.order.clone().or(source.map(|source| Seed { source, order: String::new() }))
}

fn found(situation: &Situation) -> Option<Step> {
    let founders = situation.current();
    let (count, started) = (
        founders.clone().count(),
        founders.clone().filter(|it| it.pod.as_ref().is_some_and(|pod| pod.has_run)),
    );
    let is_unwanted = count != situation.size || founders.clone().any(|seat| seat.volume == Volume::Outdated);
    match count {
        // Clients that expect their data must not find an empty cluster.
        0 => situation.failed_order.is_none().then_some(Step::Add(situation.size)),
        _ if is_unwanted && started.count() <= count / 2 => Some(Step::Abandon(names(founders))),
        _ => None,
    }
}

fn follow_list(situation: &Situation) -> Option<Step> {
    situation.current().find_map(|seat| match (seat.stage, seat.listing) {
        (Stage::Joining, Listing::Absent) => Some(Step::Enlist(seat.name.clone())),
        (Stage::Joining, Listing::Voter) if seat.is_healthy => Some(Step::Confirm(seat.name.clone())),
        (Stage::Member, Listing::Absent) => Some(Step::Abandon(vec![seat.name.clone()])),
        _ => None,
    })
}

/// A voter goes only when as many as the spec asks for are healthy without it.
fn resize(situation: &Situation) -> Option<Step> {
    let (size, sound) = (situation.size, situation.current().filter(|seat| !seat.is_lost));
    let is_untried = |seat: &Seat| seat.stage == Stage::Joining && seat.listing == Listing::Learner;
    // The worn are replaced one at a time.
    let staying = sound.clone().count() - usize::from(sound.clone().any(|seat| situation.is_worn(seat)));
    let is_needless =
        |seat: &&Seat| is_untried(seat) && (seat.is_lost || staying > size || situation.is_worn(seat));
    let worth = |seat: &&Seat| {
        (!seat.is_lost, !situation.is_worn(seat), seat.is_healthy, !seat.is_outdated, seat.is_leader)
    };
    let is_spare = |seat: &&Seat| situation.healthy() - usize::from(seat.is_healthy) >= size;
    let least = situation.current().rev().filter(|seat| !is_untried(seat)).min_by_key(worth);
    match situation.current().rfind(is_needless).or(least.filter(is_spare)) {
        Some(seat) => Some(Step::Dismiss(seat.name.clone())),
        None => (staying < size).then(|| Step::Add(size - staying)),
    }
}

fn upgrade(situation: &Situation) -> Option<Step> {
    let is_whole = situation.current().count() == situation.size && situation.healthy() == situation.size;
    let outdated =
        situation.current().filter(|seat| is_whole && seat.is_outdated && !situation.is_worn(seat));
    outdated.min_by_key(|seat| seat.is_leader).map(|seat| Step::Restart(seat.name.clone()))
}

fn keep_running(situation: &Situation, seat: &Seat) -> Option<Step> {
    let Some(pod) = &seat.pod else {
        let is_expected =
            seat.stage == Stage::Seed || (seat.stage.is_current() && seat.listing != Listing::Absent);
        return (is_expected && seat.volume != Volume::Terminating).then(|| Step::Start(seat.name.clone()));
    };
    let is_spared =
        matches!(situation.quorum, Quorum::Seen { voters, .. } if situation.healthy() > voters / 2);
    let is_overdue = matches!(situation.quorum, Quorum::Lost { is_overdue: true, .. });
    let keeps_data =
        !seat.is_ephemeral() || !pod.has_run || !situation.is_founded || seat.stage == Stage::Seed;
    // The new spec may be what mends it.
    let is_mendable = seat.is_outdated
        && !seat.is_healthy
        && (is_spared || (keeps_data && (!pod.is_running || is_overdue)));
    let is_ours = (seat.stage.is_current() || seat.stage == Stage::Seed) && !pod.is_terminating;
    (is_ours && (pod.is_finished || is_mendable)).then(|| Step::Discard(seat.name.clone()))
}
