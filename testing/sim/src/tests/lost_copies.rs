//! Members that lose what they had vouched for, just when that matters.

use quorate_harness::request;
use tokio::time::{sleep, timeout};

use super::{SECOND, TUNING, try_scenario};
use crate::{
    faults::is_log,
    host::{Death, Exit, Host},
    member::Tuning,
    network::Address,
    world::{World, simulate},
};

/// No checkpoint holds what the log loses.
pub(super) const LONG_LOG: Tuning = Tuning { snapshot_count: 10_000, ..TUNING };

/// A write is on two disks of three. One loses it as `lose` says, and the other is away.
/// Returns that other, the member that never had the write, and its revision.
async fn lose_one_of_two_copies(world: &World, lose: impl AsyncFn(&Host)) -> (Address, Address, i64) {
    let [leader, holder, laggard] = world.roles().await;
    world.isolate(laggard);
    world.host(laggard).stop(Death::Kill);
    // Late news of an earlier commit would change the holder's disk too.
    sleep(SECOND / 5).await;
    // The holder is to hear of no commit, so that only its log knows of the write.
    let (client, host) = (world.client(leader), world.host(holder));
    let (changes, acknowledged) = (host.disk().changes(), client.put("k", [1; 1000]));
    let freeze = async {
        while host.disk().changes() < changes + 2 {
            sleep(SECOND / 1000).await;
        }
        world.network.cut(leader, holder);
    };
    let (revision, ()) = tokio::join!(acknowledged, freeze);
    world.host(leader).stop(Death::Kill);
    lose(&host).await;
    world.addresses().into_iter().for_each(|other| world.network.reset(leader, other));
    world.network.heal();
    [holder, laggard].into_iter().for_each(|address| world.host(address).start());
    (leader, laggard, revision)
}

async fn expect_no_loss(world: &World, lose: impl AsyncFn(&Host)) {
    let (_, laggard, revision) = lose_one_of_two_copies(world, lose).await;
    sleep(6 * SECOND).await;
    let read = timeout(2 * SECOND, world.client(laggard).try_call(request::get("k"))).await;
    assert!(
        !matches!(&read, Ok(Ok(found)) if found.kvs.is_empty()),
        "LostWrite: a leader was elected without it"
    );
    assert!(world.agreed_revision().await == revision, "LostWrite: it is gone now that all are back");
}

async fn tear(host: &Host) {
    host.stop(Death::PowerCut);
    assert!(host.disk().lose_end_of_last_write(is_log));
    // Neither a long wait alone nor a start, which erases the evidence, may end the doubt.
    host.start();
    sleep(15 * SECOND).await;
    host.stop(Death::PowerCut);
}

pub(super) async fn a_synced_frame_looks_torn(world: &World, _: u64) {
    expect_no_loss(world, tear).await;
}

pub(super) async fn a_holder_is_wiped(world: &World, _: u64) {
    expect_no_loss(world, async |host| host.wipe()).await;
}

#[test]
fn a_member_whose_last_frame_looks_torn_helps_elect_nobody_who_lacks_it() {
    try_scenario(LONG_LOG, 3, 20, None, a_synced_frame_looks_torn).unwrap();
}

#[test]
fn a_wiped_member_helps_elect_nobody() {
    try_scenario(LONG_LOG, 3, 20, None, a_holder_is_wiped).unwrap();
}

