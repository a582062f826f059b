//! Does harm to a cluster and heals it, by a seeded schedule.

use std::{
    ops::Range,
    os::unix::process::ExitStatusExt,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures_util::future::join_all;
use quorate_checker::Workload;
use quorate_harness::{Cluster, Member, Passage, eventually};
use quorate_proto::etcdserverpb::{StatusRequest, StatusResponse};
use tokio::time::{sleep, timeout};

use super::{Fault, partition};

const SIGTERM: i32 = 15;
/// The progress that a healed cluster must make before the next fault.
const WRITES_BETWEEN_FAULTS: u64 = 8;
/// By then the log has been cut, so that an empty disk needs a snapshot.
const WRITES_BEFORE_WIPE: u64 = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Running,
    Paused,
    Down,
}

pub struct Nemesis<'a> {
    cluster: &'a mut Cluster,
    workload: &'a Workload,
    rng: Rng,
    conditions: Vec<Condition>,
    start: Instant,
    /// What it did and when, a line each.
    pub diary: String,
}

impl<'a> Nemesis<'a> {
    pub fn new(cluster: &'a mut Cluster, workload: &'a Workload, rng: Rng) -> Self {
        let conditions = vec![Condition::Running; cluster.members.len()];
        Self { cluster, workload, rng, conditions, start: Instant::now(), diary: String::new() }
    }

    /// Strikes with each fault in turn, at times before the last is healed. Leaves every member ready.
    pub async fn run(&mut self, faults: &[Fault]) {
        let mut is_whole = true;
        for &fault in faults {
            let overlaps = !is_whole && fault != Fault::Wipe && self.rng.u8(..3) == 0;
            if !(overlaps && self.strike(fault).await) {
                self.heal();
                self.await_writes(self.workload.acknowledged_writes() + WRITES_BETWEEN_FAULTS).await;
                eventually("a leader", async || self.strike(fault).await.then_some(()).ok_or("none")).await;
            }
            is_whole = fault == Fault::Wipe;
            // From less than an election to longer than a lease.
            let millis = if self.rng.u8(..8) == 0 { 1200..3000 } else { 50..1000 };
            self.rest(if is_whole { 0..1 } else { millis }).await;
        }
        self.heal();
        self.await_all_ready().await;
    }

    /// Returns false, having done nothing, if there is no member to aim this fault at.
    async fn strike(&mut self, fault: Fault) -> bool {
        self.assert_none_exited();
        let leader = self.leader().await;
        let mut followers = self.members(|condition| condition == Condition::Running);
        followers.retain(|member| Some(*member) != leader);
        let follower = self.rng.choice(followers);
        let victim = match fault {
            Fault::KillFollower | Fault::PauseFollower => follower,
            Fault::KillLeader | Fault::PauseLeader | Fault::Split => leader,
            _ if self.rng.bool() => leader.or(follower),
            _ => follower.or(leader),
        };
        let Some(victim) = victim else { return false };
        let mut others = self.members(|_| true);
        others.remove(victim);
        self.rng.shuffle(&mut others);
        let passage = if self.rng.bool() { Passage::Reset } else { Passage::Silent };
        self.note(format!("{fault:?} of member {victim}; leader {leader:?}, others {others:?}, {passage:?}"));

        let cluster = &mut *self.cluster;
        match fault {
            Fault::KillFollower | Fault::KillLeader => self.kill(vec![victim]),
            Fault::KillAll => self.kill(self.members(|condition| condition != Condition::Down)),
            Fault::Terminate => {
                let status = cluster[victim].process().terminate().await.status;
                // The signal can come before a starting member handles it, and etcd raises it again.
                assert!(
                    status.success() || status.signal() == Some(SIGTERM),
                    "member {victim} ended with {status}"
                );
                self.mark_down(victim);
            }
            Fault::PauseFollower | Fault::PauseLeader => {
                cluster[victim].process().pause();
                self.conditions[victim] = Condition::Paused;
            }
            Fault::Isolate => {
                partition::separate(cluster, &[victim], &others, Passage::Reset);
                cluster[victim].peer_proxy().close_port();
            }
            Fault::BlackHole => partition::separate(cluster, &[victim], &others, Passage::Silent),
            Fault::OneWay => match (passage, self.rng.bool()) {
                (Passage::Silent, true) => partition::mute(cluster, &[victim], &others),
                (Passage::Silent, false) => partition::mute(cluster, &others, &[victim]),
                (_, true) => partition::set(cluster, &[victim], &others, passage),
                (_, false) => partition::set(cluster, &others, &[victim], passage),
            },
            Fault::Partial => partition::separate(cluster, &[victim], &others[..1], passage),
            Fault::Split => {
                let mut minority = others.split_off(others.len() / 2 + 1);
                minority.push(victim);
                partition::separate(cluster, &minority, &others, passage);
            }
            Fault::Wipe => self.wipe(victim).await,
        }
        true
    }

