//! Stopping writes before the disk or the memory is full, and going on once there is room again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use quorate_consensus::{Client, Links, Raft};
use quorate_folder::{Notice, Places};
use quorate_machine::{DiskReport, Level, MemberId, Operation};
use quorate_replica::{Replica, Space};
use quorate_runtime::{blocking, next_tick, return_free_memory};
use tokio::sync::Notify;
use tracing::{info, warn};

/// Room for the log, and for rewriting a segment, which is how space comes back. It is less on a small disk.
const RESERVE_BYTES: u64 = 128 << 20;
const INTERVAL: Duration = Duration::from_millis(250);
/// How long a member must be away before its alarm no longer holds up the others, in intervals.
const ABSENCE: u32 = 20;

pub(crate) struct Capacity {
    places: Places,
    most_index_bytes: u64,
    replica: Replica,
    space: Space,
    lacks_memory: AtomicBool,
    /// Whether any member had an alarm at the last measurement. It spares each write a look at the alarms.
    was_alarmed: AtomicBool,
    report_is_due: Notify,
}

impl Capacity {
    pub(crate) fn new(places: Places, most_index_bytes: u64, replica: Replica, space: Space) -> Self {
        let (lacks_memory, was_alarmed, report_is_due) = Default::default();
        Self { places, most_index_bytes, replica, space, lacks_memory, was_alarmed, report_is_due }
    }

    pub(crate) fn is_lacking(&self) -> bool {
        self.space.is_full()
            || self.lacks_memory.load(Relaxed)
            || (self.was_alarmed.load(Relaxed) && self.is_alarmed())
    }

    fn is_alarmed(&self) -> bool {
        !self.replica.published().state.alarms.full_disks.is_empty()
    }

    /// About the memory that keys, their revisions and leases take, and how much they may.
    pub(crate) fn index_bytes(&self) -> (u64, u64) {
        let published = self.replica.published();
        let keys = &published.state.keys;
        // The latest deletions are freed only by a later revision. Counted in full, they could keep up the very alarm
        // that prevents one.
        let forgiven = keys.last_deletions_bytes() / 2;
        (
            keys.memory_bytes().saturating_sub(forgiven) + published.leases.memory_bytes(),
            self.most_index_bytes,
        )
    }

    pub(crate) async fn watch(self: Arc<Self>, raft: Raft, links: Arc<Links>, client: Client) {
        let measure = async {
            let mut is_full = false;
            loop {
                is_full = self.measure_disk(is_full).await;
                self.measure_memory();
                self.was_alarmed.store(self.is_alarmed(), Relaxed);
                next_tick_or(self.space.measurement_due()).await;
            }
        };
        tokio::join!(measure, self.report(&raft, &links, &client));
    }

    async fn measure_disk(&self, was_full: bool) -> bool {
        self.space.begin_measurement();
        let dirs = [self.places.member.clone(), self.places.wal.clone()];
        let spaces = blocking(move || {
            // Here, since it is as slow as measuring, and would otherwise wake a thread of its own.
            return_free_memory();
            dirs.map(|dir| dir.space().ok())
        })
        .await;
        let is_low = spaces.into_iter().flatten().any(|space| {
            let reserve = RESERVE_BYTES.min(space.total_bytes / 4);
            // The margin keeps the alarm from flapping.
            space.free_bytes < if was_full { reserve + reserve / 4 } else { reserve }
        });
        let is_full = self.space.end_measurement(is_low);
        match (was_full, is_full) {
            (false, true) => warn!(
                folder = ?self.places.member.path(),
                "the disk is full; writes that add data are refused until space is freed, or keys are deleted and compacted"
            ),
            (true, false) => info!("the disk has space again"),
            _ => {}
        }
        is_full
    }

    fn measure_memory(&self) {
        let ((used_bytes, limit_bytes), was_full) = (self.index_bytes(), self.lacks_memory.load(Relaxed));
        // The margin keeps the alarm from flapping.
        let is_full = used_bytes > if was_full { limit_bytes - limit_bytes / 10 } else { limit_bytes };
        match (was_full, is_full) {
            (false, true) => warn!(
                used_bytes,
                limit_bytes,
                "keys and their history have filled their share of memory; writes that add data are refused until keys \
                 are deleted, compacted and defragmented, or this member has more memory"
            ),
            (true, false) => info!("there is memory for more keys again"),
            _ => return,
        }
        self.lacks_memory.store(is_full, Relaxed);
        // The others must stop writing at once, since memory has no reserve that would last an interval.
        self.report_is_due.notify_one();
    }

    /// Keeps this member's alarm true, and as the leader clears those of members that are away.
    async fn report(&self, raft: &Raft, links: &Links, client: &Client) {
        let (me, mut absent_for) = (raft.me.member.0, 0);
        loop {
            next_tick_or(self.report_is_due.notified()).await;
            let alarms = self.replica.published().state.alarms.clone();
            let is_absent =
                |member: &u64| *member != me && raft.is_leader() && !links.is_connected(MemberId(*member));
            let absent = alarms.full_disks.iter().copied().find(is_absent);
            absent_for = if absent.is_some() { absent_for + 1 } else { 0 };
            let for_absent = absent
                .filter(|_| absent_for > ABSENCE)
                .map(|member| DiskReport { member, ..DiskReport::default() });
            // A member without a vote holds up nobody, and one that is being repaired needs room for two copies.
            let lacks_disk = self.space.is_full() && raft.status().has_vote();
            if lacks_disk && self.discard_old_files().await {
                continue;
            }
            let lacks_memory = self.lacks_memory.load(Relaxed) && raft.status().has_vote();
            // Members of release 0.1 know of no other cause than a disk, but stop writes all the same.
            let is_memory = lacks_memory && !lacks_disk && self.replica.level() >= Level::TWO;
            let own = DiskReport { member: me, is_full: lacks_disk || lacks_memory, is_memory };
            for report in for_absent.into_iter().chain([own]).filter(|report| alarms.is_news(*report)) {
                // If it fails, the next round tries again.
                client.write(Operation::ReportDisk(report)).await.ok();
            }
        }
    }

    async fn discard_old_files(&self) -> bool {
        let places = self.places.clone();
        let has_discarded = blocking(move || Notice::discard_old_files(&places)).await;
        if has_discarded {
            warn!("removed the files that the last repair had set aside, since the disk is full");
        }
        has_discarded
    }
}

async fn next_tick_or(sooner: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = sooner => {}
        () = next_tick(INTERVAL) => {}
    }
}
