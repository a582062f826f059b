//! Restores in any order, and recovery among machines whose clocks disagree, end in one cluster with the data.

use std::sync::Arc;

use quorate_folder::Restoration;
use quorate_harness::request::put;
use quorate_machine::{Machine, Operation};
use quorate_proto::quoratepb::RecoverRequest;
use quorate_store::Folder;
use tokio::time::sleep;

use super::{SECOND, log_if_asked, lost_copies::LONG_LOG, seeds};
use crate::{
    host::{Death, Host},
    member::Flags,
    world::{World, simulate, until},
};

/// As `quorate restore` leaves a disk.
fn restore(host: &Host) {
    let dir = host.disk().dir();
    let mut machine = Machine::empty(&Folder::new(dir.child("store").unwrap()).unwrap()).unwrap();
    machine.apply(Operation::Put(put("restored", "value"))).unwrap();
    Restoration::seal(&dir, machine, 1).unwrap();
}

async fn assert_one_cluster_with(world: &World, key: &str) {
    let birth =
        |host: &Arc<Host>| host.node().filter(|node| node.is_ready()).map(|node| node.state().members.birth);
    until("all are in one cluster", || {
        let births = Vec::from_iter(world.hosts().iter().map(birth));
        births.iter().all(|birth| birth.is_some() && *birth == births[0])
    })
    .await;
    for address in world.addresses() {
        assert!(world.client(address).value(key).await.is_some(), "LostWrite: m{address} lacks {key}");
    }
}

/// Any members but none are restored, and each starts at once or some seconds later.
pub(super) fn restore_in_any_order(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    log_if_asked();
    simulate(seed, planted, async {
        let world = World::new([3, 3, 5][seed as usize % 3], LONG_LOG);
        let mut hosts = world.hosts();
        hosts[..fastrand::usize(1..=hosts.len())].iter().for_each(|host| restore(host));
        fastrand::shuffle(&mut hosts);
        for host in hosts {
            host.start();
            sleep(SECOND / 100 * [0, 0, 1, 10, 400][fastrand::usize(..5)]).await;
        }
        assert_one_cluster_with(&world, "restored").await;
    })
}

#[test]
fn restores_in_any_order_make_one_cluster() {
    for seed in seeds(30) {
        restore_in_any_order(seed, None).unwrap_or_else(|violation| panic!("{violation} (seed {seed})"));
    }
}

#[test]
fn replicas_that_were_each_restored_make_one_cluster() {
    let play = async || {
        let world = World::new(0, LONG_LOG);
        for place in 0..3 {
            let discovery = Some((Arc::new(|| Some(Vec::from_iter(0..3_usize))) as _, 3));
            let host = world.add_host(Flags { discovery, initial_cluster: vec![place], ..Flags::default() });
            if place == 0 || fastrand::u8(..4) > 0 {
                restore(&host);
            }
        }
        for host in world.hosts() {
            host.start();
            sleep(SECOND * [0, 0, 1, 10][fastrand::usize(..4)]).await;
        }
        assert_one_cluster_with(&world, "restored").await;
    };
    for seed in seeds(8) {
        simulate(seed, None, play()).unwrap_or_else(|violation| panic!("{violation} (seed {seed})"));
    }
}

/// Each process's clock is off by up to a minute. The lost majority returns together.
pub(super) fn recover_among_skewed_clocks(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    log_if_asked();
    simulate(seed, planted, async {
        let world = World::new(3, LONG_LOG);
        world.heal();
        world.all_ready().await;
        let leader = world.leader().unwrap();
        let (survivor, lost) = ((leader + 1) % 3, [leader, (leader + 2) % 3]);
        world.client(survivor).put("kept", "").await;
        // The survivor lags by a write, as a follower may at any moment.
        world.isolate(survivor);
        world.client(leader).put("given up", "").await;
        lost.into_iter().for_each(|address| world.host(address).stop(Death::Kill));
        world.network.heal();

        let birth = || world.host(survivor).node().map(|node| node.state().members.birth);
        let former = birth().unwrap();
        sleep(3 * SECOND).await;
        // The restart may cut off the answer.
        world.client(survivor).try_call(RecoverRequest { birth: former }).await.ok();
        until("it has recovered", || {
            birth().is_some_and(|now| now != former) && world.host(survivor).is_ready()
        })
        .await;
        world.heal();
        assert_one_cluster_with(&world, "kept").await;
    })
}

#[test]
fn a_lost_majority_gives_way_to_a_recovery_whatever_the_clocks_say() {
    for seed in seeds(10) {
        recover_among_skewed_clocks(seed, None)
            .unwrap_or_else(|violation| panic!("{violation} (seed {seed})"));
    }
}
