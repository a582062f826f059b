//! Serving HTTP/2 clients whose `:authority` is no host and port.
//!
//! gRPC's C core sends its list of endpoints or the path of a Unix socket there, and some of etcd's own clients do much
//! the same. Go's server does not look, and the `h2` crate resets each such call before anything else sees it.
//!
//! A gRPC client sends one authority for a connection's whole life. So only the first request's headers are read here,
//! and where they are in order, all bytes pass as they are. Otherwise every block of headers is decoded and written
//! anew, since a change to one would spoil the table of compression that all of them share.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use http::uri::Authority;
use loona_hpack::{Decoder, encoder::encode_integer_into};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEADER_BYTES: usize = 9;
/// The default, which our servers never raise.
const LONGEST_FRAME: usize = 16 << 10;
/// Far more than a gRPC call has. They bound the work for one that is made to be slow to decode.
const LONGEST_BLOCK: usize = 16 << 10;
const MOST_HEADERS: usize = 64;
const LONGEST_MENDED_BLOCK: usize = 64 << 10;
/// The default, likewise.
const TABLE_BYTES: usize = 4096;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// A client's connection, as a server is to read it.
pub struct AnyAuthority<S> {
    stream: S,
    /// `None` once it is known that nothing needs mending.
    mender: Option<Box<Mender>>,
}

