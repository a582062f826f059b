//! The body of any response.

use std::{
    convert::Infallible,
    future,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use http::{HeaderValue, StatusCode, header};
use hyper::body::{Frame, SizeHint};

use super::grpc::GrpcBody;
use crate::{
    limits::{Pieces, Ticket},
    status::Status,
};

pub(crate) type Response = http::Response<Body>;

pub(crate) enum Body {
    /// Empty once it is sent.
    Whole(Bytes),
    Stream(BoxStream<'static, Bytes>),
    Grpc(GrpcBody),
}

impl Body {
    pub(crate) fn respond(self, status: StatusCode, content_type: &'static str) -> Response {
        let mut response = Response::new(self);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }

    /// A failure after the first piece can only cut the text short.
    pub(crate) async fn of_pieces(mut pieces: Pieces) -> Result<Self, Status> {
        let Some(first) = pieces.try_next().await? else { return Ok(Self::Whole(Bytes::new())) };
        if first.is_last {
            return Ok(Self::Whole(first.bytes.into()));
        }
        let rest = pieces.filter_map(|piece| future::ready(piece.ok()));
        Ok(Self::Stream(stream::iter([first]).chain(rest).map(|piece| piece.bytes.into()).boxed()))
    }

    pub(crate) fn json(status: StatusCode, json: impl Into<Bytes>) -> Response {
        Self::Whole(json.into()).respond(status, "application/json")
    }
}

pub(crate) fn text(status: StatusCode, text: impl Into<Bytes>) -> Response {
    let mut response = Body::Whole(text.into()).respond(status, "text/plain; charset=utf-8");
    // It may quote the request, and must stay text.
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// APISIX looks for these words.
pub(crate) fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "404 page not found\n")
}

/// `allowed` is written as in an `Allow` header.
pub(crate) fn method_not_allowed(allowed: &'static str) -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed\n");
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = match self.get_mut() {
            Self::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Frame::data(std::mem::take(bytes))))
            }
            Self::Stream(stream) => stream.poll_next_unpin(context).map(|bytes| bytes.map(Frame::data)),
            Self::Grpc(grpc) => grpc.poll_frame(context),
        };
        frame.map(|frame| frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(_) | Self::Grpc(_) => SizeHint::default(),
        }
    }
}

/// A body whose frames count against the limits until they are written.
pub(super) struct Metered {
    pub(super) body: Body,
    pub(super) ticket: Ticket,
}

impl hyper::body::Body for Metered {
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
