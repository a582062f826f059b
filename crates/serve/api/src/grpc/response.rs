//! A gRPC response: its messages in frames, and its status in trailers.

use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes};
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use hyper::body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::decoder::PREFIX_BYTES;
use crate::{
    call::Responses,
    http::{Body, Response},
    limits::{FREE_BYTES, Pieces, Ticket},
    message::Message,
    methods::Answer,
    status::{Code, Status},
};

pub(super) const CONTENT_TYPE: &str = "application/grpc";
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const LONGEST_RESPONSE_BYTES: usize = i32::MAX as usize;
/// Messages that are ready together are sent together, up to this.
const GATHERED_BYTES: usize = 64 << 10;

pub(crate) fn refuse(status: Status) -> Response {
    let mut response = Body::Whole(Bytes::new()).respond(StatusCode::OK, CONTENT_TYPE);
    if status.code == Code::Unimplemented {
        response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity,gzip"));
    }
    response.headers_mut().extend(trailers(Some(status)));
    response
}

fn trailers(failure: Option<Status>) -> HeaderMap {
    let mut trailers = HeaderMap::with_capacity(2);
    let Some(Status { code, message, .. }) = failure else {
        trailers.insert(STATUS, HeaderValue::from_static("0"));
        return trailers;
    };
    trailers.insert(STATUS, (code as u16).into());
    trailers.extend(
        HeaderValue::try_from(utf8_percent_encode(&message, ESCAPED).to_string()).map(|text| (MESSAGE, text)),
    );
    trailers
}

pub(crate) struct GrpcBody {
    ticket: Ticket,
    first: Option<Message>,
    rest: Option<Responses>,
    /// The remainder of a message whose prefix has been gathered.
    large: Option<Pieces>,
    failure: Option<Status>,
    ended: bool,
}

impl GrpcBody {
    pub(super) fn respond(ticket: &Ticket, answer: Answer) -> http::Response<Self> {
        let (first, rest) = match answer {
            Answer::One(message) => (Some(message), None),
            Answer::Many(responses) => (None, Some(responses)),
        };
        let body = Self { ticket: ticket.clone(), first, rest, large: None, failure: None, ended: false };
        let mut response = http::Response::new(body);
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
        response
    }

    pub(crate) fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Frame<Bytes>>> {
        while let Some(large) = &mut self.large {
            match ready!(large.poll_next_unpin(context)) {
                Some(Ok(piece)) => return Poll::Ready(Some(Frame::data(piece.bytes.into()))),
                Some(Err(status)) => self.fail(status),
                None => self.large = None,
            }
        }
        let mut gathered = Vec::new();
        let has_room = |gathered: usize, ticket: &Ticket| {
            gathered < FREE_BYTES || gathered < ticket.allowance(GATHERED_BYTES)
        };
        while has_room(gathered.len(), &self.ticket) && self.large.is_none() {
            let next = match (self.first.take(), &mut self.rest) {
                (Some(first), _) => Poll::Ready(Some(Ok(first))),
                (None, Some(rest)) => rest.poll_next_unpin(context),
                (None, None) => break,
            };
            match next {
                Poll::Ready(Some(Ok(message))) => self.gather(message, &mut gathered),
                Poll::Ready(Some(Err(status))) => self.fail(status),
                Poll::Ready(None) => self.rest = None,
                Poll::Pending if gathered.is_empty() => return Poll::Pending,
                Poll::Pending => break,
            }
        }
        Poll::Ready(match gathered.is_empty() {
            false => Some(Frame::data(gathered.into())),
            true if std::mem::replace(&mut self.ended, true) => None,
            true => Some(Frame::trailers(trailers(self.failure.take()))),
        })
    }

    fn gather(&mut self, message: Message, gathered: &mut Vec<u8>) {
        let length = message.len();
        if length > LONGEST_RESPONSE_BYTES {
            let text = format!(
                "grpc: trying to send message larger than max ({length} vs. {LONGEST_RESPONSE_BYTES})"
            );
            return self.fail(Status::new(Code::ResourceExhausted, text));
        }
        let whole = message.in_memory();
        gathered.reserve(PREFIX_BYTES + whole.map_or(0, <[u8]>::len));
        gathered.put_u8(0);
        gathered.put_u32(length as u32);
        match whole {
            Some(bytes) => gathered.extend_from_slice(bytes),
            None => self.large = Some(self.ticket.pieces(message)),
        }
    }

    fn fail(&mut self, status: Status) {
        (self.rest, self.large, self.failure) = (None, None, Some(status));
    }
}
