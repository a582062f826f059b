//! The body of any response.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderValue, StatusCode, header};
use hyper::body::{Frame, SizeHint};

use super::grpc::GrpcBody;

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
