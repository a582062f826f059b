//! One seed: a cluster of some shape, under clients and some of the faults, then healed and checked.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use quorate_checker::{Options, Summary, Workload};
use quorate_machine::Level;
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::{
    faults::{Fault, Nemesis},
    host::Exit,
    member::Tuning,
    observer::Observer,
    restoring::check_restore,
    world::{PATIENCE, World, simulate},
};

#[derive(Debug)]
pub struct Plan {
    pub founders: usize,
    /// Members to add, and then to remove.
    pub reshaping: (usize, usize),
    /// The founders start on the last release, and are upgraded during the faults.
    pub is_upgrade: bool,
    pub tuning: Tuning,
    pub workload: Options,
    pub repertoire: Vec<Fault>,
    pub mean_fault_interval: Duration,
    pub faulty_time: Duration,
}

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub history: Summary,
    pub faults: BTreeMap<Fault, u64>,
    pub repairs: u64,
    pub membership_changes: u64,
    pub upgrades: u64,
    /// Of all that the clients saw, and when.
    pub digest: u64,
}

impl std::ops::AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.history += other.history;
        other.faults.into_iter().for_each(|(fault, count)| *self.faults.entry(fault).or_default() += count);
        self.repairs += other.repairs;
        self.membership_changes += other.membership_changes;
        self.upgrades += other.upgrades;
        self.digest ^= other.digest;
    }
}

/// An `Err` starts with the kind of the violation.
pub fn run_seed(seed: u64, planted: Option<&'static str>) -> Result<Report, String> {
    simulate(seed, planted, async { Plan::draw().run().await })
}

impl Plan {
    /// Each run has only some of the faults, since a crowd of them hides what a few would find.
    pub fn draw() -> Self {
        fn pick<T: Copy, const N: usize>(choices: [T; N]) -> T {
            choices[fastrand::usize(..N)]
        }
        let (ms, share) = (Duration::from_millis, pick([0.15, 0.3, 0.6]));
        let (founders, reshaping) = pick([
            (1, (0, 0)),
            (1, (2, 0)),
            (3, (0, 0)),
            (3, (0, 0)),
            (3, (0, 0)),
            (3, (1, 1)),
            (3, (2, 2)),
            (5, (0, 0)),
        ]);
        Self {
            founders,
            reshaping,
            is_upgrade: pick([false, false, true]),
            tuning: Tuning {
                election_timeout: ms(pick([500, 1000])),
                snapshot_count: pick([3, 20, 100, 10_000]),
                catch_up_entries: pick([0, 10, 1000]),
                scrub_interval: ms(pick([2000, 60_000])),
                longest_network_delay: ms(pick([1, 10, 80])),
                longest_disk_delay: ms(pick([1, 10, 80])),
            },
            workload: Options {
                seed: fastrand::u64(..),
                clients: fastrand::usize(2..6),
                pause: ms(pick([40, 100])),
                largest_value: pick([20, 2000, 10_000]),
            },
            repertoire: Fault::ALL.iter().copied().filter(|_| fastrand::f64() < share).collect(),
            mean_fault_interval: ms(pick([200, 500, 1500])),
            faulty_time: ms(pick([3000, 6000, 15_000])),
        }
    }

    /// Panics at a violation.
    pub async fn run(self) -> Report {
        info!(plan = ?self);
        let world = World::new(self.founders, self.tuning);
        if self.is_upgrade {
            world.hosts().iter().for_each(|host| host.install(Level::ONE));
        }
        let nemesis = Nemesis::new(&world);
        Observer::watch(&world, |host, exit| nemesis.accounts_for(host, exit), self.play(&world, &nemesis))
            .await
    }

    async fn play(&self, world: &World, nemesis: &Nemesis) -> Report {
        world.heal();
        let reachable = world.clone();
        let connect = Arc::new(move |random: &mut fastrand::Rng| {
            reachable.client(random.choice(reachable.addresses()).expect("a member"))
        });
        let workload = Workload::start(self.workload, connect);
        let mut operator =
            tokio::spawn(operate(world.clone(), nemesis.clone(), self.reshaping, self.faulty_time));
        let faults = timeout(self.faulty_time, nemesis.run(&self.repertoire, self.mean_fault_interval));
        let _ = tokio::join!(faults, world.roll_out(self.faulty_time));

        info!("healing");
        // Once more after the crashes that were already under way.
        for _ in 0..2 {
            world.heal();
            world.all_hosts().iter().for_each(|host| host.upgrade());
            sleep(Duration::from_millis(1)).await;
        }
        assert!(
            matches!(timeout(PATIENCE, &mut operator).await, Ok(Ok(()))),
            "Stuck: the members never all came to vote"
        );
        world.all_ready().await;
        world.all_at(Level::HIGHEST).await;
        for host in world.hosts() {
            if let Some(node) = host.node()
                && let Err(fault) = check_restore(&node).await
            {
                assert!(nemesis.has_struck(Fault::Rot, host.address), "WrongRestore: {fault}");
            }
        }
        let members: Vec<_> = world.addresses().into_iter().map(|address| world.client(address)).collect();
        let history = workload.finish(&members).await;
        let exits = world.all_hosts().into_iter().flat_map(|host| host.exits());
        Report {
            history: history.check().unwrap_or_else(|violation| panic!("{violation}")),
            faults: nemesis.counts(),
            repairs: exits.filter(|exit| matches!(exit, Exit::Repair(_))).count() as u64,
            membership_changes: (self.reshaping.0 + self.reshaping.1) as u64,
            upgrades: self.is_upgrade.into(),
            digest: history.digest(),
        }
    }
}

/// Changes the members, and lets the nemesis destroy data only where a majority is sure to keep it.
async fn operate(world: World, nemesis: Nemesis, (additions, removals): (usize, usize), span: Duration) {
    let mut unready = world.hosts();
    while !unready.is_empty() {
        unready.retain(|host| !host.is_ready());
        sleep(Duration::from_millis(20)).await;
    }
    let mut founders = world.addresses();
    fastrand::shuffle(&mut founders);
    nemesis.make_fragile(founders[..founders.len() / 2].to_vec());
    for added in 0..additions {
        sleep(span.mul_f64(fastrand::f64() / 4.0)).await;
        let newest = world.add_member(fastrand::bool()).await;
        if added < removals {
            world.remove_member(fastrand::choice(world.addresses()).expect("a member")).await;
        } else if world.addresses().len() == 3 {
            // Not the lone founder: wiped and cut off at once, it cannot know that it ever had a cluster.
            nemesis.make_fragile(vec![newest]);
        }
    }
}
