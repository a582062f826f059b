//! Cutting a request's body into gRPC messages.

use std::{
    io::Read,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;

use crate::{
    http::BodyReader,
    status::{Code, Status},
};

/// A message starts with a flag for compression, and its length in four bytes.
pub(super) const PREFIX_BYTES: usize = 5;
const INFLATED_AT_ONCE: u64 = 64 << 10;

pub(super) struct Decoder {
    pub(super) body_reader: BodyReader,
    longest: usize,
    /// The length of the current message, once its prefix has been read.
    length: Option<usize>,
    /// The call has named gzip as its encoding.
    may_be_compressed: bool,
    is_compressed: bool,
}

impl Decoder {
    pub(super) fn new(body_reader: BodyReader, longest: usize, may_be_compressed: bool) -> Self {
        Self { body_reader, longest, length: None, may_be_compressed, is_compressed: false }
    }

    pub(super) fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Status>> {
        let is_between_messages = self.length.is_none() && self.body_reader.gathered_bytes() == 0;
        if is_between_messages && !ready!(self.body_reader.poll_fill(context))? {
            return Poll::Ready(Ok(None));
        }
        let length = match self.length {
            Some(length) => length,
            None => {
                let prefix = ready!(self.poll_take(context, PREFIX_BYTES))?;
                let length = self.read_prefix(prefix)?;
                *self.length.insert(length)
            }
        };
        let message = ready!(self.poll_take(context, length))?;
        self.length = None;
        let message = if self.is_compressed { self.inflate(&message)? } else { message };
        Poll::Ready(Ok(Some(self.body_reader.pending.complete(message))))
    }

    /// Claims the memory as it goes, since a small message can inflate a thousandfold.
    fn inflate(&mut self, compressed: &[u8]) -> Result<Bytes, Status> {
        let (mut gzip, mut message) = (MultiGzDecoder::new(compressed), Vec::new());
        let damaged = |error| {
            Status::new(Code::Internal, format!("grpc: failed to decompress the received message: {error}"))
        };
        while gzip.by_ref().take(INFLATED_AT_ONCE).read_to_end(&mut message).map_err(damaged)? > 0 {
            if message.len() > self.longest {
                let text =
                    format!("grpc: received message after decompression larger than max {}", self.longest);
                return Err(Status::new(Code::ResourceExhausted, text));
            }
            self.body_reader.pending.reach(message.len())?;
        }
        Ok(message.into())
    }

    fn read_prefix(&mut self, mut prefix: Bytes) -> Result<usize, Status> {
        let (is_compressed, length) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        if is_compressed && !self.may_be_compressed {
            return Err(Status::fixed(
                Code::Internal,
                "grpc: compressed flag set with identity or empty encoding",
            ));
        }
        self.is_compressed = is_compressed;
        if length > self.longest {
            return Err(Status::message_too_long(length, self.longest));
        }
        Ok(length)
    }

    fn poll_take(&mut self, context: &mut Context, length: usize) -> Poll<Result<Bytes, Status>> {
        while self.body_reader.gathered_bytes() + self.body_reader.ready.len() < length {
            self.body_reader.gather()?;
            if !ready!(self.body_reader.poll_fill(context))? {
                return Poll::Ready(Err(Status::fixed(
                    Code::Internal,
                    "grpc: the request ends inside a message",
                )));
            }
        }
        Poll::Ready(self.body_reader.cut(length - self.body_reader.gathered_bytes()))
    }
}
