//! Counting a response against its connection's limits.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

use crate::limits::Ticket;

/// A body whose frames count against the limits until they are written.
pub(crate) struct Accounted<B> {
    pub(crate) body: B,
    pub(crate) ticket: Ticket,
}

impl<B: HttpBody<Data = Bytes, Error = Infallible> + Unpin> HttpBody for Accounted<B> {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        ready!(self.ticket.poll_may_send(context));
        let frame = Pin::new(&mut self.body).poll_frame(context);
        frame.map_ok(|frame| frame.map_data(|bytes| self.ticket.frame(bytes)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
