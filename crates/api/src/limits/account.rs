//! What one connection's responses hold, and when it has held that for too long.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use tokio::{
    sync::{Mutex, Notify, OwnedSemaphorePermit},
    time::sleep,
};

use super::{Budget, Budgets, Claim, Ticket};
use crate::{Api, insight::Visit, status::Status};

/// A connection may fill one of so many parts of the probes, and of each buffer for responses.
const SHARES: usize = 4;
/// A kube-apiserver may have 100,000 watch streams on one connection.
const SHARES_OF_CALLS: usize = 2;
/// A client that takes this much between two checks is reading. Answers to pings come to far less.
const LEAST_PROGRESS_BYTES: usize = 64 << 10;
/// A connection that has frames under way is looked at this often in each timeout.
const CHECKS_PER_TIMEOUT: u32 = 6;
/// An unread response also keeps its call, old files and an old index, so it cannot stay for ever.
const LONGEST_STALL_TIMEOUTS: u32 = 10;
/// A call counts once more for each so many bytes of headers.
const HEADER_BYTES_PER_CALL: usize = 8 << 10;

pub(crate) struct Account {
    pub(super) api: Arc<Api>,
    pub(crate) visit: Visit,
    calls: Arc<Budget>,
    probes: Arc<Budget>,
    kept: Arc<Budget>,
    unsent: Arc<Budget>,
    /// Lets one of its calls at a time ask for a turn, so that connections alternate.
    line_for_turns: Mutex<()>,
    line_for_room: Mutex<()>,
    began_sending: Notify,
    /// The frames on their way to the socket, counted apart by whether they came before the last check.
    frames: [AtomicUsize; 2],
    newer_frames: AtomicUsize,
    /// From the socket, in all.
    pub(crate) received_bytes: AtomicUsize,
    /// To the socket, since the last check.
    pub(crate) written_bytes: AtomicUsize,
}

/// Memory or calls that count against both the member and a connection.
pub(crate) struct Hold {
    _claims: [Claim; 2],
}

impl Hold {
    fn overdraw(budgets: [&Arc<Budget>; 2], bytes: usize) -> Self {
        Self { _claims: budgets.map(|budget| budget.overdraw(bytes)) }
    }
}

impl Account {
    pub(crate) fn open(api: Arc<Api>, visit: Visit) -> Arc<Self> {
        let member = &api.budgets;
        Arc::new(Self {
            calls: member.calls.share(SHARES_OF_CALLS),
            probes: member.probes.share(SHARES),
            kept: member.kept.share(SHARES),
            unsent: member.unsent.share(SHARES),
            api,
            visit,
            line_for_turns: Mutex::default(),
            line_for_room: Mutex::default(),
            began_sending: Notify::new(),
            frames: Default::default(),
            newer_frames: 0.into(),
            received_bytes: 0.into(),
            written_bytes: 0.into(),
        })
    }

    fn member(&self) -> &Budgets {
        &self.api.budgets
    }

    pub(crate) fn admit(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to([&self.calls, &self.member().calls], header_bytes)
    }

    pub(crate) fn admit_probe(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to([&self.probes, &self.member().probes], header_bytes)
    }

    fn admit_to(
        self: &Arc<Self>,
        [share, whole]: [&Arc<Budget>; 2],
        header_bytes: usize,
    ) -> Result<Ticket, Status> {
        let calls = 1 + header_bytes / HEADER_BYTES_PER_CALL;
        let call = Hold { _claims: [share.claim(calls)?, whole.claim(calls)?] };
        Ok(Ticket::new(self.clone(), Some(call)))
    }

    /// Good only for sending a refusal.
    pub(crate) fn refused(self: &Arc<Self>) -> Ticket {
        Ticket::new(self.clone(), None)
    }

    /// Counts bytes that belong to no one call as a frame under way.
    pub(crate) fn unsent(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        self.refused().frame(bytes)
    }

    pub(super) fn hold_kept(&self, bytes: usize) -> Hold {
        Hold::overdraw([&self.kept, &self.member().kept], bytes)
    }

    pub(super) fn hold_unsent(&self, bytes: usize) -> Hold {
        Hold::overdraw([&self.unsent, &self.member().unsent], bytes)
    }

    pub(super) fn check_kept(&self) -> Result<(), Status> {
        check(&self.kept, &self.member().kept)
    }

    pub(super) fn check_unsent(&self) -> Result<(), Status> {
        check(&self.unsent, &self.member().unsent)
    }

    pub(super) fn is_pressed(&self) -> bool {
        self.member().is_short() || self.unsent.is_full() || self.kept.is_full()
    }

    /// No work is done for a connection that has its full share waiting to be read.
    pub(super) async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        let _first_of_the_connection = self.line_for_turns.lock().await;
        self.unsent.has_room().await;
        self.api.turns.take().await
    }

    /// Only unsent pieces are waited for, since those leave without needing more room: to their clients,
    /// or with their connections.
    pub(super) async fn turn_with_room(&self) -> Option<OwnedSemaphorePermit> {
        let _first_of_the_connection = self.line_for_room.lock().await;
        self.unsent.has_room().await;
        self.api.turns.take_with_room(&self.member().unsent).await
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
        let interval = self.api.options.limits.timeout / CHECKS_PER_TIMEOUT;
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
                // Streams take turns, so a steady reader of many may go long without finishing a frame.
                let has_stopped = self.written_bytes.load(Relaxed) < LEAST_PROGRESS_BYTES;
                let held_bytes = self.kept.used() + self.unsent.used();
                let is_in_the_way = has_stopped && held_bytes > 0 && self.is_pressed();
                if is_in_the_way || checks >= CHECKS_PER_TIMEOUT * LONGEST_STALL_TIMEOUTS {
                    let unread_for = interval * checks;
                    tracing::warn!(
                        held_bytes,
                        ?unread_for,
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
