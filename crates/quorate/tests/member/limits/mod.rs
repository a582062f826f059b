//! Each limit of docs/reference/limits.md, just under and just over, on members whose memory is capped.

mod calls;
mod connections;
mod locks;
mod memory;
mod sizes;
mod slow_readers;
mod slow_senders;
mod watchers;

use std::{fmt::Debug, fs, ops::Deref, process::Command};

use quorate_harness::{Cluster, Code, Member, Plan, READY_LINE, Status, eventually};

use crate::{
    support::{KIB, MIB, assert_refused, plan},
    wire,
};

const TOO_MANY: &str = "etcdserver: too many requests";
/// The kernel refuses the member more. Stacks and what the allocator reserves count too.
const DATA_BYTES: usize = 768 * MIB;
/// With less than the usual share of the buffers, so that tests fill them quickly.
const BUFFER_BYTES: usize = 8 * MIB;

fn small_buffers(size: u16) -> Plan {
    plan(size).flag("max-buffer-bytes", BUFFER_BYTES)
}

/// A cluster whose first member runs under `prlimit`.
struct Capped {
    cluster: Cluster,
    pid: u32,
}

impl Deref for Capped {
    type Target = Member;

    fn deref(&self) -> &Member {
        &self.cluster[0]
    }
}

impl Capped {
    async fn start(plan: Plan) -> Self {
        Self::start_laid_out(plan.lay_out(), &[]).await
    }

    async fn start_laid_out(mut cluster: Cluster, more_limits: &[&str]) -> Self {
        let member = &mut cluster[0];
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$ && exec prlimit "$@""#, "sh"]);
        command.arg(format!("--data={DATA_BYTES}")).args(more_limits).arg(&member.server);
        command.args(member.flags.iter().map(|(name, value)| format!("--{name}={value}")));
        // Huge pages would round each thread's memory up, on some machines only.
        member.spawn_command(command.env("MIMALLOC_ALLOW_THP", "0"));
        cluster.start(1..cluster.members.len()).await;
        cluster[0].process().wait_for(READY_LINE).await;
        let pid = cluster[0].process().stdout().trim().parse().unwrap();
        Self { cluster, pid }
    }

    /// Forgets the peak so far, which comes of the test's set-up.
    fn measure_memory(&self) -> Peak {
        fs::write(format!("/proc/{}/clear_refs", self.pid), "5").unwrap();
        Peak { before: status_bytes(self.pid, "VmRSS") }
    }

    #[track_caller]
    fn assert_grew_less_than(&self, Peak { before }: Peak, bytes: usize) {
        let growth = status_bytes(self.pid, "VmHWM").saturating_sub(before);
        println!("the member grew by {} MiB from {} MiB", growth / MIB, before / MIB);
        assert!(growth < bytes, "the member grew by {} MiB", growth / MIB);
    }

    async fn used(&self, limit: &str) -> usize {
        let (page, series) =
            (self.probes.get("/metrics").await.body, format!("quorate_limit_used{{limit=\"{limit}\"}} "));
        page.lines().find_map(|line| line.strip_prefix(&series)).expect(&series).parse().unwrap()
    }

    async fn use_becomes(&self, limit: &str, is_reached: impl Fn(usize) -> bool) {
        eventually(limit, async || {
            Some(self.used(limit).await).filter(|used| !is_reached(*used)).map_or(Ok(()), Err)
        })
        .await;
    }
}

fn status_bytes(pid: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap() * KIB
}

struct Peak {
    before: usize,
}

#[track_caller]
fn assert_too_many<T: Debug>(answer: Result<T, Status>) {
    assert_refused(answer, Code::ResourceExhausted, TOO_MANY);
}
