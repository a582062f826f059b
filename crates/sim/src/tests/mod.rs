//! Scripted runs, and a quick share of the random ones.

mod bad_disks;
mod discovery;
mod etcd_crashes;
mod etcd_reads;
mod etcd_watches;
mod founding;
mod joining;
mod lost_copies;
mod partitions;
mod planted;
mod seeds;

use std::{sync::Arc, time::Duration};

use quorate_cluster::Node;
use quorate_harness::{Client, request};
use quorate_history::{Options, Workload};
use quorate_proto::{etcdserverpb::HashKvRequest, mvccpb::Event};
use tokio::time::{sleep, timeout};

use crate::{
    host::{Death, Exit},
    member::Tuning,
    network::Address,
    observer::Observer,
    world::{PATIENCE, World, simulate, until},
};

const SECOND: Duration = Duration::from_secs(1);
/// A short log, so that a member which is away for a few writes needs a snapshot.
const TUNING: Tuning = Tuning {
    election_timeout: SECOND,
    snapshot_count: 4,
    catch_up_entries: 0,
    scrub_interval: Duration::from_secs(3600),
    longest_network_delay: Duration::from_millis(5),
    longest_disk_delay: Duration::from_millis(5),
};

/// Plays `script` on a running cluster once for each seed, which it is also given.
fn scenario(size: usize, seeds: u64, script: impl AsyncFn(&World, u64)) {
    try_scenario(TUNING, size, seeds, None, script).unwrap();
}

fn try_scenario(
    tuning: Tuning,
    size: usize,
    seeds: u64,
    planted: Option<&'static str>,
    script: impl AsyncFn(&World, u64),
) -> Result<(), String> {
    (0..seeds).try_for_each(|seed| try_seed(tuning, size, seed, planted, &script))
}

fn try_seed(
    tuning: Tuning,
    size: usize,
    seed: u64,
    planted: Option<&'static str>,
    script: &impl AsyncFn(&World, u64),
) -> Result<(), String> {
    log_if_asked();
    let play = async {
        let world = World::new(size, tuning);
        world.heal();
        let script = timeout(2 * PATIENCE, async {
            world.all_ready().await;
            script(&world, seed).await
        });
        Observer::watch(&world, |_, exit| matches!(exit, Exit::Repair(_) | Exit::Removal), script)
            .await
            .expect("Stuck");
    };
    simulate(seed, planted, play).map_err(|violation| format!("{violation} (seed {seed})"))
}

fn log_if_asked() {
    static LOG: std::sync::Once = std::sync::Once::new();
    if let Ok(filter) = std::env::var("QUORATE_TEST_LOG") {
        LOG.call_once(|| crate::log::print(filter.parse().unwrap()));
    }
}

/// `QUORATE_TEST_SEEDS=FIRST..END` runs others than the usual.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("QUORATE_TEST_SEEDS") else { return 0..usual };
    let (first, end) = range.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

impl World {
    /// Partitions, kills and power cuts, none of which loses a disk. It never ends.
    async fn disturb(&self) {
        loop {
            sleep(SECOND.mul_f64(fastrand::f64().powi(2) * 2.0)).await;
            let (hosts, pick) = (self.addresses(), || fastrand::choice(self.addresses()).unwrap());
            match fastrand::u8(..8) {
                0 => self.isolate(pick()),
                1 => self.network.cut(pick(), pick()),
                2 => self.network.refuse(pick(), pick()),
                3 => {
                    let (some, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|_| fastrand::bool());
                    some.iter()
                        .for_each(|one| others.iter().for_each(|other| self.network.cut(*one, *other)));
                }
                4 => self.host(pick()).stop(if fastrand::bool() { Death::Kill } else { Death::PowerCut }),
                _ => self.calm(),
            }
        }
    }

    /// Unlike [`World::heal`], it leaves retired hosts down.
    fn calm(&self) {
        self.network.heal();
        self.hosts().iter().for_each(|host| host.heal());
    }

    /// The hosts of the voters, if there are `size`, all of them vote, and no other member is listed.
    fn settled(&self, size: usize) -> Option<Vec<Address>> {
        let members = self.host(self.leader()?).node()?.state().members;
        let votes = |node: Node| node.is_ready() && node.votes() && node.state().members == members;
        let voters: Vec<_> =
            self.addresses().into_iter().filter(|host| self.host(*host).node().is_some_and(votes)).collect();
        (voters.len() == size && members.list.len() == size).then_some(voters)
    }

    fn destroy(&self, address: Address) {
        self.retire(address);
        self.host(address).stop(if fastrand::bool() { Death::Kill } else { Death::PowerCut });
    }

    fn start_workload(&self) -> Workload {
        let world = self.clone();
        let connect = Arc::new(move |random: &mut fastrand::Rng| {
            let ready: Vec<_> =
                world.addresses().into_iter().filter(|host| world.host(*host).is_ready()).collect();
            world.client(random.choice(ready).unwrap_or_default())
        });
        let options = Options { seed: fastrand::u64(..), clients: 2, pause: SECOND / 4, largest_value: 20 };
        Workload::start(options, connect)
    }

    /// Ends all faults, waits for `size` voters, and checks all that the clients have seen.
    async fn conclude(&self, size: usize, workload: Workload) {
        self.calm();
        // For the changes that the faults have set off.
        sleep(8 * SECOND).await;
        until("the members have settled", || self.settled(size).is_some()).await;
        let members: Vec<_> = self.settled(size).unwrap().into_iter().map(|host| self.client(host)).collect();
        workload.finish(&members).await.check().unwrap_or_else(|violation| panic!("{violation}"));
    }

    /// The leader of three members, then the followers.
    async fn roles(&self) -> [Address; 3] {
        until("there is a leader", || self.leader().is_some()).await;
        let leader = self.leader().unwrap();
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    fn term(&self, address: Address) -> u64 {
        self.host(address).node().unwrap().leadership().borrow().term
    }

    /// Heals everything, and returns the revision that all members then have with the same history.
    async fn agreed_revision(&self) -> i64 {
        self.heal();
        self.all_ready().await;
        let mut seen = Vec::new();
        for address in self.addresses() {
            let client = self.client(address);
            let (revision, all) = (client.revision().await, client.call(request::get_prefix("k")).await.kvs);
            let compacted = client.call(HashKvRequest { revision: 0 }).await.compact_revision;
            seen.push((revision, compacted, all));
        }
        assert!(seen.iter().all(|each| *each == seen[0]), "MembersDiffer: {seen:?}");
        seen[0].0
    }

    /// Cuts a follower off for so long that only a snapshot can bring it back. Returns the last revision.
    async fn leave_behind(&self, follower: Address, client: &Client) -> i64 {
        self.isolate(follower);
        // The leader holds on to its log for as long as it has a connection.
        self.addresses().into_iter().for_each(|other| self.network.reset(follower, other));
        let mut revision = 0;
        for number in 0..20 {
            revision = client.put(&format!("k{number}"), [number; 600]).await;
        }
        sleep(SECOND / 4).await;
        revision
    }
}

fn revisions(events: &[Event]) -> Vec<i64> {
    events.iter().map(|event| event.kv.as_ref().unwrap().mod_revision).collect()
}
