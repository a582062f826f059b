//! Coalescing what HTTP/2 writes in one poll of a connection.
//!
//! The h2 library flushes after every frame of 256 bytes or more, and that system call would be most of the cost of a
//! small response. Here its writes are buffered, and leave when the connection has nothing more to do.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use quorate_net::Connection;
use tokio::io::AsyncWrite;

use crate::limits::Account;

const BUFFERED_BYTES: usize = 128 << 10;

pub(super) struct Coalescer {
    pub(super) connection: Connection,
    account: Arc<Account>,
    /// It is freed at each flush, so that an idle connection costs no buffer.
    buffered: Vec<u8>,
    /// What the client has not taken yet. It counts against the limits like any unsent response.
    left_over: Bytes,
    needs_flush: bool,
}

impl Coalescer {
    pub(super) fn new(connection: Connection, account: Arc<Account>) -> Self {
        Self { connection, account, buffered: Vec::new(), left_over: Bytes::new(), needs_flush: false }
    }

    /// Takes all of `slices`, unless the client is behind. Some may wait for [`Coalescer::poll_flush`].
    pub(super) fn poll_buffer(
        &mut self,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let bytes: usize = slices.iter().map(|slice| slice.len()).sum();
        if !self.left_over.is_empty() || self.buffered.len() + bytes > BUFFERED_BYTES {
            ready!(self.poll_drain(context))?;
        }
        if bytes > BUFFERED_BYTES {
            return self.poll_send(context, slices);
        }
        if self.buffered.len() + bytes > self.buffered.capacity() {
            // Most polls write little, and the rest should not be copied again and again.
            let room = if self.buffered.is_empty() { bytes.max(4 << 10) } else { BUFFERED_BYTES };
            self.buffered.reserve_exact(room - self.buffered.len());
        }
        slices.iter().for_each(|slice| self.buffered.extend_from_slice(slice));
        Poll::Ready(Ok(bytes))
    }

    /// Writes straight to the connection. The caller must have drained all buffered bytes, or the order would break.
    pub(super) fn poll_send(&mut self, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        let bytes = ready!(Pin::new(&mut self.connection).poll_write_vectored(context, slices))?;
        self.account.written_bytes.fetch_add(bytes, Relaxed);
        self.needs_flush = true;
        Poll::Ready(Ok(bytes))
    }

    pub(super) fn poll_flush(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let drained = self.poll_drain(context);
        self.buffered = Vec::new();
        ready!(drained)?;
        if self.needs_flush {
            ready!(Pin::new(&mut self.connection).poll_flush(context))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_drain(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        if !self.left_over.is_empty() {
            let mut left_over = std::mem::take(&mut self.left_over);
            let sent = self.send_some(context, &left_over)?;
            if sent < left_over.len() {
                left_over.advance(sent);
                self.left_over = left_over;
                return Poll::Pending;
            }
        }
        let mut buffered = std::mem::take(&mut self.buffered);
        let sent = self.send_some(context, &buffered)?;
        if sent < buffered.len() {
            self.left_over = self.account.unsent(Bytes::copy_from_slice(&buffered[sent..]));
            return Poll::Pending;
        }
        buffered.clear();
        self.buffered = buffered;
        Poll::Ready(Ok(()))
    }

    /// Returns how much was taken. If not all, the task is woken when there is room.
    fn send_some(&mut self, context: &mut Context, bytes: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while sent < bytes.len() {
            match self.poll_send(context, &[IoSlice::new(&bytes[sent..])])? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(taken) => sent += taken,
                Poll::Pending => break,
            }
        }
        Ok(sent)
    }
}
