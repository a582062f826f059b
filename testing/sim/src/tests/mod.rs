//! Scripted runs, and a quick share of the random ones.

mod bad_disks;
mod discovery;
mod etcd_crashes;
mod etcd_reads;
mod etcd_watches;
mod founding;
mod joining;
mod levels;
mod lost_copies;
mod moves;
mod partitions;
mod planted;
mod restores;
mod seeds;
mod strangers;

use std::time::Duration;

use quorate_proto::mvccpb::Event;
use tokio::time::timeout;

use crate::{
    host::Exit,
    member::Tuning,
    observer::Observer,
    world::{PATIENCE, World, simulate},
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

/// `QUORATE_TEST_SEED_RANGE=FIRST..END` runs others than the usual.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("QUORATE_TEST_SEED_RANGE") else { return 0..usual };
    let (first, end) = range.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn revisions(events: &[Event]) -> Vec<i64> {
    events.iter().map(|event| event.kv.as_ref().unwrap().mod_revision).collect()
}
