//! What one connection's responses hold, and when it has held that for too long.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::{
    sync::{Mutex, Notify, OwnedSemaphorePermit},
    time::sleep,
};

use super::{Budget, Budgets, Claim, Ticket};
use crate::{Api, status::Status};

/// A connection may fill one of so many parts of each buffer for responses.
const SHARES: usize = 4;
/// A connection that holds memory is looked at this often in each timeout.
const CHECKS_PER_TIMEOUT: u32 = 6;
/// An unread response also keeps old files and an old index alive, so it cannot stay for ever.
const LONGEST_STALL_TIMEOUTS: u32 = 10;
/// A call counts once more for each so many bytes of headers.
const HEADER_BYTES_PER_CALL: usize = 8 << 10;

pub(crate) struct Account {
    pub(super) api: Arc<Api>,
    kept: Arc<Budget>,
    unsent: Arc<Budget>,
    /// Lets one of its calls at a time ask for a turn, so that connections alternate.
    line_for_turns: Mutex<()>,
    line_for_room: Mutex<()>,
    began_holding: Notify,
    /// The frames on their way to the socket, counted apart by whether they came before the last check.
    frames: [AtomicUsize; 2],
    newer_frames: AtomicUsize,
    /// From the socket, in all.
    pub(crate) received_bytes: AtomicUsize,
}

/// Memory that counts against both the member and a connection.
pub(crate) struct Hold {
    _claims: [Claim; 2],
}

impl Account {
    pub(crate) fn open(api: Arc<Api>) -> Arc<Self> {
        let (kept, unsent) = (api.budgets.kept.share(SHARES), api.budgets.unsent.share(SHARES));
        let (line_for_turns, line_for_room) = Default::default();
        let (began_holding, frames, newer_frames, received_bytes) = Default::default();
        Arc::new(Self {
            api,
            kept,
            unsent,
            line_for_turns,
            line_for_room,
            began_holding,
            frames,
            newer_frames,
            received_bytes,
        })
    }

    fn member(&self) -> &Budgets {
        &self.api.budgets
    }

    pub(crate) fn admit(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to(&self.member().calls, header_bytes)
    }

    pub(crate) fn admit_probe(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to(&self.member().probes, header_bytes)
    }

    fn admit_to(self: &Arc<Self>, calls: &Arc<Budget>, header_bytes: usize) -> Result<Ticket, Status> {
        let call = calls.claim(1 + header_bytes / HEADER_BYTES_PER_CALL)?;
        Ok(Ticket::new(self.clone(), Some(call)))
    }

    /// Good only for sending a refusal.
    pub(crate) fn refused(self: &Arc<Self>) -> Ticket {
        Ticket::new(self.clone(), None)
    }

    pub(super) fn hold_kept(&self, bytes: usize) -> Hold {
        self.hold([&self.kept, &self.member().kept], bytes)
    }

    pub(super) fn hold_unsent(&self, bytes: usize) -> Hold {
        self.hold([&self.unsent, &self.member().unsent], bytes)
    }

    fn hold(&self, budgets: [&Arc<Budget>; 2], bytes: usize) -> Hold {
        let hold = Hold { _claims: budgets.map(|budget| budget.overdraw(bytes)) };
        self.began_holding.notify_one();
        hold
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
        self.api.turns.clone().acquire_owned().await.ok()
    }

    /// Only unsent pieces are waited for, since those leave without needing more room: to their clients,
    /// or with their connections.
    pub(super) async fn turn_with_room(&self) -> Option<OwnedSemaphorePermit> {
        let _first_of_the_connection = self.line_for_room.lock().await;
        self.unsent.has_room().await;
        let _first_of_all = self.member().line.lock().await;
        self.member().unsent.has_room().await;
        self.api.turns.clone().acquire_owned().await.ok()
    }

    /// Returns what to pass to [`Account::frame_left`].
    pub(super) fn frame_queued(&self) -> usize {
        let age = self.newer_frames.load(Relaxed);
        self.frames[age].fetch_add(1, Relaxed);
        age
    }

    pub(super) fn frame_left(&self, age: usize) {
        self.frames[age].fetch_sub(1, Relaxed);
    }

    /// Returns when the connection must be closed, because its client does not take what it was sent.
    pub(crate) async fn stalled(&self) {
        let holds_memory = || self.kept.used() + self.unsent.used() > 0;
        let interval = self.api.options.limits.timeout / CHECKS_PER_TIMEOUT;
        loop {
            while !holds_memory() {
                self.began_holding.notified().await;
            }
            let older_frames = &self.frames[self.newer_frames.fetch_xor(1, Relaxed)];
            for checks in 1.. {
                let before = older_frames.load(Relaxed);
                sleep(interval).await;
                let left = older_frames.load(Relaxed);
                if left == 0 || !holds_memory() {
                    break;
                }
                // One that is slow within its own share harms only itself, unless it has stopped.
                let is_in_the_way = self.member().is_short() || (self.is_pressed() && left == before);
                if is_in_the_way || checks >= CHECKS_PER_TIMEOUT * LONGEST_STALL_TIMEOUTS {
                    let (held_bytes, unread_for) = (self.kept.used() + self.unsent.used(), interval * checks);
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