#[test]
fn torn_logs_on_all_members_need_no_operator_even_if_one_stays_down() {
    let script = async |world: &World, seed: u64| {
        let [leader, ..] = world.roles().await;
        let client = world.client(leader);
        let revision = client.put("k", "").await;
        sleep(SECOND).await;
        // No acknowledgement reaches the leader, so the frame is written everywhere and committed nowhere.
        world.addresses().into_iter().for_each(|from| world.network.cut(from, leader));
        timeout(SECOND / 2, client.try_call(request::put("k1", [1; 1000]))).await.unwrap_err();
        for host in world.hosts() {
            host.stop(Death::PowerCut);
            assert!(host.disk().lose_end_of_last_write(is_log));
            world.network.reset(leader, host.address);
        }
        world.network.heal();
        let running = 2 + seed as usize % 2;
        world.hosts()[..running].iter().for_each(|host| host.start());
        sleep(if running == 3 { 2 * SECOND } else { 13 * SECOND }).await;
        assert!(world.leader().is_some());
        assert_eq!(world.client(0).revision().await, revision);
    };
    try_scenario(LONG_LOG, 3, 10, None, script).unwrap();
}

#[test]
fn a_short_log_is_no_damage_on_a_member_that_was_alone_only_at_its_last_checkpoint() {
    let script = async |world: &World, _: u64| {
        for _ in 0..110 {
            world.client(0).put("k", "").await;
        }
        world.add_member(true).await;
        world.add_member(true).await;
        let founder = world.host(0);
        founder.stop(Death::Kill);
        sleep(3 * SECOND).await;
        let revision = world.client(1).put("k", [1; 1000]).await;
        // The whole new term arrives in one frame. Without it, nothing after the checkpoint is known to be committed.
        assert_eq!(world.agreed_revision().await, revision);
        founder.stop(Death::Kill);
        assert!(founder.disk().lose_end_of_last_write(is_log));
        assert_eq!(world.agreed_revision().await, revision);
        assert_eq!(founder.exits(), []);
    };
    try_scenario(Tuning { snapshot_count: 100, ..TUNING }, 1, 5, None, script).unwrap();
}

#[test]
fn a_lone_member_whose_log_lacks_what_it_applied_refuses_to_start() {
    for seed in 0..5 {
        let play = async {
            let world = World::new(1, LONG_LOG);
            world.heal();
            world.all_ready().await;
            // For the cluster level to rise, so that the put is the last entry.
            sleep(SECOND).await;
            world.client(0).put("k", [1; 1000]).await;
            sleep(SECOND).await;
            let host = world.host(0);
            host.stop(Death::Kill);
            assert!(host.disk().lose_end_of_last_write(is_log));
            host.start();
            sleep(5 * SECOND).await;
            let exits = host.exits();
            let names_it =
                |exit: &Exit| matches!(exit, Exit::FailedStart(text) if text.contains("end of the log"));
            assert!(!exits.is_empty() && exits.iter().all(names_it), "{exits:?}");
        };
        super::log_if_asked();
        simulate(seed, None, play).unwrap();
    }
}

#[test]
fn if_a_write_is_lost_all_the_same_its_last_holder_stops_and_keeps_it() {
    for seed in 0..5 {
        let play = async {
            let world = World::new(3, LONG_LOG);
            world.heal();
            world.all_ready().await;
            let (last_holder, laggard, _) = lose_one_of_two_copies(&world, tear).await;
            sleep(20 * SECOND).await;
            assert_eq!(world.client(laggard).value("k").await, None);
            world.heal();
            sleep(5 * SECOND).await;
            let exits = world.host(last_holder).exits();
            let keeps_it = |exit: &Exit| matches!(exit, Exit::Failure(text) if text.contains("only copy"));
            assert!(exits.len() > 1 && exits.iter().all(keeps_it), "{exits:?}");
        };
        super::log_if_asked();
        simulate(seed, None, play).unwrap();
    }
}

pub(super) async fn a_majority_is_wiped(world: &World, _: u64) {
    world.client(2).put("k", "").await;
    for address in [0, 1] {
        world.host(address).wipe();
    }
    world.heal();
    sleep(20 * SECOND).await;
    assert!(!world.host(0).is_ready() && !world.host(1).is_ready());
}

#[test]
fn a_wiped_majority_founds_no_second_cluster() {
    try_scenario(LONG_LOG, 3, 10, None, a_majority_is_wiped).unwrap();
}
