//! Gathering the messages of a request's body, within the member's memory and a time limit.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::{BodyDataStream, BodyExt};
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    api::Api,
    limits::{Claim, FREE_BYTES},
    status::{Code, Status},
};

pub(crate) struct BodyReader<S = BodyDataStream<Incoming>> {
    body: S,
    /// Received, and not yet a part of a message.
    pub(crate) ready: Bytes,
    message: Vec<u8>,
    pub(crate) pending: PendingMessage,
}

/// The memory and the deadline of a message that has begun to arrive.
pub(crate) struct PendingMessage {
    api: Arc<Api>,
    claim: Option<Claim>,
    deadline: Option<Instant>,
    /// Created only once the message has to be waited for, which most never are.
    timer: Option<Pin<Box<Sleep>>>,
}

impl PendingMessage {
    pub(crate) fn new(api: Arc<Api>) -> Self {
        Self { api, claim: None, deadline: None, timer: None }
    }

    /// Starts the clock, unless it runs. Between its messages, a stream may be quiet for any time.
    pub(crate) fn expect(&mut self) -> Instant {
        *self.deadline.get_or_insert_with(|| Instant::now() + self.api.options.limits.timeout)
    }

    /// Claims memory for the bytes that have come, not for the length announced, so that a client cannot tie up memory
    /// without sending it.
    pub(crate) fn reach(&mut self, bytes: usize) -> Result<(), Status> {
        match &mut self.claim {
            Some(claim) => claim.grow(bytes.saturating_sub(claim.amount()))?,
            None if bytes > FREE_BYTES => self.claim = Some(self.api.budgets.requests.claim(bytes)?),
            None => {}
        }
        Ok(())
    }

    /// Stops the clock, and hands the claim over to the message.
    pub(crate) fn complete(&mut self, message: Bytes) -> Bytes {
        (self.deadline, self.timer) = (None, None);
        match self.claim.take() {
            Some(claim) => claim.attach(message),
            None => message,
        }
    }

    fn poll_deadline(&mut self, context: &mut Context) -> Poll<Status> {
        let Some(deadline) = self.deadline else { return Poll::Pending };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        timer.as_mut().poll(context).map(|()| self.too_slow())
    }

    pub(crate) fn too_slow(&self) -> Status {
        let timeout = self.api.options.limits.timeout;
        let reason = format!(
            "the request took more than {timeout:?} to arrive; send it faster, or raise --client-timeout"
        );
        Status::new(Code::DeadlineExceeded, reason)
    }
}

impl BodyReader {
    pub(crate) fn of_body(api: Arc<Api>, body: Incoming) -> Self {
        Self::new(api, body.into_data_stream())
    }
}

/// Why a body stopped short.
pub(crate) trait Broken {
    fn status(self) -> Status;
}

impl Broken for hyper::Error {
    fn status(self) -> Status {
        Status::new(Code::Canceled, self)
    }
}

impl Broken for Status {
    fn status(self) -> Status {
        self
    }
}

impl<E: Broken, S: Stream<Item = Result<Bytes, E>> + Unpin> BodyReader<S> {
    pub(crate) fn new(api: Arc<Api>, body: S) -> Self {
        Self { body, ready: Bytes::new(), message: Vec::new(), pending: PendingMessage::new(api) }
    }

    /// Waits until `ready` is not empty. Returns false where the body ends first.
    pub(crate) async fn fill(&mut self) -> Result<bool, Status> {
        poll_fn(|context| self.poll_fill(context)).await
    }

    pub(crate) fn poll_fill(&mut self, context: &mut Context) -> Poll<Result<bool, Status>> {
        while self.ready.is_empty() {
            match self.body.poll_next_unpin(context) {
                Poll::Ready(Some(data)) => self.ready = data.map_err(E::status)?,
                Poll::Ready(None) => return Poll::Ready(Ok(false)),
                Poll::Pending => return self.pending.poll_deadline(context).map(Err),
            }
        }
        Poll::Ready(Ok(true))
    }

    pub(crate) fn gathered_bytes(&self) -> usize {
        self.message.len()
    }

    /// Adds all of `ready` to the message.
    pub(crate) fn gather(&mut self) -> Result<(), Status> {
        self.pending.expect();
        self.pending.reach(self.message.len() + self.ready.len())?;
        self.message.extend_from_slice(&std::mem::take(&mut self.ready));
        Ok(())
    }

    /// What was gathered, and the first `bytes` of `ready`. The clock runs until [`PendingMessage::complete`].
    pub(crate) fn cut(&mut self, bytes: usize) -> Result<Bytes, Status> {
        self.pending.reach(self.message.len() + bytes)?;
        let last = self.ready.split_to(bytes);
        if self.message.is_empty() {
            return Ok(last);
        }
        self.message.extend_from_slice(&last);
        Ok(std::mem::take(&mut self.message).into())
    }
}
