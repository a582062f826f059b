//! One new cluster, one workload, a dozen faults and the verdict.

use std::{collections::BTreeMap, fs, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use fastrand::Rng;
use futures_util::FutureExt;
use quorate_checker::{Options, Summary, Workload};
use quorate_harness::{Client, Cluster, Plan};

use super::{Fault, nemesis::Nemesis};
use crate::support::{KIB, server};

pub const FAULTS_PER_ROUND: u64 = Fault::ALL.len() as u64;
/// A debug build needs far more processor time, so it gets less to do and longer to do it.
const SLOWNESS: u64 = if cfg!(debug_assertions) { 2 } else { 1 };
const PAUSE: Duration = Duration::from_millis(50 * SLOWNESS);
/// By seed.
const SIZES: [u16; 8] = [3, 5, 1, 3, 5, 3, 5, 3];

#[derive(Debug, Default)]
pub struct Tally {
    pub faults: BTreeMap<Fault, u64>,
    /// Those that members installed.
    pub snapshots: usize,
    pub seen: Summary,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        other.faults.iter().for_each(|(fault, count)| *self.faults.entry(*fault).or_default() += count);
        self.snapshots += other.snapshots;
        self.seen += other.seen;
    }
}

/// A failure says what went wrong, and where the round's files are kept.
#[tokio::main(flavor = "current_thread")]
pub async fn run(seed: u64, kinds: &[Fault]) -> Result<Tally, String> {
    let size = SIZES[seed as usize % SIZES.len()];
    let mut cluster = Plan::new(server(), size)
        .flag("heartbeat-interval", 50 * SLOWNESS)
        .flag("election-timeout", 250 * SLOWNESS)
        .flag("snapshot-count", 20)
        .flag("experimental-snapshot-catchup-entries", 5)
        .flag("experimental-watch-progress-notify-interval", "200ms")
        .peer_proxies()
        .lay_out();
    cluster.keep_folder(true);
    let verdict = AssertUnwindSafe(try_out(&mut cluster, seed, kinds)).catch_unwind().await;
    let verdict = verdict.unwrap_or_else(|_| Err("the panic above".to_owned()));
    cluster.keep_folder(verdict.is_err());
    verdict.map_err(|failure| {
        let (folder, again) = (cluster.folder().display(), format!("QUORATE_TEST_SEED={seed} QUORATE_TEST_FAULTS={FAULTS_PER_ROUND}"));
        format!("the round of {size} members with {again} failed; its logs, data, faults and history are in {folder}\n{failure}")
    })
}

async fn try_out(cluster: &mut Cluster, seed: u64, kinds: &[Fault]) -> Result<Tally, String> {
    let mut rng = Rng::with_seed(seed);
    let kinds = kinds.iter().filter(|fault| cluster.members.len() > 1 || !fault.needs_peers());
    let mut faults: Vec<Fault> = kinds.copied().cycle().take(FAULTS_PER_ROUND as usize).collect();
    rng.shuffle(&mut faults);

    cluster.start_all().await;
    let endpoints: Vec<_> = cluster.members.iter().map(|member| member.endpoint.clone()).collect();
    let workload = Workload::start(
        Options { seed, clients: 5, pause: PAUSE, largest_value: 16 * KIB },
        Arc::new(move |rng| Client::new(&endpoints[rng.usize(..endpoints.len())])),
    );
    let mut nemesis = Nemesis::new(cluster, &workload, rng);
    let survived = AssertUnwindSafe(nemesis.run(&faults)).catch_unwind().await;
    let diary = nemesis.diary;
    let history =
        if survived.is_ok() { workload.finish(&cluster.clients()).await } else { workload.abandon() };
    fs::write(cluster.folder().join("faults.txt"), diary).unwrap();
    fs::write(cluster.folder().join("history.txt"), history.to_string()).unwrap();
    survived.unwrap_or_else(|panic| std::panic::resume_unwind(panic));

    let mut tally = Tally::default();
    for member in &mut cluster.members {
        assert!(member.is_running(), "{} exited by itself", member.name);
        tally.snapshots += member.process().stderr_of_all_runs().matches("installed a snapshot").count();
    }
    faults.into_iter().for_each(|fault| *tally.faults.entry(fault).or_default() += 1);
    tally.seen = history.check().map_err(|violation| violation.to_string())?;
    Ok(tally)
}
