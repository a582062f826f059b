//! Finding a path's method, and answering in the form of etcd's gateway.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, request::Parts};
use http_body_util::BodyExt;
use prost_reflect::{DescriptorPool, MessageDescriptor};
use serde_json::{Value, json};

use super::{input, output};
use crate::{
    api::Api,
    call::Requests,
    http::{Body, BodyReader, Request, Response},
    limits::{Piece, Ticket},
    methods::{Answer, Handler, METHODS, Metadata, Method, invoke},
    status::{Code, Status},
};

/// The last two are what older clients try.
const PREFIXES: [&str; 3] = ["/v3/", "/v3beta/", "/v3alpha/"];

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(quorate_proto::DESCRIPTORS).expect("the build made these descriptors")
});

fn route(path: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| path.strip_prefix(prefix))
}

pub(crate) fn is_gateway_path(path: &str) -> bool {
    route(path).is_some()
}

fn descriptor(method: &Method, suffix: &str) -> Result<MessageDescriptor, Status> {
    let name = format!("{}{suffix}", method.messages);
    DESCRIPTORS
        .get_message_by_name(&name)
        .ok_or_else(|| Status::new(Code::Internal, format!("no message {name}")))
}

pub(crate) async fn respond(api: Arc<Api>, ticket: &Ticket, request: Request) -> Response {
    let (head, body) = request.into_parts();
    respond_to(api, ticket, &head, text_of(body)).await
}

pub(crate) fn text_of(body: hyper::body::Incoming) -> Requests {
    body.into_data_stream().map_err(|error| Status::new(Code::Canceled, error)).boxed()
}

/// `body` is the text of the requests, cut anywhere.
pub(super) async fn respond_to(api: Arc<Api>, ticket: &Ticket, head: &Parts, body: Requests) -> Response {
    try_respond(api, ticket, head, body).await.unwrap_or_else(refuse)
}

/// Older clients read `error` and newer ones `message`.
pub(crate) fn refuse(Status { code, message, .. }: Status) -> Response {
    Body::json(
        code.http_status(),
        json!({ "error": message, "code": code as u8, "message": message }).to_string(),
    )
}

async fn try_respond(
    api: Arc<Api>,
    ticket: &Ticket,
    head: &Parts,
    body: Requests,
) -> Result<Response, Status> {
    let route = route(head.uri.path()).unwrap_or_default();
    let method = METHODS.iter().find(|method| method.json_routes.contains(&route));
    let method = method.ok_or(Status::fixed(Code::NotFound, "Not Found"))?;
    if head.method != http::Method::POST {
        return Err(Status::fixed(Code::Unimplemented, "Method Not Allowed"));
    }
    let answer = call(api, ticket, method, Metadata::read(&head.headers, "grpc-metadata-", None), body).await;
    match method.handler {
        Handler::Unary(_) => answer,
        Handler::ServerStream(_) | Handler::BothStreams(_) => Ok(answer.unwrap_or_else(refuse_stream)),
    }
}

/// A stream's error is an object, even as its first line. etcd reports bad JSON there as for any other call, so
/// `code` and `message` stand beside that object too.
fn refuse_stream(status: Status) -> Response {
    let line =
        json!({ "error": stream_error(&status), "code": status.code as u8, "message": status.message });
    Body::json(status.code.http_status(), format!("{line}\n"))
}

pub(crate) async fn call(
    api: Arc<Api>,
    ticket: &Ticket,
    method: &'static Method,
    metadata: Metadata,
    body: Requests,
) -> Result<Response, Status> {
    // As in etcd, whose gateway is one gRPC client, all JSON calls share one allowance of streams.
    let permit = api.gateway_streams.clone().acquire_owned().await.map_err(|_| Status::STOPPED)?;
    let mut body_reader = BodyReader::new(api.clone(), body);
    if method.takes_one_request() {
        body_reader.pending.expect();
    }
    let requests = input::decode(body_reader, descriptor(method, "Request")?, &api, ticket);
    // An empty body is an empty request.
    let requests = requests.chain(stream::iter(method.takes_one_request().then(|| Ok(Bytes::new())))).boxed();
    let descriptor = descriptor(method, "Response")?;
    let body = match invoke(api, ticket, method, metadata, requests).await? {
        Answer::One(message) => Body::of_pieces(output::body(ticket, descriptor, message)).await?,
        Answer::Many(responses) => {
            let ticket = ticket.clone();
            let line = move |message| output::line(&ticket, descriptor.clone(), message);
            let mut pieces = responses.map_ok(line).try_flatten().boxed();
            // A stream that fails before its first message can still say so in its status.
            let first = pieces.next().await.transpose()?;
            let text = stream::iter(first.map(Ok)).chain(pieces).map(move |piece| {
                let _held_by_the_stream = &permit;
                piece.map_or_else(error_line, |Piece { bytes, .. }| bytes.into())
            });
            Body::Stream(text.boxed())
        }
    };
    Ok(body.respond(StatusCode::OK, "application/json"))
}

fn error_line(status: Status) -> Bytes {
    format!("{}\n", json!({ "error": stream_error(&status) })).into()
}

fn stream_error(Status { code, message, .. }: &Status) -> Value {
    let (number, http) = (*code as u8, code.http_status());
    // All but `code` and `message` are for clients of the older gateway.
    json!({
        "code": number,
        "message": message,
        "grpc_code": number,
        "http_code": http.as_u16(),
        "http_status": http.canonical_reason(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_names_messages_that_exist() {
        for method in METHODS {
            assert!(
                descriptor(method, "Request").is_ok() && descriptor(method, "Response").is_ok(),
                "{}",
                method.name
            );
        }
    }
}
