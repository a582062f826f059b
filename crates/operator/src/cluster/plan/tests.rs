use super::{Step::*, *};
use crate::{
    pod::Condition,
    task::{Source, Store},
};

fn healthy(name: char) -> Seat {
    let pod = Condition { is_ready: true, is_running: true, has_run: true, ..Condition::default() };
    let listing = Listing::Voter;
    Seat { name: name.into(), pod: Some(pod), listing, answers: true, is_healthy: true, ..Seat::default() }
}

/// Each letter is a healthy member, and the first leads.
fn sound(names: &str, size: usize) -> Situation {
    let mut seats = Vec::from_iter(names.chars().map(healthy));
    seats[0].is_leader = true;
    let quorum = Quorum::Seen { voters: seats.len(), strays: Vec::new() };
    Situation { size, is_founded: true, seats, quorum, ..Situation::default() }
}

fn silence(seat: &mut Seat) {
    (seat.answers, seat.is_healthy, seat.is_leader) = (false, false, false);
    seat.pod = Some(Condition { has_run: true, ..Condition::default() });
}

/// Of three, only `a` is left.
fn without_quorum(recovery: Recovery, is_overdue: bool, survival: Survival) -> Situation {
    let mut situation =
        Situation { recovery, quorum: Quorum::Lost { is_overdue, survival }, ..sound("abc", 3) };
    situation.seats[1..].iter_mut().for_each(silence);
    situation
}

fn seed(order: &str) -> Seed {
    Seed { source: Source::Snapshot(Store::default()), order: order.into() }
}

#[test]
fn a_new_cluster_gets_all_its_members_at_once_unless_it_is_to_be_restored() {
    let mut situation = Situation { size: 3, ..Situation::default() };
    assert_eq!(plan(&situation), [Add(3)]);
    assert_eq!(plan(&Situation { failed_order: Some("r".into()), ..situation.clone() }), []);
    assert_eq!(
        plan(&Situation { first_source: Some(seed("").source), ..situation.clone() }),
        [Sow(seed(""))]
    );
    situation.seats =
        ["a", "b", "c"].map(|it| Seat { name: it.into(), stage: Stage::Joining, ..Seat::default() }).into();
    assert_eq!(plan(&situation), ["a", "b", "c"].map(|name| Start(name.into())));
}

#[test]
fn the_leader_is_the_last_to_go_or_to_restart() {
    assert_eq!(plan(&sound("abc", 3)), []);
    assert_eq!(plan(&sound("abc", 5)), [Add(2)]);
    let mut shrinking = sound("abc", 1);
    (shrinking.seats[0].is_leader, shrinking.seats[2].is_leader) = (false, true);
    assert_eq!(plan(&shrinking), [Dismiss("b".into())]);

    let mut upgrading = sound("abc", 3);
    upgrading.seats.iter_mut().for_each(|seat| seat.is_outdated = true);
    for (at, name) in [(1, "b"), (2, "c"), (0, "a")] {
        assert_eq!(plan(&upgrading), [Restart(name.into())]);
        (upgrading.seats[at].is_outdated, upgrading.seats[at].is_healthy) = (false, false);
        assert_eq!(plan(&upgrading), [], "while {name} starts");
        upgrading.seats[at].is_healthy = true;
    }
}

#[test]
fn a_lost_member_goes_only_once_its_replacement_votes() {
    let mut situation = sound("abc", 3);
    silence(&mut situation.seats[2]);
    assert_eq!(plan(&situation), []);
    situation.seats[2].is_lost = true;
    assert_eq!(plan(&situation), [Add(1)]);
    let new = Seat { stage: Stage::Joining, listing: Listing::Learner, is_healthy: false, ..healthy('d') };
    situation.seats.push(new);
    assert_eq!(plan(&situation), []);
    situation.seats[3] = healthy('d');
    assert_eq!(plan(&situation), [Dismiss("c".into())]);
}

