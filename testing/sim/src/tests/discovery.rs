//! Replicas that found a cluster and keep it staffed, by a DNS that is stale, partial or silent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_machine::Level;
use tokio::time::{Instant, sleep, timeout};

use super::{SECOND, TUNING, log_if_asked, seeds};
use crate::{
    host::{Death, Exit},
    member::{Flags, Record, Tuning},
    network::Address,
    observer::Observer,
    world::{World, simulate},
};

#[derive(Default)]
struct Zone {
    /// From when, and until when, each is listed.
    records: BTreeMap<Address, (Instant, Option<Instant>)>,
    lag: Duration,
    /// The chance that an answer leaves out a record, each time anew.
    omission: f64,
    /// Who is never told of whom.
    blind_spots: Vec<(Address, Address)>,
    /// The founding record, where there is a place for one.
    record: Option<Option<u64>>,
}

#[derive(Clone)]
struct Replicas {
    world: World,
    zone: Arc<Mutex<Zone>>,
    size: usize,
}

impl Replicas {
    fn add(&self) -> Address {
        self.add_of(Level::HIGHEST)
    }

    fn add_of(&self, release: Level) -> Address {
        let (zone, asker) = (self.zone.clone(), self.world.next_address());
        let dns = move || {
            let (zone, now) = (zone.lock(), Instant::now());
            let is_listed = |(host, (from, until)): &(&Address, &(Instant, Option<Instant>))| {
                *from + zone.lag <= now
                    && until.is_none_or(|until| now < until + zone.lag)
                    && fastrand::f64() >= zone.omission
                    && !zone.blind_spots.contains(&(asker, **host))
            };
            (fastrand::f64() >= zone.omission / 4.0)
                .then(|| zone.records.iter().filter(is_listed).map(|(host, _)| *host).collect())
        };
        self.zone.lock().records.insert(asker, (Instant::now(), None));
        let (discovery, founding_record) = (Some((Arc::new(dns) as _, self.size)), self.founding_record());
        let host = self.world.add_host(Flags { discovery, founding_record, ..Flags::default() });
        host.set_release(release);
        host.start();
        asker
    }

    /// Requests get lost, and so do answers. At first reads find nothing, so that foundings race for it.
    fn founding_record(&self) -> Option<Record> {
        let (zone, is_read_from) = (self.zone.clone(), Instant::now() + 5 * SECOND);
        self.zone.lock().record?;
        Some(Arc::new(move |offer| {
            let passes = || if fastrand::f64() < 0.1 { Err("no answer") } else { Ok(()) };
            let mut zone = zone.lock();
            passes()?;
            let recorded = zone.record.flatten().or(offer);
            zone.record = Some(recorded);
            passes()?;
            Ok(recorded.filter(|_| offer.is_some() || Instant::now() >= is_read_from))
        }))
    }

    fn destroy(&self, address: Address) {
        self.world.destroy(address);
        self.zone.lock().records.get_mut(&address).unwrap().1 = Some(Instant::now());
    }

    async fn retire(&self, address: Address) {
        let host = self.world.host(address);
        let (node, process) = (host.node().unwrap(), host.process().unwrap());
        process.spawn(async move { node.retire().await }).await.ok();
        self.destroy(address);
    }

    async fn settle(&self) -> Vec<Address> {
        self.world.settle(self.size).await
    }

    /// One at a time, and only while all members have their data. It never ends.
    async fn lose_members(&self) {
        loop {
            sleep(SECOND / 5).await;
            let Some(victim) = self.world.settled(self.size).and_then(fastrand::choice) else { continue };
            if fastrand::bool() {
                self.world.host(victim).wipe();
                self.world.host(victim).start();
            } else {
                self.destroy(victim);
                self.add();
            }
        }
    }
}

fn with_replicas(
    size: usize,
    seed: u64,
    planted: Option<&'static str>,
    script: impl AsyncFnOnce(&Replicas),
) -> Result<(), String> {
    log_if_asked();
    simulate(seed, planted, async {
        let delay = Duration::from_millis(fastrand::choice([1, 10, 80]).unwrap());
        let tuning =
            Tuning { longest_network_delay: delay, longest_disk_delay: delay, snapshot_count: 30, ..TUNING };
        let replicas = Replicas { world: World::new(0, tuning), zone: Arc::default(), size };
        Observer::watch(&replicas.world, |_, exit| matches!(exit, Exit::Repair(_)), script(&replicas)).await
    })
    .map_err(|violation| format!("{violation} (seed {seed})"))
}

