//! When the cluster level rises, and what becomes of members that do not know it.

use quorate_machine::{Level, Operation, Refusal};
use quorate_proto::etcdserverpb::{MemberAddRequest, MoveLeaderRequest};
use tokio::time::sleep;

use super::{SECOND, TUNING, log_if_asked, lost_copies::LONG_LOG};
use crate::{
    faults::is_stop_at_a_rise,
    host::{Death, Exit},
    member::{Flags, Tuning},
    network::{Address, PEER_PORT, url},
    observer::Observer,
    world::{World, simulate, until},
};

/// Plays `script` on a running cluster with a member of each of these releases.
fn mix(
    releases: &[Level],
    tuning: Tuning,
    (seed, planted): (u64, Option<&'static str>),
    is_expected: impl Fn(&Exit) -> bool,
    script: impl AsyncFnOnce(&World),
) -> Result<(), String> {
    log_if_asked();
    simulate(seed, planted, async {
        let world = World::new(releases.len(), tuning);
        world.hosts().iter().zip(releases).for_each(|(host, release)| host.install(*release));
        world.heal();
        let play = async {
            world.all_ready().await;
            script(&world).await
        };
        Observer::watch(&world, |_, exit| *exit == Exit::Removal || is_expected(exit), play).await
    })
    .map_err(|violation| format!("{violation} (seed {seed})"))
}

const ONE_OLD: [Level; 3] = [Level::ONE, Level::TWO, Level::TWO];

async fn assert_stays_at_the_first_level(world: &World) {
    sleep(5 * SECOND).await;
    let mut nodes = world.all_hosts().into_iter().filter_map(|host| host.node());
    assert!(nodes.all(|node| node.state().level == Level::ONE), "it has risen");
}

async fn lead_from(world: &World, address: Address) {
    let target_id = world.host(address).node().unwrap().member_id().0;
    while world.leader() != Some(address) {
        world.ask(MoveLeaderRequest { target_id }).await;
    }
}

/// Returns once the cluster lists a learner at the next address.
async fn add_learner(world: &World) -> Address {
    let address = world.next_address();
    let peer_ur_ls = vec![url(address, PEER_PORT)];
    world.client(1).call(MemberAddRequest { peer_ur_ls, is_learner: true }).await;
    let initial_cluster = [world.addresses(), vec![address]].concat();
    world.add_host(Flags { initial_cluster, existing: true, ..Flags::default() });
    address
}

pub(super) fn a_new_member_leads_an_old_one(planted: Option<&'static str>) -> Result<(), String> {
    mix(
        &ONE_OLD,
        TUNING,
        (0, planted),
        |_| false,
        async |world| {
            lead_from(world, 1).await;
            assert_stays_at_the_first_level(world).await;
        },
    )
}

#[test]
fn an_old_member_holds_the_level_back() {
    a_new_member_leads_an_old_one(None).unwrap();
}

#[test]
fn any_listed_member_holds_the_level_back_until_it_runs_the_new_release() {
    mix(
        &ONE_OLD,
        TUNING,
        (0, None),
        |_| false,
        async |world| {
            assert_stays_at_the_first_level(world).await;
            let learner = world.host(add_learner(world).await);
            // What a member has said before it went down counts for nothing.
            world.host(2).stop(Death::PowerCut);
            world.host(0).upgrade();
            learner.start();
            assert_stays_at_the_first_level(world).await;

            learner.stop(Death::Kill);
            world.host(2).start();
            assert_stays_at_the_first_level(world).await;
            learner.roll_back();
            world.all_ready().await;
            assert_stays_at_the_first_level(world).await;
            learner.upgrade();
            world.all_at(Level::TWO).await;
        },
    )
    .unwrap();
}

/// Refused too soon, it would leave the other without a majority to take its seat away.
#[test]
fn an_old_member_of_two_can_be_removed_and_is_told_so() {
    for seed in 0..6 {
        mix(
            &ONE_OLD[..2],
            TUNING,
            (seed, None),
            |_| false,
            async |world| {
                world.remove_member(0).await;
                world.all_at(Level::TWO).await;
                world.client(1).put("k", "alone").await;
                until("it has stopped", || world.host(0).exits() == [Exit::Removal]).await;
            },
        )
        .unwrap();
    }
}

#[test]
fn a_member_that_goes_back_just_as_the_level_rises_harms_nobody() {
    let mut has_risen = Vec::new();
    for (seed, delay_ms) in (0..).zip([0, 100, 2000]) {
        mix(&ONE_OLD, TUNING, (seed, None), is_stop_at_a_rise, async |world| {
            let workload = world.start_workload();
            let [leader, ..] = world.roles().await;
            let other = if leader == 1 { 2 } else { 1 };
            world.host(0).upgrade();
            until("it runs", || world.host(0).node().is_some()).await;
            sleep(SECOND * delay_ms / 1000).await;
            world.host(other).roll_back();
            sleep(5 * SECOND).await;
            has_risen.push(world.host(0).node().unwrap().state().level == Level::TWO);
            world.client(0).revision().await;
            world.host(other).upgrade();
            world.all_at(Level::TWO).await;
            world.conclude(3, workload).await;
        })
        .unwrap();
    }
    assert!(has_risen.contains(&true) && has_risen.contains(&false), "{has_risen:?}");
}

pub(super) fn a_new_command_is_written_too_early(planted: Option<&'static str>) -> Result<(), String> {
    mix(
        &ONE_OLD,
        LONG_LOG,
        (0, planted),
        |_| false,
        async |world| {
            // So that the old member is the first to apply whatever is logged.
            lead_from(world, 0).await;
            let (host, command) = (world.host(1), Operation::RaiseLevel(Level::TWO.number()));
            let node = host.node().unwrap();
            let write = host.process().unwrap().spawn(async move { node.client().write(command).await });
            let refusal = write.await.unwrap().unwrap().result.err();
            sleep(SECOND).await;
            assert_eq!(refusal, Some(Refusal::LevelTooLow));
        },
    )
}

#[test]
fn a_command_above_the_level_is_refused_and_never_logged() {
    a_new_command_is_written_too_early(None).unwrap();
}

pub(super) fn members_go_back_after_the_rise(planted: Option<&'static str>) -> Result<(), String> {
    mix(
        &[Level::TWO; 3],
        TUNING,
        (0, planted),
        |_| false,
        async |world| {
            world.all_at(Level::TWO).await;
            let [leader, first, second] = world.roles().await;
            let (client, term) = (world.client(leader), world.term(leader));
            let revision = world.leave_behind(first, &client).await;
            world.network.heal();
            world.host(first).roll_back();
            sleep(10 * SECOND).await;
            assert!(!world.host(first).is_ready());
            assert_eq!((world.leader(), world.term(leader)), (Some(leader), term));

            // Now they are a majority of those that the flags name, and still found nothing.
            world.host(second).roll_back();
            sleep(10 * SECOND).await;
            assert!(!world.host(first).is_ready() && !world.host(second).is_ready());
            assert_eq!(world.host(leader).node().unwrap().state().keys.revision().0, revision);
        },
    )
}

#[test]
fn members_that_go_back_after_the_rise_get_nothing_and_disturb_nothing() {
    members_go_back_after_the_rise(None).unwrap();
}

#[test]
fn this_release_stops_with_the_reason_in_a_cluster_that_has_risen_beyond_it() {
    let (next, text) = (Level::HIGHEST.next(), |exit: &Exit| format!("{exit:?}"));
    for (tuning, is_wiped, reason) in [
        (LONG_LOG, true, "this quorate is too old"),
        (LONG_LOG, false, "a rise of the cluster level that only a newer quorate can apply"),
        (TUNING, false, "run the newer quorate that wrote it"),
    ] {
        mix(
            &[next; 3],
            tuning,
            (0, None),
            |exit| text(exit).contains(reason),
            async |world| {
                world.all_at(next).await;
                let (host, client) = (world.host(2), world.client(2));
                for number in 0..10 {
                    client.put("k", [number]).await;
                    sleep(SECOND / 10).await;
                }
                if is_wiped {
                    host.wipe();
                }
                host.install(Level::HIGHEST);
                host.start();
                until("it has stopped twice", || host.exits().len() > 1).await;
            },
        )
        .unwrap();
    }
}
