//! The JSON gateway: translates to protobuf and back around the same handlers that gRPC uses.

use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, request::Parts};
use http_body_util::BodyExt;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use quorate_runtime::blocking;
use serde_json::json;

use super::{
    Body, Request, Response,
    call::{Answer, Metadata, invoke},
    json_input, websocket,
};
use crate::{
    Api,
    message::Message,
    services::{Handler, METHODS, Method, Requests},
    status::{Code, Status},
};

/// The last two are what older clients try.
const PREFIXES: [&str; 3] = ["/v3/", "/v3beta/", "/v3alpha/"];
const INLINE_BYTES: usize = 64 << 10;

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(quorate_proto::DESCRIPTORS).expect("the build made these descriptors")
});

fn route(path: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| path.strip_prefix(prefix))
}

pub(super) fn is_gateway_path(path: &str) -> bool {
    route(path).is_some()
}

fn descriptor(method: &Method, suffix: &str) -> Result<MessageDescriptor, Status> {
    let name = format!("{}{suffix}", method.messages);
    DESCRIPTORS
        .get_message_by_name(&name)
        .ok_or_else(|| Status::new(Code::Internal, format!("no message {name}")))
}

pub(super) async fn respond(api: Arc<Api>, request: Request) -> Response {
    if websocket::is_upgrade(&request) {
        return websocket::accept(api, request);
    }
    let (head, body) = request.into_parts();
    let body = body.into_data_stream().map_err(|error| Status::new(Code::Canceled, error));
    respond_to(api, &head, body.boxed()).await
}

/// `body` is the text of the requests, cut anywhere.
pub(super) async fn respond_to(api: Arc<Api>, head: &Parts, body: Requests) -> Response {
    // Older clients read `error` and newer ones `message`.
    try_respond(api, head, body).await.unwrap_or_else(|Status { code, message }| {
        Body::json(
            code.http_status(),
            json!({ "error": message, "code": code as u8, "message": message }).to_string(),
        )
    })
}

async fn try_respond(api: Arc<Api>, head: &Parts, body: Requests) -> Result<Response, Status> {
    let route = route(head.uri.path()).unwrap_or_default();
    let method = METHODS.iter().find(|method| method.json_routes.contains(&route));
    let method = method.ok_or(Status::fixed(Code::NotFound, "Not Found"))?;
    if head.method != http::Method::POST {
        return Err(Status::fixed(Code::Unimplemented, "Method Not Allowed"));
    }
    let metadata = Metadata::read(&head.headers, "grpc-metadata-", None);
    let requests = json_input::decode(body, descriptor(method, "Request")?, &api.options);
    let requests = match method.handler {
        Handler::BothStreams(_) => requests,
        // An empty body is an empty request.
        Handler::Unary(_) | Handler::ServerStream(_) => {
            requests.chain(stream::iter([Ok(Bytes::new())])).boxed()
        }
    };
    let descriptor = descriptor(method, "Response")?;
    // As in etcd, whose gateway is one gRPC client, all JSON calls share one allowance of streams.
    let permit = api.gateway_streams.clone().acquire_owned().await.map_err(|_| Status::STOPPED)?;
    match invoke(api.clone(), method, metadata, requests).await? {
        Answer::One(message) => Ok(Body::json(StatusCode::OK, to_json(api, descriptor, message).await?)),
        Answer::Many(responses) => {
            let mut results =
                responses.and_then(move |message| to_json(api.clone(), descriptor.clone(), message)).boxed();
            // A stream that fails before its first message can still say so in its status.
            let first = results.next().await.transpose()?;
            let lines = stream::iter(first.map(Ok)).chain(results).map(move |result| {
                let _held_by_the_stream = &permit;
                to_line(result)
            });
            Ok(Body::Stream(lines.boxed()).respond(StatusCode::OK, "application/json"))
        }
    }
}

fn to_line(result: Result<Vec<u8>, Status>) -> Bytes {
    match result {
        Ok(json) => [br#"{"result":"#, &json[..], b"}\n"].concat().into(),
        Err(Status { code, message }) => {
            let (number, http) = (code as u8, code.http_status());
            // All but `code` and `message` are for clients of the older gateway.
            let error = json!({
                "code": number,
                "message": message,
                "grpc_code": number,
                "http_code": http.as_u16(),
                "http_status": http.canonical_reason(),
            });
            format!("{}\n", json!({ "error": error })).into()
        }
    }
}

async fn to_json(api: Arc<Api>, descriptor: MessageDescriptor, message: Message) -> Result<Vec<u8>, Status> {
    let mut encoded = BytesMut::with_capacity(message.len());
    let mut chunks = std::pin::pin!(message.into_chunks(api));
    while let Some(chunk) = chunks.try_next().await? {
        encoded.extend_from_slice(&chunk);
    }
    let is_small = encoded.len() <= INLINE_BYTES;
    let translate = move || {
        let message = DynamicMessage::decode(descriptor, encoded.freeze())
            .map_err(|error| Status::new(Code::Internal, error))?;
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .stringify_64_bit_integers(true)
            .skip_default_fields(true);
        let mut serializer = serde_json::Serializer::new(Vec::new());
        message
            .serialize_with_options(&mut serializer, &options)
            .map_err(|error| Status::new(Code::Internal, error))?;
        Ok(serializer.into_inner())
    };
    if is_small { translate() } else { blocking(translate).await }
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
