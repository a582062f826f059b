//! From an HTTP/2 request to a method's handler.

use std::{
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use http::{HeaderValue, Version, header};
use tokio::time::Instant;

use super::{
    decoder::Decoder,
    response::{CONTENT_TYPE, GrpcBody},
};
use crate::{
    api::Api,
    call::Requests,
    http::{BodyReader, Request},
    limits::Ticket,
    methods::{METHODS, Metadata, Method, invoke},
    status::{Code, Status},
};

pub(crate) fn is_grpc(request: &Request) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type.is_some_and(|value| value.as_bytes().starts_with(CONTENT_TYPE.as_bytes()))
}

/// A call whose headers have been read.
pub(crate) struct GrpcCall {
    method: &'static Method,
    metadata: Metadata,
    requests: Requests,
}

impl GrpcCall {
    pub(crate) fn new(
        api: &Arc<Api>,
        request: Request,
        common_name: Option<Arc<str>>,
    ) -> Result<Self, Status> {
        let (head, body) = request.into_parts();
        let method = find_method(head.uri.path())?;
        let mut metadata = Metadata::read(&head.headers, "", common_name);
        metadata.deadline =
            head.headers.get("grpc-timeout").map(read_timeout).transpose()?.map(|it| Instant::now() + it);
        let is_gzip = head.headers.get("grpc-encoding").map_or(Ok(false), is_gzip)?;
        let mut decoder =
            Decoder::new(BodyReader::of_body(api.clone(), body), api.options.longest_message(), is_gzip);
        if method.takes_one_request() {
            decoder.body_reader.pending.expect();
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

    pub(crate) async fn respond(
        self,
        api: Arc<Api>,
        ticket: &Ticket,
    ) -> Result<http::Response<GrpcBody>, Status> {
        Ok(GrpcBody::respond(ticket, invoke(api, ticket, self.method, self.metadata, self.requests).await?))
    }
}

/// Up to eight digits, and a unit.
fn read_timeout(value: &HeaderValue) -> Result<Duration, Status> {
    let parse = || {
        let (unit, digits) = value.as_bytes().split_last().filter(|(_, digits)| digits.len() <= 8)?;
        let unit = match unit {
            b'H' => Duration::from_secs(3600),
            b'M' => Duration::from_secs(60),
            b'S' => Duration::from_secs(1),
            b'm' => Duration::from_millis(1),
            b'u' => Duration::from_micros(1),
            b'n' => Duration::from_nanos(1),
            _ => return None,
        };
        Some(unit * str::from_utf8(digits).ok()?.parse().ok()?)
    };
    parse().ok_or_else(|| Status::new(Code::Internal, format!("malformed grpc-timeout: {value:?}")))
}

fn is_gzip(encoding: &HeaderValue) -> Result<bool, Status> {
    match encoding.as_bytes() {
        b"gzip" => Ok(true),
        b"identity" => Ok(false),
        _ => Err(Status::new(
            Code::Unimplemented,
            format!("grpc: Decompressor is not installed for grpc-encoding {encoding:?}"),
        )),
    }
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
