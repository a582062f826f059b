//! A client's connection, with the bounds that the HTTP library lacks.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use parking_lot::Mutex;
use quorate_net::Connection;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
    time::{Sleep, sleep},
};

use super::coalescer::Coalescer;
use crate::limits::Account;

/// hyper starts no timer until it has read these bytes or different ones, so the socket has its own deadline until
/// then.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// How much is read from a client that takes no responses. hyper would go on taking its requests, and queue their
/// answers without end.
const READ_WHILE_BLOCKED_BYTES: usize = 64 << 10;

pub(crate) struct Socket {
    coalescer: Arc<Mutex<Coalescer>>,
    account: Arc<Account>,
    greeting_deadline: Option<Pin<Box<Sleep>>>,
    /// Only HTTP/2's writes are coalesced. An HTTP/1.1 connection may become a WebSocket, which moves out of the task
    /// that flushes.
    is_http2: bool,
    /// While the client takes nothing: what has been read since that began.
    read_while_blocked: Option<usize>,
    held_reader: Option<Waker>,
    _open: oneshot::Sender<()>,
}

impl Socket {
    /// Also returns a future that completes when the socket is dropped, whichever task owns it by then.
    pub(crate) fn new(
        connection: Connection,
        account: Arc<Account>,
        timeout: Duration,
    ) -> (Self, impl Future) {
        let ((_open, closed), greeting_deadline) = (oneshot::channel(), Some(Box::pin(sleep(timeout))));
        (
            Self {
                coalescer: Arc::new(Mutex::new(Coalescer::new(connection, account.clone()))),
                account,
                greeting_deadline,
                is_http2: true,
                read_while_blocked: None,
                held_reader: None,
                _open,
            },
            closed,
        )
    }

    /// Runs the protocol that `speak` starts on this socket, and sends what it wrote whenever it pauses.
    pub(crate) async fn run<F: Future<Output = ()>>(self, speak: impl FnOnce(Self) -> F) {
        let coalescer = self.coalescer.clone();
        let mut speaking = pin!(speak(self));
        poll_fn(|context| {
            let spoken = speaking.as_mut().poll(context);
            match coalescer.lock().poll_flush(context) {
                Poll::Ready(Err(error)) => {
                    tracing::debug!(%error, "cannot write to a client");
                    Poll::Ready(())
                }
                _ => spoken,
            }
        })
        .await;
    }

    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_pending() {
            self.read_while_blocked.get_or_insert(0);
        } else {
            self.read_while_blocked = None;
            self.held_reader.take().into_iter().for_each(Waker::wake);
        }
        written
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.read_while_blocked >= Some(READ_WHILE_BLOCKED_BYTES) {
            self.held_reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.coalescer.lock().connection).poll_read(context, buffer)?;
        if read.is_pending() {
            let Some(deadline) = &mut self.greeting_deadline else { return Poll::Pending };
            ready!(deadline.as_mut().poll(context));
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client said nothing")));
        }
        let bytes = buffer.filled().len() - before;
        self.read_while_blocked.iter_mut().for_each(|read| *read += bytes);
        let earlier_bytes = self.account.received_bytes.fetch_add(bytes, Relaxed);
        if self.greeting_deadline.is_some() {
            let mut pairs = buffer.filled()[before..].iter().zip(&HTTP2_PREFACE[earlier_bytes..]);
            self.is_http2 &= pairs.all(|(read, expected)| read == expected);
            self.greeting_deadline.take_if(|_| earlier_bytes + bytes >= HTTP2_PREFACE.len());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = match self.is_http2 {
            true => self.coalescer.lock().poll_buffer(context, slices),
            false => self.coalescer.lock().poll_send(context, slices),
        };
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.is_http2 { Poll::Ready(Ok(())) } else { self.coalescer.lock().poll_flush(context) }
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let mut coalescer = self.coalescer.lock();
        ready!(coalescer.poll_flush(context))?;
        Pin::new(&mut coalescer.connection).poll_shutdown(context)
    }
}
