//! One admitted call, and how its response gets memory.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
    task::AtomicWaker,
};
use quorate_disk::{Fault, if_cached};
use quorate_lifecycle::Node;
use quorate_runtime::{blocking, spawn};
use tokio::sync::oneshot;

use super::{
    account::{Account, Charge},
    budget::{Attached, Budget},
    budgets::FREE_BYTES,
};
use crate::status::Status;

/// What the transport keeps for a frame, beyond its bytes.
const FRAME_OVERHEAD_BYTES: usize = 256;
/// An answer that keeps less than this is never refused.
const MODEST_BYTES: usize = 4 * FREE_BYTES;
/// A call counts once more for each so many bytes of headers.
const HEADER_BYTES_PER_CALL: usize = 8 << 10;

/// Proof that a call was admitted. The call counts against the limits until the last clone is dropped, which is when
/// its last byte has reached the socket.
#[derive(Clone)]
pub(crate) struct Ticket(Arc<Admitted>);

struct Admitted {
    account: Arc<Account>,
    /// `None` for a call that is being refused.
    call: Option<Charge>,
    frames: AtomicUsize,
    frame_left: AtomicWaker,
}

/// A response that is made a piece at a time, off the connection's thread.
pub(crate) trait PieceSource: Send + 'static {
    fn next_piece(&mut self, node: &Node) -> Result<Piece, Status>;

    /// The memory that it holds between pieces.
    fn kept_bytes(&self) -> usize;

    /// Whether all of it is encoded already. It then counts as unsent, and not as kept for later pieces.
    fn is_made(&self) -> bool {
        false
    }
}

pub(crate) struct Piece {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_last: bool,
}

pub(crate) type Pieces = BoxStream<'static, Result<Piece, Status>>;

/// What a helper thread is wanted for.
enum Job {
    ColdRead,
    Scan,
    LargeResult,
}

impl Account {
    pub(crate) fn admit(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to([&self.calls, &self.member.calls], header_bytes)
    }

    pub(crate) fn admit_probe(self: &Arc<Self>, header_bytes: usize) -> Result<Ticket, Status> {
        self.admit_to([&self.probes, &self.member.probes], header_bytes)
    }

    fn admit_to(
        self: &Arc<Self>,
        [share, whole]: [&Arc<Budget>; 2],
        header_bytes: usize,
    ) -> Result<Ticket, Status> {
        let calls = 1 + header_bytes / HEADER_BYTES_PER_CALL;
        let call = Charge { _claims: [share.claim(calls)?, whole.claim(calls)?] };
        Ok(Ticket::new(self.clone(), Some(call)))
    }

    /// A ticket that counts as no call, and serves only to send a refusal.
    pub(crate) fn refused(self: &Arc<Self>) -> Ticket {
        Ticket::new(self.clone(), None)
    }

    /// Counts bytes that belong to no one call as a frame under way.
    pub(crate) fn unsent(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        self.refused().frame(bytes)
    }
}

impl Ticket {
    fn new(account: Arc<Account>, call: Option<Charge>) -> Self {
        Self(Arc::new(Admitted { account, call, frames: 0.into(), frame_left: AtomicWaker::new() }))
    }

    pub(crate) fn account(&self) -> &Arc<Account> {
        &self.0.account
    }

    /// How much of a response may be made without waiting for room: `usual`, unless memory is short.
    pub(crate) fn allowance(&self, usual: usize) -> usize {
        if self.account().is_pressed() { usual.min(FREE_BYTES) } else { usual }
    }

