//! gRPC's framing over HTTP/2. It is done here rather than by a gRPC library so that a response can be sent
//! while it is still being read from disk, and many small ones can share a frame.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version, header};
use hyper::body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{
    Body, Intake, Request, Response,
    call::{Answer, Metadata, invoke},
};
use crate::{
    Api,
    limits::{FREE_BYTES, Pieces, Ticket},
    message::Message,
    services::{METHODS, Method, Requests, Responses},
    status::{Code, Status},
};

const CONTENT_TYPE: &str = "application/grpc";
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const PREFIX_BYTES: usize = 5;
const LONGEST_RESPONSE_BYTES: usize = i32::MAX as usize;
/// Messages that are ready together are sent together, up to this.
const GATHERED_BYTES: usize = 64 << 10;

pub(super) fn is_grpc(request: &Request) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type.is_some_and(|value| value.as_bytes().starts_with(CONTENT_TYPE.as_bytes()))
}

/// A call whose headers have been read.
pub(super) struct Opened {
    method: &'static Method,
    metadata: Metadata,
    requests: Requests,
}

impl Opened {
    pub(super) fn new(
        api: &Arc<Api>,
        request: Request,
        common_name: Option<Arc<str>>,
    ) -> Result<Self, Status> {
        let (head, body) = request.into_parts();
        let (method, metadata) =
            (find_method(head.uri.path())?, Metadata::read(&head.headers, "", common_name));
        let mut decoder = Decoder {
            intake: Intake::of_body(api.clone(), body),
            longest: api.options.longest_message(),
            length: None,
        };
        if method.takes_one_request() {
            decoder.intake.arrival.expect();
        }
        // After an error, what follows cannot be told into messages.
        let mut has_failed = false;
        let requests = stream::poll_fn(move |context| {
            let next = if has_failed { Ok(None) } else { ready!(decoder.poll_next(context)) };
            has_failed |= next.is_err();
            Poll::Ready(next.transpose())
        });
        Ok(Self { method, metadata, requests: requests.boxed() })
    }

    pub(super) async fn respond(self, api: Arc<Api>, ticket: &Ticket) -> Response {
        let (first, rest) = match invoke(api, ticket, self.method, self.metadata, self.requests).await {
            Ok(Answer::One(message)) => (Some(message), None),
            Ok(Answer::Many(responses)) => (None, Some(responses)),
            Err(status) => return refuse(status),
        };
        Body::Grpc(GrpcBody { ticket: ticket.clone(), first, rest, large: None, failure: None, ended: false })
            .respond(StatusCode::OK, CONTENT_TYPE)
    }
}

pub(super) fn refuse(status: Status) -> Response {
    let mut response = Body::Whole(Bytes::new()).respond(StatusCode::OK, CONTENT_TYPE);
    response.headers_mut().extend(trailers(Some(status)));
    response
}

/// Kubernetes falls back from a newer call only on Unimplemented.
fn find_method(path: &str) -> Result<&'static Method, Status> {
    let (service, name) = path.trim_start_matches('/').split_once('/').unwrap_or((path, ""));
    METHODS.iter().find(|method| method.name == name && method.service == service).ok_or_else(
        || match METHODS.iter().any(|method| method.service == service) {
            true => Status::new(Code::Unimplemented, format!("unknown method {name} for service {service}")),
            false => Status::new(Code::Unimplemented, format!("unknown service {service}")),
        },
    )
}

fn trailers(failure: Option<Status>) -> HeaderMap {
    let mut trailers = HeaderMap::with_capacity(2);
    let Some(Status { code, message }) = failure else {
        trailers.insert(STATUS, HeaderValue::from_static("0"));
        return trailers;
    };
    trailers.insert(STATUS, (code as u16).into());
    trailers.extend(
        HeaderValue::try_from(utf8_percent_encode(&message, ESCAPED).to_string()).map(|text| (MESSAGE, text)),
    );
    trailers
}

struct Decoder {
    intake: Intake,
    longest: usize,
    /// Of the message whose prefix has been read.
    length: Option<usize>,
}

impl Decoder {
    fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, Status>> {
        let is_between_messages = self.length.is_none() && self.intake.gathered_bytes() == 0;
        if is_between_messages && !ready!(self.intake.poll_fill(context))? {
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
        Poll::Ready(Ok(Some(self.intake.arrival.complete(message))))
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
        while self.intake.gathered_bytes() + self.intake.ready.len() < length {
            self.intake.gather()?;
            if !ready!(self.intake.poll_fill(context))? {
                return Poll::Ready(Err(Status::fixed(
                    Code::Internal,
                    "grpc: the request ends inside a message",
                )));
            }
        }
        Poll::Ready(self.intake.cut(length - self.intake.gathered_bytes()))
    }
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
    pub(super) fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Frame<Bytes>>> {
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
