//! The body of any response but those of gRPC, and the most common responses.

use std::{
    convert::Infallible,
    future,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use hyper::body::{Frame, SizeHint};
use serde_json::Value;

use crate::{limits::Pieces, status::Status};

pub(crate) type Request = http::Request<hyper::body::Incoming>;
pub(crate) type Response = http::Response<Body>;

pub(crate) enum Body {
    /// Empty once it is sent.
    Whole(Bytes),
    Stream(BoxStream<'static, Bytes>),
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

pub(crate) async fn only_get(request: &Parts, respond: impl Future<Output = Response>) -> Response {
    if request.method == Method::GET {
        return respond.await;
    }
    method_not_allowed("GET")
}

pub(crate) fn json_line(status: StatusCode, value: Value) -> Response {
    Body::json(status, format!("{value}\n"))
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
        };
        frame.map(|frame| frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(_) => SizeHint::default(),
        }
    }
}
