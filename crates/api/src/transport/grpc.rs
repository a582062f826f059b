//! gRPC's framing over HTTP/2. It is done here rather than by a gRPC library so that a response can be sent
//! while it is still being read from disk, and many small ones can share a frame.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::{StreamExt, stream, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{
    Body, Request, Response,
    call::{Answer, Metadata, invoke},
};
use crate::{
    Api,
    message::Message,
    services::{METHODS, Method, Responses},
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

pub(super) async fn respond(api: Arc<Api>, request: Request, common_name: Option<Arc<str>>) -> Response {
    let (head, body) = request.into_parts();
    let (method, metadata) = (find_method(head.uri.path()), Metadata::read(&head.headers, "", common_name));
    drop(head);
    let decoder = Decoder { body, buffer: Bytes::new(), longest: api.options.longest_message() };
    let requests = stream::try_unfold(decoder, async |mut decoder| {
        Ok(decoder.next().await?.map(|message| (message, decoder)))
    });
    let (first, rest) = match async { invoke(api.clone(), method?, metadata, requests.boxed()).await }.await {
        Ok(Answer::One(message)) => (Some(message), None),
        Ok(Answer::Many(responses)) => (None, Some(responses)),
        Err(status) => {
            let mut response = Body::Whole(Bytes::new()).respond(StatusCode::OK, CONTENT_TYPE);
            response.headers_mut().extend(trailers(Some(status)));
            return response;
        }
    };
    Body::Grpc(GrpcBody { api, first, rest, large: None, failure: None, ended: false })
        .respond(StatusCode::OK, CONTENT_TYPE)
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
    body: Incoming,
    buffer: Bytes,
    longest: usize,
}

impl Decoder {
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        if !self.fill(1).await? {
            return Ok(None);
        }
        let mut prefix = self.take(PREFIX_BYTES).await?;
        let (compressed, length) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        if compressed {
            return Err(Status::fixed(Code::Unimplemented, "grpc: compressed requests are not supported"));
        }
        if length > self.longest {
            return Err(Status::message_too_long(length, self.longest));
        }
        self.take(length).await.map(Some)
    }

    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        match self.fill(length).await? {
            true => Ok(self.buffer.split_to(length)),
            false => Err(Status::fixed(Code::Internal, "grpc: the request ends inside a message")),
        }
    }

    /// Returns false where the request ends first.
    async fn fill(&mut self, length: usize) -> Result<bool, Status> {
        while self.buffer.len() < length {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            let data =
                frame.map_err(|error| Status::new(Code::Canceled, error))?.into_data().unwrap_or_default();
            self.buffer = if self.buffer.is_empty() {
                data
            } else {
                let mut joined = BytesMut::from(std::mem::take(&mut self.buffer));
                joined.put(data);
                joined.freeze()
            };
        }
        Ok(true)
    }
}

pub(crate) struct GrpcBody {
    api: Arc<Api>,
    first: Option<Message>,
    rest: Option<Responses>,
    /// The remainder of a message whose prefix has been gathered.
    large: Option<BoxStream<'static, Result<Bytes, Status>>>,
    failure: Option<Status>,
    ended: bool,
}

impl GrpcBody {
    pub(super) fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Frame<Bytes>>> {
        while let Some(large) = &mut self.large {
            match ready!(large.poll_next_unpin(context)) {
                Some(Ok(chunk)) => return Poll::Ready(Some(Frame::data(chunk))),
                Some(Err(status)) => self.fail(status),
                None => self.large = None,
            }
        }
        let mut gathered = Vec::new();
        while gathered.len() < GATHERED_BYTES && self.large.is_none() {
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
        let small = message.in_memory().filter(|_| length <= GATHERED_BYTES);
        gathered.reserve(PREFIX_BYTES + small.map_or(0, <[u8]>::len));
        gathered.put_u8(0);
        gathered.put_u32(length as u32);
        match small {
            Some(bytes) => gathered.extend_from_slice(bytes),
            None => self.large = Some(message.into_chunks(self.api.clone()).boxed()),
        }
    }

    fn fail(&mut self, status: Status) {
        (self.rest, self.large, self.failure) = (None, None, Some(status));
    }
}
