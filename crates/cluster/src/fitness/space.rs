//! Stopping writes before the disk or the memory is full, waiting where the disk is full all the same, and going on afterwards.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use quorate_disk::{Fault, unless_full};
use quorate_machine::{DiskReport, Level, MemberId, Operation};
use quorate_runtime::blocking;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::memory::is_index_full;
use crate::{Client, Node, node::Core, repair};

/// Room for the log, and for rewriting a segment, which is how space comes back. Less on a small disk.
const RESERVE_BYTES: u64 = 128 << 20;
const INTERVAL: Duration = Duration::from_millis(250);
/// A fast disk could take the whole reserve within one interval.
const BYTES_BETWEEN_LOOKS: usize = 2 << 20;
/// How long a member must be away before its alarm no longer holds up the others, in intervals.
const ABSENCE: u32 = 20;

#[derive(Clone, Default)]
pub(crate) struct Space(Arc<Flags>);

#[derive(Default)]
struct Flags {
    /// A write has failed since the last look, whatever the file system says is free.
    was_refused: AtomicBool,
    is_full: AtomicBool,
    lacks_memory: AtomicBool,
    /// Spares each write a look at the alarms.
    any_is_full: AtomicBool,
    logged_since_look: AtomicUsize,
    look_is_due: Notify,
    report_is_due: Notify,
    room_is_wanted: Notify,
}

impl Space {
    pub(crate) fn is_full(&self) -> bool {
        self.0.is_full.load(Ordering::Relaxed)
    }

    fn lacks_memory(&self) -> bool {
        self.0.lacks_memory.load(Ordering::Relaxed)
    }

    pub(crate) fn count_logged(&self, bytes: usize) {
        if self.0.logged_since_look.fetch_add(bytes, Ordering::Relaxed) >= BYTES_BETWEEN_LOOKS {
            self.0.look_is_due.notify_one();
        }
    }

    /// Returning space takes some first, and only the log has any to spare.
    pub(crate) fn ask_for_room(&self) {
        self.0.room_is_wanted.notify_one();
    }

    pub(crate) async fn room_wanted(&self) {
        self.0.room_is_wanted.notified().await;
    }

    /// Repeats `work` for as long as the disk is full.
    pub(crate) async fn insist<T>(&self, mut work: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        loop {
            if let Some(done) = unless_full(work())? {
                return Ok(done);
            }
            self.wait_after_refusal().await;
        }
    }

    /// Takes note that the disk has refused a write, and returns when that is worth trying again.
    pub(crate) async fn wait_after_refusal(&self) {
        for flag in [&self.0.was_refused, &self.0.is_full, &self.0.any_is_full] {
            flag.store(true, Ordering::Relaxed);
        }
        self.ask_for_room();
        sleep(INTERVAL / 2).await;
    }
}

impl Node {
    /// Whether a full disk or memory, here or on another member, rules out writes that add data. They must be refused
    /// before they are logged, as the log takes space too.
    pub fn lacks_space(&self) -> bool {
        let (space, replica) = (&self.core.space, &self.core.replica);
        space.0.any_is_full.load(Ordering::Relaxed)
            && (space.is_full()
                || space.lacks_memory()
                || !replica.published().state.alarms.full_disks.is_empty())
    }
}

pub(crate) async fn watch_space(core: Arc<Core>, client: Client) {
    tokio::join!(measure(&core), report(&core, &client));
}

async fn measure(core: &Core) {
    let (flags, mut was_full) = (&core.space.0, false);
    loop {
        flags.logged_since_look.store(0, Ordering::Relaxed);
        let dirs = [core.settings.data_dir.clone(), core.settings.wal_dir.clone()];
        let spaces = blocking(move || dirs.map(|dir| dir.space().ok())).await;
        let is_low = spaces.into_iter().flatten().any(|space| {
            let reserve = RESERVE_BYTES.min(space.total_bytes / 4);
            // The margin keeps the alarm from flapping.
            space.free_bytes < if was_full { reserve + reserve / 4 } else { reserve }
        });
        let is_full = flags.was_refused.swap(false, Ordering::Relaxed) || is_low;
        flags.is_full.store(is_full, Ordering::Relaxed);
        let lacks_memory = is_index_full(core, core.space.lacks_memory());
        if flags.lacks_memory.swap(lacks_memory, Ordering::Relaxed) != lacks_memory {
            // Memory has no reserve to last an interval of writes through the other members.
            flags.report_is_due.notify_one();
        }
        let is_alarmed = !core.replica.published().state.alarms.full_disks.is_empty();
        flags.any_is_full.store(is_full || lacks_memory || is_alarmed, Ordering::Relaxed);
        match (std::mem::replace(&mut was_full, is_full), is_full) {
            (false, true) => warn!(
                folder = ?core.settings.data_dir.path(),
                "the disk is full; writes that add data are refused until space is freed, or keys are deleted and compacted"
            ),
            (true, false) => info!("the disk has space again"),
            _ => {}
        }
        timeout(INTERVAL, flags.look_is_due.notified()).await.ok();
    }
}

async fn report(core: &Core, client: &Client) {
    let (me, mut absent_for) = (core.identity.member_id, 0);
    loop {
        timeout(INTERVAL, core.space.0.report_is_due.notified()).await.ok();
        let alarms = core.replica.published().state.alarms.clone();
        let is_absent = |member: &u64| {
            *member != me && core.raft.is_leader() && !core.links.is_connected(MemberId(*member))
        };
        let absent = alarms.full_disks.iter().copied().find(is_absent);
        absent_for = if absent.is_some() { absent_for + 1 } else { 0 };
        let for_absent = absent
            .filter(|_| absent_for > ABSENCE)
            .map(|member| DiskReport { member, ..DiskReport::default() });
        // A member without a vote holds up nobody, and one that is being repaired needs room for two copies.
        let lacks_disk = core.space.is_full() && core.has_vote();
        if lacks_disk && repair::discard_old_files(&core.settings).await {
            continue;
        }
        let lacks_memory = core.space.lacks_memory() && core.has_vote();
        // Members of release 0.1 know of no other cause than a disk, but stop writes all the same.
        let is_memory = lacks_memory && !lacks_disk && core.replica.level() >= Level::TWO;
        let own = DiskReport { member: me, is_full: lacks_disk || lacks_memory, is_memory };
        for report in for_absent.into_iter().chain([own]).filter(|report| alarms.is_news(*report)) {
            // The next round tries again.
            client.write(Operation::ReportDisk(report)).await.ok();
        }
    }
}
