//! A byte stream in memory with delays and a window, which a partition holds up as it would TCP.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep_until},
};

use super::{Address, Network};

const WINDOW_BYTES: usize = 64 << 10;

/// One direction of a connection.
pub(super) struct Pipe {
    pub(super) route: (Address, Address),
    in_transit: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    writer_is_gone: bool,
    reader_is_gone: bool,
    is_reset: bool,
    waiting: [Option<Waker>; 2],
}

const READER: usize = 0;
const WRITER: usize = 1;

impl Pipe {
    pub(super) fn new(route: (Address, Address)) -> Arc<Mutex<Self>> {
        let (in_transit, bytes, writer_is_gone, reader_is_gone, is_reset, waiting) = Default::default();
        Arc::new(Mutex::new(Self {
            route,
            in_transit,
            bytes,
            writer_is_gone,
            reader_is_gone,
            is_reset,
            waiting,
        }))
    }

    pub(super) fn wake(&mut self) {
        self.waiting.iter_mut().filter_map(Option::take).for_each(Waker::wake);
    }

    /// What is in transit is lost.
    pub(super) fn reset(&mut self) {
        self.is_reset = true;
        self.wake();
    }

    fn wait<T>(&mut self, side: usize, context: &Context) -> Poll<T> {
        self.waiting[side] = Some(context.waker().clone());
        Poll::Pending
    }
}

pub struct Socket {
    pub(super) network: Network,
    pub(super) incoming: Arc<Mutex<Pipe>>,
    pub(super) outgoing: Arc<Mutex<Pipe>>,
    pub(super) arrival: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { network, incoming, arrival, .. } = self.get_mut();
        let pipe = &mut *incoming.lock();
        if pipe.is_reset {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        if !network.carries(pipe.route) {
            return pipe.wait(READER, context);
        }
        let Some((due, bytes)) = pipe.in_transit.front_mut() else {
            return if pipe.writer_is_gone { Poll::Ready(Ok(())) } else { pipe.wait(READER, context) };
        };
        if *due > Instant::now() {
            ready!(arrival.insert(Box::pin(sleep_until(*due))).as_mut().poll(context));
        }
        let length = bytes.len().min(buffer.remaining());
        buffer.put_slice(&bytes[..length]);
        bytes.advance(length);
        pipe.in_transit.pop_front_if(|(_, rest)| rest.is_empty());
        pipe.bytes -= length;
        pipe.waiting[WRITER].take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut pipe = self.outgoing.lock();
        let (from, to) = pipe.route;
        if pipe.is_reset || (pipe.reader_is_gone && self.network.carries((to, from))) {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let length = bytes.len().min(WINDOW_BYTES - pipe.bytes);
        if length == 0 {
            return pipe.wait(WRITER, context);
        }
        let sent = self.network.garble(pipe.route, bytes[..length].to_vec());
        pipe.in_transit.push_back((Instant::now() + self.network.delay(), sent.into()));
        pipe.bytes += length;
        pipe.waiting[READER].take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        let mut pipe = self.outgoing.lock();
        pipe.writer_is_gone = true;
        pipe.wake();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let (mut incoming, mut outgoing) = (self.incoming.lock(), self.outgoing.lock());
        (incoming.reader_is_gone, outgoing.writer_is_gone) = (true, true);
        incoming.wake();
        outgoing.wake();
    }
}