async fn through_faults(replicas: &Replicas) {
    let (world, workload) = (&replicas.world, replicas.world.start_workload());
    let faults = async { tokio::join!(world.disturb(), replicas.lose_members()) };
    timeout(fastrand::u32(2..25) * SECOND, faults).await.ok();
    replicas.zone.lock().omission = 0.0;
    replicas.zone.lock().blind_spots.clear();
    world.conclude(replicas.size, workload).await;
}

/// So few that no second set of founders is left beside a majority of the first.
#[test]
fn a_few_replicas_found_one_cluster_whatever_the_dns_leaves_out() {
    for seed in seeds(5) {
        let size = if seed % 4 == 0 { 5 } else { 3 };
        with_replicas(size, seed, None, async |replicas| {
            let count = size + fastrand::usize(..=size / 2);
            *replicas.zone.lock() = Zone {
                lag: fastrand::u32(..4) * SECOND,
                omission: fastrand::choice([0.0, 0.1, 0.5]).unwrap(),
                blind_spots: (0..fastrand::usize(..8))
                    .map(|_| (fastrand::usize(..count), fastrand::usize(..count)))
                    .collect(),
                ..Zone::default()
            };
            for _ in 0..count {
                replicas.add();
                sleep(SECOND.mul_f64(fastrand::f64().powi(4))).await;
            }
            through_faults(replicas).await;
        })
        .unwrap();
    }
}

#[test]
fn any_number_found_one_cluster_where_the_dns_is_only_stale() {
    for seed in seeds(2) {
        with_replicas(3, seed, None, async |replicas| {
            replicas.zone.lock().lag = fastrand::u32(..6) * SECOND;
            (0..fastrand::usize(6..9)).for_each(|_| _ = replicas.add());
            through_faults(replicas).await;
        })
        .unwrap();
    }
}

pub(super) fn split_in_two_from_the_start(planted: Option<&'static str>) -> Result<(), String> {
    with_replicas(3, 0, planted, async |replicas| {
        for (one, other) in (0..3).flat_map(|one| (3..6).map(move |other| (one, other))) {
            replicas.world.network.cut(one, other);
        }
        (0..6).for_each(|_| _ = replicas.add());
        sleep(20 * SECOND).await;
        replicas.world.calm();
        replicas.settle().await;
    })
}

#[test]
fn two_halves_that_cannot_reach_each_other_wait() {
    split_in_two_from_the_start(None).unwrap();
}

/// What DNS alone cannot rule out: two sets of founders, each of which is never told of the other.
pub(super) fn blind_to_each_other(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    with_replicas(3, seed, planted, async |replicas| {
        let pairs = (0..3).flat_map(|one| (3..6).flat_map(move |other| [(one, other), (other, one)]));
        *replicas.zone.lock() = Zone { blind_spots: pairs.collect(), record: Some(None), ..Zone::default() };
        (0..6).for_each(|_| _ = replicas.add());
        sleep(SECOND * (6 - seed % 4 * 2) as u32).await;
        through_faults(replicas).await;
    })
}

#[test]
fn a_founding_record_leaves_one_cluster_whatever_the_lookup_hides() {
    seeds(2).for_each(|seed| blind_to_each_other(seed, None).unwrap());
}

#[test]
fn a_founding_record_keeps_an_empty_cluster_from_taking_the_place_of_a_lost_one() {
    with_replicas(3, 0, None, async |replicas| {
        replicas.zone.lock().record = Some(None);
        (0..3).for_each(|_| _ = replicas.add());
        replicas.settle().await.into_iter().for_each(|host| replicas.destroy(host));
        let newcomers = [(); 3].map(|()| replicas.add());
        sleep(30 * SECOND).await;
        assert!(newcomers.iter().all(|host| replicas.world.host(*host).node().is_none()));
    })
    .unwrap();
}

#[test]
fn a_founding_whose_founder_vanishes_is_begun_again() {
    for seed in seeds(6) {
        with_replicas(3, seed, None, async |replicas| {
            let (world, hosts) = (&replicas.world, [(); 3].map(|()| replicas.add()));
            let is_running = |host: &Address| world.host(*host).node().is_some();
            while !hosts.iter().any(is_running) {
                sleep(SECOND / 1000).await;
            }
            let founder = hosts.into_iter().find(is_running).unwrap();
            while hosts.iter().filter(|host| is_running(host)).count() <= seed as usize % 2 {
                sleep(SECOND / 1000).await;
            }
            replicas.destroy(founder);
            replicas.add();
            replicas.settle().await;
        })
        .unwrap();
    }
}

