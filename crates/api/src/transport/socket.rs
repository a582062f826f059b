//! A client's connection, with the bounds that the HTTP library lacks.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use quorate_net::Connection;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::oneshot,
    time::{Sleep, sleep},
};

use crate::limits::Account;

/// The length of HTTP/2's preface. No timer of the library runs until it has read this or something else.
const GREETING_BYTES: usize = 24;
/// The library would go on taking requests, and queue their answers without end.
const READ_WHILE_BLOCKED_BYTES: usize = 64 << 10;

pub(super) struct Socket {
    connection: Connection,
    account: Arc<Account>,
    greeting_deadline: Option<Pin<Box<Sleep>>>,
    /// While the client takes nothing: what has been read since that began.
    read_while_blocked: Option<usize>,
    held_reader: Option<Waker>,
    _open: oneshot::Sender<()>,
}

impl Socket {
    /// Also returns what ends when the socket closes, whoever holds it by then.
    pub(super) fn new(
        connection: Connection,
        account: Arc<Account>,
        timeout: Duration,
    ) -> (Self, impl Future) {
        let ((_open, closed), greeting_deadline) = (oneshot::channel(), Some(Box::pin(sleep(timeout))));
        (
            Self {
                connection,
                account,
                greeting_deadline,
                read_while_blocked: None,
                held_reader: None,
                _open,
            },
            closed,
        )
    }

    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(bytes)) = written {
            self.account.written_bytes.fetch_add(bytes, Relaxed);
        }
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
        if Pin::new(&mut self.connection).poll_read(context, buffer)?.is_pending() {
            let Some(deadline) = &mut self.greeting_deadline else { return Poll::Pending };
            ready!(deadline.as_mut().poll(context));
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client said nothing")));
        }
        let bytes = buffer.filled().len() - before;
        self.read_while_blocked.iter_mut().for_each(|read| *read += bytes);
        if self.account.received_bytes.fetch_add(bytes, Relaxed) + bytes >= GREETING_BYTES {
            self.greeting_deadline = None;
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
        let written = Pin::new(&mut self.connection).poll_write_vectored(context, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.connection.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(context)
    }
}