#[test]
fn no_healthy_member_is_stopped_while_that_would_leave_too_few() {
    let flaws: [fn(&mut Seat); 6] = [
        |_| {},
        silence,
        |seat| (silence(seat), seat.is_lost = true).0,
        |seat| seat.is_outdated = true,
        |seat| seat.volume = Volume::Outdated,
        |seat| (seat.stage, seat.listing, seat.is_healthy) = (Stage::Joining, Listing::Learner, false),
    ];
    let mut stops = 0;
    for (size, case) in (1..=5).flat_map(|size| (0..6usize.pow(4)).map(move |case| (size, case))) {
        let mut situation = sound("abcd", size);
        (0..).zip(&mut situation.seats).for_each(|(at, seat)| flaws[case / 6usize.pow(at) % 6](seat));
        for step in plan(&situation) {
            let (name, least) = match &step {
                Dismiss(name) => (name, size + 1),
                Restart(name) => (name, situation.seats.len()),
                Discard(name) => (name, usize::MAX),
                _ => continue,
            };
            let is_healthy = situation.seats.iter().any(|seat| seat.name == *name && seat.is_healthy);
            assert!(!is_healthy || situation.healthy() >= least, "{step:?} in {situation:?}");
            stops += usize::from(is_healthy);
        }
    }
    assert!(stops > 100);
}

#[test]
fn a_missing_pod_is_made_again_whatever_else_is_to_be_done() {
    let mut situation = sound("abc", 5);
    (situation.seats[2].pod, situation.seats[2].is_healthy) = (None, false);
    assert_eq!(plan(&situation), [Start("c".into()), Add(2)]);
}

#[test]
fn members_that_cannot_be_asked_are_only_confirmed() {
    let mut situation = Situation { quorum: Quorum::Hidden(None), ..sound("abc", 1) };
    assert_eq!(plan(&situation), []);
    situation.seats[1].stage = Stage::Joining;
    assert_eq!(plan(&situation), [Confirm("b".into())]);
}

#[test]
fn a_quorum_is_recovered_only_where_allowed_overdue_and_clear() {
    let best = || Survival::Best("a".into());
    assert_eq!(plan(&without_quorum(Recovery::Never, true, best())), []);
    assert_eq!(plan(&without_quorum(Recovery::Survivor, false, best())), []);
    assert_eq!(plan(&without_quorum(Recovery::SurvivorOrBackup, true, Survival::Unclear("".into()))), []);

    let mut situation = without_quorum(Recovery::Survivor, true, best());
    assert_eq!(plan(&situation), [Abandon(vec!["b".into(), "c".into()])]);
    situation.seats[1..].iter_mut().for_each(|seat| seat.stage = Stage::Abandoned);
    assert_eq!(plan(&situation), [Clear("b".into()), Clear("c".into())]);
    situation.seats.truncate(1);
    assert_eq!(plan(&situation), [Recover("a".into())]);
}

#[test]
fn a_backup_is_used_only_where_nobody_has_survived() {
    let backed_up = |recovery, survival| {
        plan(&Situation { backup: Some(seed("").source), ..without_quorum(recovery, true, survival) })
    };
    assert_eq!(backed_up(Recovery::Survivor, Survival::None), []);
    assert_eq!(backed_up(Recovery::SurvivorOrBackup, Survival::None), [Sow(seed(""))]);
    assert!(matches!(backed_up(Recovery::SurvivorOrBackup, Survival::Best("a".into()))[..], [Abandon(_)]));
}

#[test]
fn the_members_stay_until_the_restored_one_is_ready_and_it_serves_once_they_are_gone() {
    let mut situation = Situation { order: Some(seed("uid")), ..sound("abc", 3) };
    assert_eq!(plan(&situation), [Sow(seed("uid"))]);
    situation.seed = Some(seed("uid"));
    situation.seats.push(Seat { name: "s".into(), stage: Stage::Seed, ..Seat::default() });
    assert_eq!(plan(&situation), [Start("s".into())]);
    situation.seats[3] = Seat { stage: Stage::Seed, is_hidden: true, ..healthy('s') };
    assert_eq!(plan(&situation), [Switch]);
    situation.seats[3].answers = false;
    assert_eq!(plan(&situation), []);
    assert_eq!(plan(&Situation { order: None, ..situation }), [CancelSeed]);

    let mut switched = sound("sa", 3);
    (switched.seats[0].is_hidden, switched.seats[1].stage) = (true, Stage::Abandoned);
    assert_eq!(plan(&switched), [Clear("a".into())]);
    switched.seats.pop();
    assert_eq!(plan(&switched), [Admit("s".into())]);
}
