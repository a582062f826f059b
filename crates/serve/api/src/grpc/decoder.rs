//! Cutting a request's body into gRPC messages.

use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};

use crate::{
    http::BodyReader,
    status::{Code, Status},
};

/// A message starts with a flag for compression, and its length in four bytes.
pub(super) const PREFIX_BYTES: usize = 5;

pub(super) struct Decoder {
    pub(super) body_reader: BodyReader,
    longest: usize,
    /// The length of the current message, once its prefix has been read.
    length: Option<usize>,
}

impl Decoder {
    pub(super) fn new(body_reader: BodyReader, longest: usize) -> Self {
        Self { body_reader, longest, length: None }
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
                *self.length.insert(self.read_prefix(prefix)?)
            }
        };
        let message = ready!(self.poll_take(context, length))?;
        self.length = None;
        Poll::Ready(Ok(Some(self.body_reader.pending.complete(message))))
    }

    fn read_prefix(&self, mut prefix: Bytes) -> Result<usize, Status> {
        let (compressed, length) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        if compressed {
            return Err(Status::fixed(Code::Unimplemented, "grpc: compressed requests are not supported"));
        }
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