#[test]
fn new_replicas_found_nothing_beside_a_survivor_that_their_dns_leaves_out() {
    with_replicas(3, 0, None, async |replicas| {
        (0..3).for_each(|_| _ = replicas.add());
        replicas.settle().await;
        replicas.zone.lock().blind_spots = (3..6).map(|asker| (asker, 0)).collect();
        [1, 2].into_iter().for_each(|host| replicas.destroy(host));
        let newcomers = [(); 3].map(|()| replicas.add());
        sleep(30 * SECOND).await;
        replicas.world.host(0).stop(Death::Kill);
        replicas.destroy(0);
        sleep(30 * SECOND).await;
        assert!(newcomers.iter().all(|host| replicas.world.host(*host).node().is_none()));
    })
    .unwrap();
}

#[test]
fn members_that_retire_together_leave_a_whole_cluster() {
    for seed in seeds(3) {
        with_replicas(3, seed, None, async |replicas| {
            (0..3).for_each(|_| _ = replicas.add());
            let (world, old) = (&replicas.world, replicas.settle().await);
            let workload = world.start_workload();
            (0..3).for_each(|_| _ = replicas.add());
            sleep(SECOND).await;
            tokio::join!(replicas.retire(old[0]), replicas.retire(old[1]), replicas.retire(old[2]));
            world.conclude(3, workload).await;
        })
        .unwrap();
    }
}

#[test]
fn a_spare_that_has_served_and_retired_is_not_taken_for_a_spare_again() {
    for seed in seeds(4) {
        with_replicas(3, seed, None, async |replicas| {
            (0..3).for_each(|_| _ = replicas.add());
            let (world, old) = (&replicas.world, replicas.settle().await);
            let spares = [(); 2].map(|()| replicas.add());
            sleep(2 * SECOND).await;
            replicas.retire(old[0]).await;
            let successor = spares.into_iter().find(|host| world.host(*host).node().is_some()).unwrap();
            replicas.retire(successor).await;
            replicas.retire(old[1]).await;
            let members = world.host(old[2]).node().unwrap().state().members;
            assert_eq!(members.list.len() + members.removed.len(), 5, "seed {seed}");
        })
        .unwrap();
    }
}

#[test]
fn an_old_spare_holds_the_level_back_and_gets_no_place_once_it_has_risen() {
    with_replicas(3, 0, None, async |replicas| {
        let world = &replicas.world;
        let members = [(); 3].map(|()| replicas.add_of(Level::ONE));
        replicas.settle().await;
        let spare = replicas.add_of(Level::ONE);
        for member in members {
            sleep(2 * SECOND).await;
            world.host(member).upgrade();
            replicas.settle().await;
        }
        let state = || world.host(world.leader().unwrap()).node().unwrap().state();
        sleep(5 * SECOND).await;
        assert_eq!(state().level, Level::ONE);
        replicas.destroy(spare);
        world.all_at(Level::TWO).await;

        let latecomer = replicas.add_of(Level::ONE);
        replicas.destroy(replicas.settle().await[0]);
        sleep(10 * SECOND).await;
        assert!(state().members.list.iter().all(|member| member.name != format!("m{latecomer}")));
        world.host(latecomer).upgrade();
        assert!(replicas.settle().await.contains(&latecomer));
    })
    .unwrap();
}

pub(super) fn an_unlisted_replica_seeks_a_place(
    seed: u64,
    planted: Option<&'static str>,
) -> Result<(), String> {
    with_replicas(3, seed, planted, async |replicas| {
        (0..3).for_each(|_| _ = replicas.add());
        let (members, stranger) = (replicas.settle().await, replicas.add());
        let record = replicas.zone.lock().records.remove(&stranger).unwrap();
        sleep(3 * SECOND).await;
        replicas.retire(members[seed as usize % 3]).await;
        sleep(20 * SECOND).await;
        assert!(replicas.world.host(stranger).node().is_none(), "Intrusion: it has been given a place");
        replicas.zone.lock().records.insert(stranger, record);
        assert!(replicas.settle().await.contains(&stranger));
    })
}

#[test]
fn a_replica_gets_no_place_until_the_dns_lists_it() {
    seeds(3).for_each(|seed| an_unlisted_replica_seeks_a_place(seed, None).unwrap());
}
