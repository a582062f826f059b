//! What one connection's responses hold, and when it has held that for too long.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use quorate_lifecycle::Node;
use tokio::{
    sync::{Mutex, Notify, OwnedSemaphorePermit},
    time::sleep,
};

use super::{
    budget::{Budget, Claim},
    budgets::Budgets,
    helpers::Helpers,
};
use crate::{activity::ConnectionActivity, status::Status};

/// One connection may use a quarter of the budget for probes, and of each buffer for responses.
const SHARES: usize = 4;
/// Its share of the calls is larger, since a kube-apiserver may have 100,000 watch streams on one connection.
const SHARES_OF_CALLS: usize = 2;
/// A client that takes this much between two checks is reading. Answers to pings come to far less.
const LEAST_PROGRESS_BYTES: usize = 64 << 10;
/// A connection that has frames under way is looked at this often in each timeout.
const CHECKS_PER_TIMEOUT: u32 = 6;
/// An unread response also keeps its call, old files and an old index, so it cannot stay for ever.
const LONGEST_STALL_TIMEOUTS: u32 = 10;

pub(crate) struct Account {
    /// To halt the member if a response cannot be read from its disk.
    pub(super) node: Node,
    pub(super) member: Arc<Budgets>,
    pub(super) helpers: Arc<Helpers>,
    pub(crate) activity: ConnectionActivity,
    pub(super) calls: Arc<Budget>,
    pub(super) probes: Arc<Budget>,
    kept: Arc<Budget>,
    unsent: Arc<Budget>,
    /// Only one of this connection's calls at a time waits for a helper, so that connections alternate.
    line_for_helpers: Mutex<()>,
    line_for_room: Mutex<()>,
    began_sending: Notify,
    /// The frames on their way to the socket, counted apart by whether they came before the last check.
    frames: [AtomicUsize; 2],
    newer_frames: AtomicUsize,
    /// All bytes read from the socket.
    pub(crate) received_bytes: AtomicUsize,
    /// Bytes written to the socket since [`Account::stalled`] last looked.
    pub(crate) written_bytes: AtomicUsize,
}

/// Memory or calls that count against both the member and a connection.
pub(crate) struct Charge {
    pub(super) _claims: [Claim; 2],
}

impl Charge {
    fn overdraw(budgets: [&Arc<Budget>; 2], bytes: usize) -> Self {
        Self { _claims: budgets.map(|budget| budget.overdraw(bytes)) }
    }
}

impl Account {
    pub(crate) fn open(
        node: Node,
        member: Arc<Budgets>,
        helpers: Arc<Helpers>,
        activity: ConnectionActivity,
    ) -> Arc<Self> {
        Arc::new(Self {
            calls: member.calls.share(SHARES_OF_CALLS),
            probes: member.probes.share(SHARES),
            kept: member.kept.share(SHARES),
            unsent: member.unsent.share(SHARES),
            node,
            member,
            helpers,
            activity,
            line_for_helpers: Mutex::default(),
            line_for_room: Mutex::default(),
            began_sending: Notify::new(),
            frames: Default::default(),
            newer_frames: 0.into(),
            received_bytes: 0.into(),
            written_bytes: 0.into(),
        })
    }

    pub(super) fn charge_kept(&self, bytes: usize) -> Charge {
        Charge::overdraw([&self.kept, &self.member.kept], bytes)
    }

    pub(super) fn charge_unsent(&self, bytes: usize) -> Charge {
        Charge::overdraw([&self.unsent, &self.member.unsent], bytes)
    }

    pub(super) fn check_kept(&self) -> Result<(), Status> {
        check(&self.kept, &self.member.kept)
    }

    pub(super) fn check_unsent(&self) -> Result<(), Status> {
        check(&self.unsent, &self.member.unsent)
    }

    pub(super) fn is_pressed(&self) -> bool {
        self.member.is_short() || self.unsent.is_full() || self.kept.is_full()
    }

    /// Waits for a helper. A connection whose share of unsent bytes is full first waits for its client to read.
    pub(super) async fn helper(&self) -> Option<OwnedSemaphorePermit> {
        let _first_of_the_connection = self.line_for_helpers.lock().await;
        self.unsent.has_room().await;
        self.helpers.take().await
    }

    /// Also waits for room in the member's buffer of unsent pieces. Waiting on that buffer cannot deadlock: its pieces
    /// need no more memory to leave, as they are either sent or dropped with their connection.
    pub(super) async fn helper_with_room(&self) -> Option<OwnedSemaphorePermit> {
        let _first_of_the_connection = self.line_for_room.lock().await;
        self.unsent.has_room().await;
        self.helpers.take_with_room(&self.member.unsent).await
    }

    /// Returns what to pass to [`Account::frame_left`].
    pub(super) fn frame_queued(&self) -> usize {
        let age = self.newer_frames.load(Relaxed);
        if self.frames[age].fetch_add(1, Relaxed) == 0 {
            self.began_sending.notify_one();
        }
        age
    }

    pub(super) fn frame_left(&self, age: usize) {
        self.frames[age].fetch_sub(1, Relaxed);
    }

    /// Returns when the connection must be closed, because its client does not take what it was sent.
    pub(crate) async fn stalled(&self) {
        let interval = self.member.timeout / CHECKS_PER_TIMEOUT;
        loop {
            while self.frames.iter().all(|frames| frames.load(Relaxed) == 0) {
                self.began_sending.notified().await;
            }
            let older_frames = &self.frames[self.newer_frames.fetch_xor(1, Relaxed)];
            for checks in 1.. {
                self.written_bytes.store(0, Relaxed);
                sleep(interval).await;
                if older_frames.load(Relaxed) == 0 {
                    break;
                }
                // HTTP/2 interleaves streams, so a client that steadily reads many may go long without finishing a
                // frame. Progress is therefore measured in bytes.
                let has_stopped = self.written_bytes.load(Relaxed) < LEAST_PROGRESS_BYTES;
                let held_bytes = self.kept.used() + self.unsent.used();
                let is_in_the_way = has_stopped && held_bytes > 0 && self.is_pressed();
                if is_in_the_way || checks >= CHECKS_PER_TIMEOUT * LONGEST_STALL_TIMEOUTS {
                    let unread_seconds = (interval * checks).as_secs_f64();
                    tracing::warn!(
                        held_bytes,
                        unread_seconds,
                        "closing the connection of a client that does not read"
                    );
                    return;
                }
            }
        }
    }
}

fn check(share: &Budget, whole: &Budget) -> Result<(), Status> {
    if share.is_full() || whole.is_full() { Err(whole.refuse()) } else { Ok(()) }
}