impl<S> AnyAuthority<S> {
    pub fn new(stream: S) -> Self {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(TABLE_BYTES);
        let (received, ready) = Default::default();
        Self { stream, mender: Some(Box::new(Mender { stage: Stage::Preface, received, ready, decoder })) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Preface,
    FirstRequest,
    Mending,
    Passing,
}

struct Mender {
    stage: Stage,
    received: BytesMut,
    ready: BytesMut,
    decoder: Decoder<'static>,
}

struct Frame<'a> {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: &'a [u8],
}

/// What breaks the protocol, or its limits.
struct Malformed;

/// Takes a frame off the front, if a whole one is there.
fn next_frame<'a>(bytes: &mut &'a [u8]) -> Result<Option<Frame<'a>>, Malformed> {
    let Some((mut header, rest)) = bytes.split_at_checked(FRAME_HEADER_BYTES) else { return Ok(None) };
    let (length, kind, flags, stream) =
        (header.get_uint(3) as usize, header.get_u8(), header.get_u8(), header.get_u32());
    if length > LONGEST_FRAME {
        return Err(Malformed);
    }
    let Some((payload, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *bytes = rest;
    Ok(Some(Frame { kind, flags, stream, payload }))
}

/// The block of headers that begins with `first`, if all of it is there.
fn whole_block(first: &Frame<'_>, rest: &mut &[u8]) -> Result<Option<Vec<u8>>, Malformed> {
    let (is_padded, mut flags, available) = (first.flags & PADDED != 0, first.flags, rest.len());
    let start = usize::from(is_padded) + if flags & PRIORITY != 0 { 5 } else { 0 };
    let padding = first.payload.first().filter(|_| is_padded).map_or(0, |padding| usize::from(*padding));
    let mut block =
        first.payload.get(start..first.payload.len().saturating_sub(padding)).ok_or(Malformed)?.to_vec();
    while flags & END_HEADERS == 0 {
        let Some(frame) = next_frame(rest)? else { return Ok(None) };
        if frame.kind != CONTINUATION
            || frame.stream != first.stream
            || available - rest.len() > LONGEST_BLOCK
        {
            return Err(Malformed);
        }
        block.extend_from_slice(frame.payload);
        flags = frame.flags;
    }
    Ok(Some(block))
}

impl Mender {
    /// Moves what it can from `received` to `ready`.
    fn advance(&mut self) -> Result<(), Malformed> {
        if self.stage == Stage::Preface {
            if self.received.starts_with(PREFACE) {
                self.stage = Stage::FirstRequest;
                self.ready.unsplit(self.received.split_to(PREFACE.len()));
            } else if !PREFACE.starts_with(&self.received) {
                self.stage = Stage::Passing;
            }
        }
        while matches!(self.stage, Stage::FirstRequest | Stage::Mending) {
            let mut rest = &self.received[..];
            let Some(frame) = next_frame(&mut rest)? else { break };
            if frame.kind == HEADERS {
                let Some(block) = whole_block(&frame, &mut rest)? else { break };
                let (block, is_changed) = mend(&mut self.decoder, &block)?;
                self.stage =
                    if is_changed || self.stage == Stage::Mending { Stage::Mending } else { Stage::Passing };
                if self.stage == Stage::Mending {
                    write_block(&mut self.ready, &frame, &block);
                    self.received.advance(self.received.len() - rest.len());
                    // One at a time, since each may have grown a thousandfold.
                    break;
                }
            } else {
                self.ready.unsplit(self.received.split_to(self.received.len() - rest.len()));
            }
        }
        Ok(())
    }
}

/// It only steps over the fields, since the decoder cannot be stopped and is slow to begin each string. `None` where the
/// block ends inside one.
fn has_few_fields(mut block: &[u8]) -> Option<bool> {
    let integer = |block: &mut &[u8], prefix_bits: u8| {
        let most = (1 << prefix_bits) - 1;
        let (mut value, mut shift) = (usize::from(*block.split_off_first()?) & most, 0);
        let mut goes_on = value == most;
        while goes_on {
            let byte = usize::from(*block.split_off_first().filter(|_| shift < 21)?);
            (value, shift, goes_on) = (value + ((byte & 0x7f) << shift), shift + 7, byte >= 0x80);
        }
        Some(value)
    };
    for _ in 0..MOST_HEADERS {
        let (prefix_bits, is_literal) = match block.first() {
            None => break,
            Some(0x80..) => (7, false),
            Some(0x40..) => (6, true),
            Some(0x20..) => (5, false),
            Some(_) => (4, true),
        };
        let strings = if integer(&mut block, prefix_bits)? == 0 { 2 } else { 1 };
        for _ in (0..strings).filter(|_| is_literal) {
            let length = integer(&mut block, 7)?;
            block = block.get(length..)?;
        }
    }
    Some(block.is_empty())
}

/// Writes each header as a literal that enters no table. Also returns whether the authority had to be replaced.
fn mend(decoder: &mut Decoder<'_>, block: &[u8]) -> Result<(Vec<u8>, bool), Malformed> {
    if !has_few_fields(block).unwrap_or(false) {
        return Err(Malformed);
    }
    let (mut mended, mut is_changed) = (Vec::new(), false);
    let decoded = decoder.decode_with_cb(block, |name, value| {
        if mended.len() <= LONGEST_MENDED_BLOCK {
            let is_odd = *name == *b":authority" && Authority::try_from(&*value).is_err();
            is_changed |= is_odd;
            mended.push(0);
            for text in [&*name, if is_odd { b"localhost" } else { &*value }] {
                encode_integer_into(text.len(), 7, 0, &mut mended).expect("a vector takes any write");
                mended.extend_from_slice(text);
            }
        }
    });
    if decoded.is_err() || mended.len() > LONGEST_MENDED_BLOCK {
        Err(Malformed)
    } else {
        Ok((mended, is_changed))
    }
}

fn write_block(output: &mut BytesMut, first: &Frame<'_>, mut block: &[u8]) {
    let (mut kind, mut flags) = (HEADERS, first.flags & END_STREAM);
    while kind == HEADERS || !block.is_empty() {
        let (piece, rest) = block.split_at(block.len().min(LONGEST_FRAME));
        output.put_uint(piece.len() as u64, 3);
        output.put_slice(&[kind, flags | if rest.is_empty() { END_HEADERS } else { 0 }]);
        output.put_u32(first.stream);
        output.put_slice(piece);
        (kind, flags, block) = (CONTINUATION, 0, rest);
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for AnyAuthority<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, mender: slot } = self.get_mut();
        while let Some(mender) = slot {
            if !mender.ready.is_empty() {
                buffer.put_slice(&mender.ready.split_to(mender.ready.len().min(buffer.remaining())));
                return Poll::Ready(Ok(()));
            }
            match mender.advance() {
                Err(Malformed) if mender.stage == Stage::Mending => {
                    return Poll::Ready(Err(io::Error::new(
                        io::ErrorKind::InvalidData,
                        "its headers are not valid",
                    )));
                }
                // The server knows best what to answer.
                Err(Malformed) => mender.stage = Stage::Passing,
                Ok(()) => {}
            }
            if mender.stage == Stage::Passing {
                mender.ready.unsplit(mender.received.split());
                slot.take_if(|mender| mender.ready.is_empty());
            } else if mender.ready.is_empty() {
                let mut space = [0; LONGEST_FRAME];
                let mut space = ReadBuf::new(&mut space);
                ready!(Pin::new(&mut *stream).poll_read(context, &mut space))?;
                if space.filled().is_empty() {
                    return Poll::Ready(Ok(()));
                }
                mender.received.extend_from_slice(space.filled());
            }
        }
        Pin::new(stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for AnyAuthority<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
