//! Bad networks: who stays in office, and what a member that is cut off still does.

use std::time::Duration;

use quorate_harness::{Client, Watch, request};
use quorate_proto::{
    etcdserverpb::RangeRequest,
    health::{HealthCheckRequest, health_check_response::ServingStatus},
};
use tokio::time::{sleep, timeout};

use super::{SECOND, TUNING, revisions, scenario, try_scenario};
use crate::{
    host::Death,
    member::Tuning,
    network::Address,
    world::{World, until},
};

/// What a client has open on a member before that loses touch.
pub(super) struct Dependant {
    client: Client,
    strict: Watch,
    patient: Watch,
}

impl Dependant {
    pub(super) async fn of(world: &World, address: Address) -> Self {
        let client = world.client(address);
        client.put("k", "before").await;
        assert_eq!(client.call(HealthCheckRequest::default()).await.status(), ServingStatus::Serving);
        let (strict, patient) = (
            client.requiring_leader().watch(request::watch_prefix("k")).await,
            client.watch(request::watch_prefix("k")).await,
        );
        Self { client, strict, patient }
    }

    /// The member must have lost touch, and `other` be with the majority.
    pub(super) async fn expect_refusals_until_healed(mut self, world: &World, other: Address) {
        assert_eq!(self.strict.try_next().await.unwrap_err().message(), "etcdserver: no leader");
        assert_eq!(self.client.call(HealthCheckRequest::default()).await.status(), ServingStatus::NotServing);
        let revision = world.client(other).put("k", "after").await;
        assert_eq!(
            self.client.call(RangeRequest { serializable: true, ..request::get("k") }).await.kvs[0].value,
            "before"
        );
        world.agreed_revision().await;
        assert_eq!(revisions(&self.patient.events(1).await), [revision]);
        assert_eq!(self.client.call(HealthCheckRequest::default()).await.status(), ServingStatus::Serving);
    }
}

#[test]
fn a_member_that_is_cut_off_ends_only_what_needs_a_leader() {
    scenario(3, 6, async |world, seed| {
        let victim = world.roles().await[seed as usize % 2];
        let dependant = Dependant::of(world, victim).await;
        world.isolate(victim);
        dependant.expect_refusals_until_healed(world, (victim + 1) % 3).await;
    });
}

/// The followers take the leader for dead and go on, well before its own timer tells it anything.
pub(super) async fn a_deposed_leader_is_read(world: &World, _: u64) {
    let [leader, follower, other] = world.roles().await;
    let client = world.client(leader);
    client.put("k", "old").await;
    for address in [follower, other] {
        world.network.refuse(address, leader);
        world.network.refuse(leader, address);
        world.network.reset(leader, address);
    }
    world.client(follower).put("k", "new").await;
    let read = timeout(2 * SECOND, client.try_call(request::get("k"))).await;
    assert!(!matches!(read, Ok(Ok(_))), "NotLinearizable: {read:?}");
    world.heal();
    assert_eq!(client.value("k").await.unwrap(), "new");
}

#[test]
fn a_deposed_leader_serves_no_stale_read() {
    scenario(3, 10, a_deposed_leader_is_read);
}

#[test]
fn no_trouble_of_one_follower_causes_an_election() {
    const TROUBLES: u64 = 9;
    scenario(3, 3 * TROUBLES, async |world, seed| {
        let [leader, follower, other] = world.roles().await;
        let (term, network, host) = (world.term(leader), &world.network, world.host(follower));
        match seed % TROUBLES {
            0 => network.cut(leader, follower),
            1 => network.cut(follower, leader),
            2 => network.refuse(leader, follower),
            3 => network.refuse(follower, leader),
            4 => [leader, other].into_iter().for_each(|from| network.cut(from, follower)),
            5 => world.isolate(follower),
            6 => host.process().unwrap().set_paused(true),
            7 => host.stop(Death::PowerCut),
            _ => host.wipe(),
        }
        // With no writes the follower's log stays good enough to win with.
        for _ in 0..seed / TROUBLES {
            world.client(other).put("k", "").await;
        }
        sleep(20 * SECOND).await;
        world.agreed_revision().await;
        sleep(3 * SECOND).await;
        assert_eq!([leader, follower, other].map(|address| world.term(address)), [term; 3]);
    });
}

#[test]
fn a_leader_that_can_speak_but_not_hear_is_replaced() {
    scenario(3, 5, async |world, _| {
        let [leader, one, other] = world.roles().await;
        [one, other].into_iter().for_each(|from| world.network.cut(from, leader));
        until("another leads", || world.leader().is_some_and(|now| now != leader)).await;
        world.client(one).put("k", "").await;
    });
}

pub(super) const SLOW_NETWORK: Tuning = Tuning { longest_network_delay: Duration::from_millis(80), ..TUNING };

pub(super) async fn the_leader_dies_and_all_stand_at_once(world: &World, _: u64) {
    until("there is a leader", || world.leader().is_some()).await;
    world.host(world.leader().unwrap()).stop(Death::Kill);
    until("another leads", || world.leader().is_some()).await;
    sleep(SECOND / 2).await;
}

#[test]
fn an_election_with_many_candidates_has_one_winner() {
    try_scenario(SLOW_NETWORK, 5, 20, None, the_leader_dies_and_all_stand_at_once).unwrap();
}
