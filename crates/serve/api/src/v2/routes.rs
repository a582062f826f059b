//! Which handler a path under `/v2/` leads to.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method};
use percent_encoding::percent_decode_str;

use super::{api::V2Api, auth, error::Error, keys, members, request::Upload, stats};
use crate::{
    http::{Body, BodyReader, Request, Response},
    limits::Ticket,
};

pub(crate) async fn respond(api: Arc<V2Api>, ticket: &Ticket, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = Upload { body_reader: BodyReader::of_body(api.v3.clone(), body), ticket };
    let path: Vec<u8> = percent_decode_str(head.uri.path()).collect();
    let under =
        |prefix: &str| path.strip_prefix(prefix.as_bytes()).filter(|rest| matches!(rest, [] | [b'/', ..]));
    let name_under =
        |prefix| under(prefix).map(|rest| String::from_utf8_lossy(rest).trim_matches('/').to_owned());
    let answer = if let Some(key) = under("/v2/keys") {
        keys::respond(&api, ticket, &head, key, body).await
    } else if let Some(id) = name_under("/v2/members") {
        members::respond(&api, ticket, &head, &id, body).await
    } else if let Some(name) = name_under("/v2/auth/users") {
        auth::users(&api, &head, name, body).await
    } else if let Some(name) = name_under("/v2/auth/roles") {
        auth::roles(&api, &head, name, body).await
    } else {
        match &path[..] {
            b"/v2/auth/enable" => auth::enable(&api, &head).await,
            b"/v2/machines" => members::machines(&api, &head),
            b"/v2/stats/self" => stats::member(&api, &head),
            b"/v2/stats/leader" => stats::leader(&api, &head),
            b"/v2/stats/store" => stats::store(&api, &head),
            _ => Err(Error::NoSuchPage),
        }
    };
    let mut response = answer.unwrap_or_else(Error::into_response);
    let cluster_id = HeaderValue::try_from(format!("{:x}", api.node.cluster_id())).expect("hex digits");
    response.headers_mut().insert("x-etcd-cluster-id", cluster_id);
    if head.method == Method::HEAD {
        *response.body_mut() = Body::Whole(Bytes::new());
    }
    response
}
