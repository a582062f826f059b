//! Scripted runs, and a quick share of the random ones.

mod bad_disks;
mod etcd_crashes;
mod etcd_reads;
mod etcd_watches;
mod founding;
mod lost_copies;
mod partitions;
mod planted;
mod seeds;

use std::time::Duration;

use quorate_harness::{Client, request};
use quorate_proto::{etcdserverpb::HashKvRequest, mvccpb::Event};
use tokio::time::{sleep, timeout};

use crate::{
    host::Exit,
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
    static LOG: std::sync::Once = std::sync::Once::new();
    if let Ok(filter) = std::env::var("QUORATE_TEST_LOG") {
        LOG.call_once(|| crate::log::print(filter.parse().unwrap()));
    }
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

impl World {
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