    fn kill(&mut self, members: Vec<usize>) {
        self.cluster.kill(members.clone());
        members.into_iter().for_each(|member| self.mark_down(member));
    }

    fn mark_down(&mut self, member: usize) {
        self.conditions[member] = Condition::Down;
        // Either its port refuses, or something in between takes connections and drops them.
        if self.rng.bool() {
            self.cluster[member].peer_proxy().close_port();
        }
    }

    /// No cluster outlives the loss of a majority's disks, so this overlaps with nothing.
    async fn wipe(&mut self, member: usize) {
        self.await_writes(WRITES_BEFORE_WIPE).await;
        self.await_all_ready().await;
        self.note(format!("wiping member {member}"));
        self.kill(vec![member]);
        self.cluster[member].wipe();
        self.rest(0..500).await;
        self.heal();
        self.await_all_ready().await;
    }

    /// Waits for nothing, so that the next fault may meet a member that is still recovering.
    fn heal(&mut self) {
        self.assert_none_exited();
        self.note("healing".to_owned());
        for (member, condition) in self.cluster.members.iter_mut().zip(&mut self.conditions) {
            member.peer_proxy().restore();
            match std::mem::replace(condition, Condition::Running) {
                Condition::Running => {}
                Condition::Paused => member.process().resume(),
                Condition::Down => _ = member.spawn(),
            }
        }
    }

    fn assert_none_exited(&mut self) {
        for member in self.members(|condition| condition != Condition::Down) {
            let exit = self.cluster[member].process().exit_status();
            assert!(exit.is_none(), "member {member} exited by itself: {exit:?}");
        }
    }

    async fn await_writes(&mut self, count: u64) {
        eventually("the healed cluster to take writes", async || {
            self.assert_none_exited();
            let writes = self.workload.acknowledged_writes();
            (writes >= count).then_some(()).ok_or(writes)
        })
        .await
    }

    async fn await_all_ready(&mut self) {
        for index in self.members(|_| true) {
            eventually(&format!("member {index} to be ready and vote"), async || {
                self.assert_none_exited();
                let member = &self.cluster[index];
                let ready =
                    member.probes.request("GET", "/readyz", "").await.map_err(|error| error.to_string())?;
                let status = status(member).await;
                let votes = status.as_ref().is_some_and(|status| !status.is_learner);
                (ready.status == 200 && votes).then_some(()).ok_or(format!("{ready:?}, {status:?}"))
            })
            .await
        }
    }

    /// The running member that takes itself to lead, in the highest term.
    async fn leader(&self) -> Option<usize> {
        let running = self.members(|condition| condition == Condition::Running);
        let statuses = join_all(running.iter().map(|member| status(&self.cluster[*member]))).await;
        let claims = running.into_iter().zip(statuses).filter_map(|(member, status)| {
            let status = status?;
            (status.leader == status.header?.member_id).then_some((status.raft_term, member))
        });
        claims.max().map(|(_, member)| member)
    }

    fn members(&self, wanted: impl Fn(Condition) -> bool) -> Vec<usize> {
        (0..self.conditions.len()).filter(|member| wanted(self.conditions[*member])).collect()
    }

    async fn rest(&mut self, millis: Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(millis))).await;
    }

    fn note(&mut self, what: String) {
        self.diary += &format!("{:.3}s {what}\n", self.start.elapsed().as_secs_f64());
    }
}

async fn status(member: &Member) -> Option<StatusResponse> {
    timeout(Duration::from_secs(1), member.client().try_call(StatusRequest {})).await.ok()?.ok()
}
