//! Frames on a byte stream: length, checksum, message.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use prometheus::IntCounter;
use prost::Message;
use quorate_machine::{Level, MemberId};
use quorate_net::Connection;
use quorate_protocol::{Birth, Body, Frame, TooOld};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};

use crate::metrics::METRICS;

const HEADER_BYTES: usize = 8;
/// Room for a greeting with the longest list of members. Decoded, a frame can take fifty times its size.
const STRANGERS_FRAME_BYTES: usize = 512 << 10;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// A connection on which both sides have greeted.
pub struct Channel {
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
}

impl Channel {
    pub(crate) fn new(connection: BufReader<Connection>) -> Self {
        let (read, write) = tokio::io::split(connection);
        let (level, peers_highest_level) = (Level::ONE, Level::ONE);
        let writer = Writer { half: write, buffer: Vec::new(), bytes: None, level, peers_highest_level };
        Self { reader: Reader::new(read), writer }
    }

    /// Returns once the other side has begun a call. Many callers only greet.
    pub async fn await_call(&mut self) -> io::Result<()> {
        self.reader.fill(1).await
    }

    /// Tells a caller that it is not believed, by refusing its first call.
    pub async fn turn_away(mut self) -> io::Result<()> {
        let call = self.reader.next().await?.call;
        self.writer.push(Frame::answer(call, None));
        self.writer.flush().await
    }

    /// For a member that has been removed. It may still ask for a seat, and is told that it will get none.
    pub async fn see_off(mut self) -> io::Result<()> {
        let first = self.reader.next().await?;
        self.see_off_from(first).await
    }

    pub(crate) async fn see_off_from(mut self, mut frame: Frame) -> io::Result<()> {
        loop {
            if frame.call != 0 {
                let body =
                    matches!(frame.body, Some(Body::Ping(()) | Body::WantSeat(_))).then_some(Body::Done(()));
                self.writer.push(Frame::answer(frame.call, body));
                self.writer.flush().await?;
            }
            frame = self.reader.next().await?;
        }
    }

    /// For a peer that is believed. A stranger gets no long frames, and no series in the metrics.
    pub(crate) fn open_to(&mut self, peer: MemberId, longest_frame: usize) {
        self.reader.longest_frame = longest_frame;
        self.reader.bytes = Some(METRICS.peer_received_bytes.with_label_values(&[peer.to_string()]));
        self.writer.bytes = Some(METRICS.peer_sent_bytes.with_label_values(&[peer.to_string()]));
    }
}

pub(crate) struct Reader<R = ReadHalf<BufReader<Connection>>> {
    half: R,
    buffer: BytesMut,
    pub(crate) longest_frame: usize,
    bytes: Option<IntCounter>,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(crate) fn new(half: R) -> Self {
        Self { half, buffer: BytesMut::new(), longest_frame: STRANGERS_FRAME_BYTES, bytes: None }
    }

    pub(crate) async fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.fill(N).await?;
        let mut bytes = [0; N];
        self.buffer.copy_to_slice(&mut bytes);
        Ok(bytes)
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> io::Result<Frame> {
        self.fill(HEADER_BYTES).await?;
        let mut header = &self.buffer[..HEADER_BYTES];
        let (length, checksum) = (header.get_u32_le() as usize, header.get_u32_le());
        if length > self.longest_frame {
            return Err(invalid(format!(
                "a frame of {length} bytes is over the limit of {}",
                self.longest_frame
            )));
        }
        self.fill(HEADER_BYTES + length).await?;
        let message = self.buffer.split_to(HEADER_BYTES + length).freeze().slice(HEADER_BYTES..);
        self.bytes.iter().for_each(|bytes| bytes.inc_by((HEADER_BYTES + length) as u64));
        if crc32c::crc32c(&message) != checksum {
            return Err(invalid("a frame's checksum does not match"));
        }
        Frame::decode(message).map_err(|error| invalid(error.to_string()))
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.buffer.len() < wanted {
            if self.buffer.capacity() - self.buffer.len() < BUFFER_BYTES / 16 {
                // The buffer grows by what has arrived, never by what a header claims.
                self.buffer.reserve(BUFFER_BYTES.max(self.buffer.len()));
            }
            if self.half.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
            }
        }
        Ok(())
    }
}

/// Adds the message that `encode` writes, with its header.
pub(crate) fn put_frame(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_bytes(0, HEADER_BYTES);
    encode(out);
    let (mut header, message) = out[start..].split_at_mut(HEADER_BYTES);
    header.put_u32_le(message.len() as u32);
    header.put_u32_le(crc32c::crc32c(message));
}

pub(crate) struct Writer {
    half: WriteHalf<BufReader<Connection>>,
    pub(crate) buffer: Vec<u8>,
    bytes: Option<IntCounter>,
    /// The highest that the cluster is known to have reached, by either side's greeting or this side's log.
    pub(crate) level: Level,
    pub(crate) peers_highest_level: Level,
}

impl Writer {
    /// Takes note that the cluster has reached `level`, and fails if that shuts the peer out.
    pub(crate) fn rise_to(&mut self, level: Level) -> Result<(), TooOld> {
        self.level = self.level.max(level);
        TooOld::check(self.peers_highest_level, self.level)
    }

    /// Frames wait for [`Writer::flush`], so that those ready together share one write.
    ///
    /// A message above the connection's level goes out empty, so its caller sees a refusal.
    pub(crate) fn push(&mut self, mut frame: Frame) {
        frame.body.take_if(|body| body.level() > self.level.min(self.peers_highest_level));
        put_frame(&mut self.buffer, |out| frame.encode_raw(out));
    }

    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        self.half.write_all(&self.buffer).await?;
        self.bytes.iter().for_each(|bytes| bytes.inc_by(self.buffer.len() as u64));
        self.buffer.clear();
        self.buffer.shrink_to(16 * BUFFER_BYTES);
        self.half.flush().await
    }

    pub(crate) async fn send(&mut self, birth: Option<Birth>, body: Body) -> io::Result<()> {
        self.push(Frame::call(0, birth, body));
        self.flush().await
    }
}
