use super::{Step::*, *};
use crate::{
    pod::Condition,
    task::{Source, Store},
};

fn healthy(name: char) -> MemberState {
    let pod = Condition { is_ready: true, is_running: true, has_run: true, ..Condition::default() };
    let listing = Listing::Voter;
    MemberState {
        name: name.into(),
        pod: Some(pod),
        listing,
        answers: true,
        is_healthy: true,
        ..MemberState::default()
    }
}

/// Each letter is a healthy member, and the first leads.
fn sound(names: &str, size: usize) -> Situation {
    let mut members = Vec::from_iter(names.chars().map(healthy));
    members[0].is_leader = true;
    let quorum = Quorum::Seen { voters: members.len(), strays: Vec::new() };
    Situation { size, is_founded: true, members, quorum, ..Situation::default() }
}

fn silence(member: &mut MemberState) {
    (member.answers, member.is_healthy, member.is_leader) = (false, false, false);
    member.pod = Some(Condition { has_run: true, ..Condition::default() });
}

/// Of three, only `a` is left.
fn without_quorum(recovery: Recovery, is_overdue: bool, survival: Survival) -> Situation {
    let mut situation =
        Situation { recovery, quorum: Quorum::Lost { is_overdue, survival }, ..sound("abc", 3) };
    situation.members[1..].iter_mut().for_each(silence);
    situation
}

fn restore(order: &str) -> Restore {
    Restore { source: Source::Snapshot(Store::default()), order: order.into() }
}

#[test]
fn a_new_cluster_gets_all_its_members_at_once_unless_it_is_to_be_restored() {
    let mut situation = Situation { size: 3, ..Situation::default() };
    assert_eq!(plan(&situation), [Add(3)]);
    assert_eq!(plan(&Situation { failed_order: Some("r".into()), ..situation.clone() }), []);
    assert_eq!(
        plan(&Situation { first_source: Some(restore("").source), ..situation.clone() }),
        [BeginRestore(restore(""))]
    );
    situation.members = ["a", "b", "c"]
        .map(|it| MemberState { name: it.into(), stage: Stage::Joining, ..MemberState::default() })
        .into();
    assert_eq!(plan(&situation), ["a", "b", "c"].map(|name| Start(name.into())));
}

#[test]
fn the_leader_is_the_last_to_go_or_to_restart() {
    assert_eq!(plan(&sound("abc", 3)), []);
    assert_eq!(plan(&sound("abc", 5)), [Add(2)]);
    let mut shrinking = sound("abc", 1);
    (shrinking.members[0].is_leader, shrinking.members[2].is_leader) = (false, true);
    assert_eq!(plan(&shrinking), [Dismiss("b".into())]);

    let mut upgrading = sound("abc", 3);
    upgrading.members.iter_mut().for_each(|member| member.is_outdated = true);
    for (at, name) in [(1, "b"), (2, "c"), (0, "a")] {
        assert_eq!(plan(&upgrading), [Restart(name.into())]);
        (upgrading.members[at].is_outdated, upgrading.members[at].is_healthy) = (false, false);
        assert_eq!(plan(&upgrading), [], "while {name} starts");
        upgrading.members[at].is_healthy = true;
    }
}

#[test]
fn a_lost_member_goes_only_once_its_replacement_votes() {
    let mut situation = sound("abc", 3);
    silence(&mut situation.members[2]);
    assert_eq!(plan(&situation), []);
    situation.members[2].is_lost = true;
    assert_eq!(plan(&situation), [Add(1)]);
    let new =
        MemberState { stage: Stage::Joining, listing: Listing::Learner, is_healthy: false, ..healthy('d') };
    situation.members.push(new);
    assert_eq!(plan(&situation), []);
    situation.members[3] = healthy('d');
    assert_eq!(plan(&situation), [Dismiss("c".into())]);
}

