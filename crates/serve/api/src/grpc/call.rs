//! From an HTTP/2 request to a method's handler.

use std::{
    sync::Arc,
    task::{Poll, ready},
};

use futures_util::{StreamExt, stream};
use http::{Version, header};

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
        let (method, metadata) =
            (find_method(head.uri.path())?, Metadata::read(&head.headers, "", common_name));
        let mut decoder = Decoder::new(BodyReader::of_body(api.clone(), body), api.options.longest_message());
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
