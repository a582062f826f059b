//! What the members have used, as the kernel tells it.

use std::{fs, path::Path, time::Duration};

use quorate_harness::{Cluster, Member};
use tokio::time::sleep;

use crate::run::{Figure, figure};

/// Linux reports processor time in these, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);
/// Work that a server puts off until after its answer is its cost too.
const SETTLING: Duration = Duration::from_millis(200);
const MIB: f64 = (1 << 20) as f64;

fn read(member: &mut Member, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", member.process().id())).expect("a member that is running")
}

/// User and system time, summed over the members, since it was started.
pub struct Meter(Duration);

impl Meter {
    pub fn start(cluster: &mut Cluster) -> Self {
        let ticks = |member| {
            let stat = read(member, "stat");
            let after_name = stat.rsplit_once(')').expect("a process's name").1;
            after_name
                .split_whitespace()
                .skip(11)
                .take(2)
                .map(|ticks| ticks.parse::<u32>().expect("a number"))
                .sum::<u32>()
        };
        Self(TICK * cluster.members.iter_mut().map(ticks).sum())
    }

    pub async fn per(self, cluster: &mut Cluster, name: &'static str, operations: usize) -> Figure {
        sleep(SETTLING).await;
        figure(name, (Self::start(cluster).0 - self.0).as_secs_f64() * 1e6 / operations as f64, "µs")
    }
}

fn status_mib(member: &mut Member, field: &str) -> f64 {
    let status = read(member, "status");
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kib.expect("a field of the process's status") / 1024.0
}

pub fn resident_mib(member: &mut Member) -> f64 {
    status_mib(member, "VmRSS:")
}

pub fn peak_mib(member: &mut Member) -> f64 {
    status_mib(member, "VmHWM:")
}

pub fn forget_peak(member: &mut Member) {
    fs::write(format!("/proc/{}/clear_refs", member.process().id()), "5").expect("a member that is running");
}

/// A file that goes meanwhile counts as empty.
pub fn disk_mib(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| disk_mib(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0.0, |file| file.len() as f64 / MIB),
    }
}