#[test]
fn no_healthy_member_is_stopped_while_that_would_leave_too_few() {
    let flaws: [fn(&mut MemberState); 6] = [
        |_| {},
        silence,
        |member| (silence(member), member.is_lost = true).0,
        |member| member.is_outdated = true,
        |member| member.volume = Volume::Outdated,
        |member| {
            (member.stage, member.listing, member.is_healthy) = (Stage::Joining, Listing::Learner, false)
        },
    ];
    let mut stops = 0;
    for (size, case) in (1..=5).flat_map(|size| (0..6usize.pow(4)).map(move |case| (size, case))) {
        let mut situation = sound("abcd", size);
        (0..).zip(&mut situation.members).for_each(|(at, member)| flaws[case / 6usize.pow(at) % 6](member));
        for step in plan(&situation) {
            let (name, least) = match &step {
                Dismiss(name) => (name, size + 1),
                Restart(name) => (name, situation.members.len()),
                Discard(name) => (name, usize::MAX),
                _ => continue,
            };
            let is_healthy = situation.members.iter().any(|member| member.name == *name && member.is_healthy);
            assert!(!is_healthy || situation.healthy() >= least, "{step:?} in {situation:?}");
            stops += usize::from(is_healthy);
        }
    }
    assert!(stops > 100);
}

#[test]
fn a_missing_pod_is_made_again_whatever_else_is_to_be_done() {
    let mut situation = sound("abc", 5);
    (situation.members[2].pod, situation.members[2].is_healthy) = (None, false);
    assert_eq!(plan(&situation), [Start("c".into()), Add(2)]);
}

#[test]
fn members_that_cannot_be_asked_are_only_confirmed() {
    let mut situation = Situation { quorum: Quorum::Hidden(None), ..sound("abc", 1) };
    assert_eq!(plan(&situation), []);
    situation.members[1].stage = Stage::Joining;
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
    situation.members[1..].iter_mut().for_each(|member| member.stage = Stage::Abandoned);
    assert_eq!(plan(&situation), [Clear("b".into()), Clear("c".into())]);
    situation.members.truncate(1);
    assert_eq!(plan(&situation), [Recover("a".into())]);
}

#[test]
fn a_backup_is_used_only_where_nobody_has_survived() {
    let backed_up = |recovery, survival| {
        plan(&Situation { backup: Some(restore("").source), ..without_quorum(recovery, true, survival) })
    };
    assert_eq!(backed_up(Recovery::Survivor, Survival::None), []);
    assert_eq!(backed_up(Recovery::SurvivorOrBackup, Survival::None), [BeginRestore(restore(""))]);
    assert!(matches!(backed_up(Recovery::SurvivorOrBackup, Survival::Best("a".into()))[..], [Abandon(_)]));
}

#[test]
fn the_members_stay_until_the_restored_one_is_ready_and_it_serves_once_they_are_gone() {
    let mut situation = Situation { order: Some(restore("uid")), ..sound("abc", 3) };
    assert_eq!(plan(&situation), [BeginRestore(restore("uid"))]);
    situation.restore = Some(restore("uid"));
    situation.members.push(MemberState {
        name: "s".into(),
        stage: Stage::Restoring,
        ..MemberState::default()
    });
    assert_eq!(plan(&situation), [Start("s".into())]);
    situation.members[3] = MemberState { stage: Stage::Restoring, is_hidden: true, ..healthy('s') };
    assert_eq!(plan(&situation), [Switch]);
    situation.members[3].answers = false;
    assert_eq!(plan(&situation), []);
    assert_eq!(plan(&Situation { order: None, ..situation }), [CancelRestore]);

    let mut switched = sound("sa", 3);
    (switched.members[0].is_hidden, switched.members[1].stage) = (true, Stage::Abandoned);
    assert_eq!(plan(&switched), [Clear("a".into())]);
    switched.members.pop();
    assert_eq!(plan(&switched), [Admit("s".into())]);
}

#[test]
fn a_dead_member_is_withdrawn_while_its_pod_passes_for_ready() {
    let mut situation = sound("abc", 3);
    let member = &mut situation.members[1];
    (member.is_dead, member.is_healthy, member.answers) = (true, false, false);
    assert_eq!(plan(&situation), [Withdraw("b".into())]);
    silence(&mut situation.members[1]);
    assert_eq!(plan(&situation), []);
}