    /// Counts memory that the call keeps for its responses.
    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        self.account().charge_kept(bytes)
    }

    /// Refuses a costly answer while its buffer is full. Only for calls that have changed nothing.
    pub(crate) fn afford<S: PieceSource>(&self, answer: S) -> Result<S, Status> {
        match answer.is_made() {
            _ if answer.kept_bytes() <= MODEST_BYTES => {}
            true => self.account().check_unsent()?,
            false => self.account().check_kept()?,
        }
        Ok(answer)
    }

    /// Runs `work` on a helper thread. `work` returns its result and the bytes that the result holds, which must be few
    /// or within [`Ticket::allowance`].
    pub(crate) async fn prepare<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ticket) -> (T, usize) + Send + 'static,
    ) -> T {
        // Boxed, so that the many calls which never come here stay small.
        Box::pin(self.on_helper(Job::Scan, work)).await
    }

    /// Like [`Ticket::prepare`], for a read. One that `is_quick` runs on this thread if the page cache has all it needs.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        is_quick: bool,
        read: impl Fn(&Ticket) -> (Result<T, Fault>, usize) + Send + 'static,
    ) -> Result<T, Fault> {
        if is_quick && let Some(found) = if_cached(|| read(self).0)? {
            return Ok(found);
        }
        Box::pin(self.on_helper(if is_quick { Job::ColdRead } else { Job::Scan }, read)).await
    }

    /// Like [`Ticket::prepare`], for a large result: it first waits for room.
    pub(crate) async fn produce<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Ticket) -> (T, usize) + Send + 'static,
    ) -> T {
        self.on_helper(Job::LargeResult, work).await
    }

    /// Waits for the helper in a task of its own. A response is not polled while its client does not read, and would
    /// otherwise block the calls queued behind it.
    async fn on_helper<T: Send + 'static>(
        &self,
        job: Job,
        work: impl FnOnce(&Ticket) -> (T, usize) + Send + 'static,
    ) -> T {
        let (ticket, (mut answer, answered)) = (self.clone(), oneshot::channel());
        spawn(async move {
            let account = ticket.account();
            let helper = async {
                match job {
                    Job::ColdRead => account.helpers.take_for_cold_read().await,
                    Job::Scan => account.helper().await,
                    Job::LargeResult => account.helper_with_room().await,
                }
            };
            let _helper = tokio::select! {
                biased;
                () = answer.closed() => return,
                helper = helper => helper,
            };
            let done = blocking(move || {
                let (result, bytes) = work(&ticket);
                (result, ticket.account().charge_unsent(bytes))
            });
            answer.send(done.await).ok();
        });
        match answered.await {
            Ok((result, _held_on_the_way)) => result,
            // The runtime is shutting down, and this task with it.
            Err(_) => std::future::pending().await,
        }
    }

    /// Makes each piece only when it is asked for, and there is room.
    pub(crate) fn pieces(&self, source: impl PieceSource) -> Pieces {
        let held =
            |ticket: &Self, source| (ticket.clone(), ticket.charge(PieceSource::kept_bytes(&source)), source);
        let pieces = stream::try_unfold(Some(held(self, source)), move |rest| async move {
            let Some((ticket, _kept, mut source)) = rest else { return Ok(None) };
            let made = ticket.produce(move |ticket| {
                let piece = source.next_piece(&ticket.account().node);
                let bytes = piece.as_ref().map_or(0, |piece| piece.bytes.len());
                ((piece, source), bytes)
            });
            let (piece, source) = made.await;
            let piece = piece?;
            let rest = (!piece.is_last).then(|| held(&ticket, source));
            Ok(Some((piece, rest)))
        });
        pieces.boxed()
    }

    /// While memory is short, a call has one frame under way at a time.
    pub(crate) fn poll_may_send(&self, context: &mut Context) -> Poll<()> {
        let may_send = || self.0.frames.load(SeqCst) == 0 || !self.account().is_pressed();
        if !may_send() {
            self.0.frame_left.register(context.waker());
            if !may_send() {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// Counts `bytes` as unsent until the transport lets go of them.
    pub(crate) fn frame(&self, bytes: Bytes) -> Bytes {
        let is_alone = self.0.frames.fetch_add(1, SeqCst) == 0;
        let is_free = is_alone && bytes.len() <= FREE_BYTES && self.0.call.is_some();
        // Nothing else bounds the refusals that a client leaves unread.
        let overhead = if self.0.call.is_some() { FRAME_OVERHEAD_BYTES } else { FREE_BYTES };
        let _charge = (!is_free).then(|| self.account().charge_unsent(bytes.len() + overhead));
        let frame = Frame { ticket: self.clone(), age: self.account().frame_queued(), _charge };
        Bytes::from_owner(Attached(bytes, frame))
    }
}

struct Frame {
    ticket: Ticket,
    age: usize,
    _charge: Option<Charge>,
}

impl Drop for Frame {
    fn drop(&mut self) {
        let Admitted { account, frames, frame_left, .. } = &*self.ticket.0;
        account.frame_left(self.age);
        if frames.fetch_sub(1, SeqCst) == 1 {
            frame_left.wake();
        }
    }
}
