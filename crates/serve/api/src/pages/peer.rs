//! What tools ask of the peer port over HTTP, such as Patroni when it discovers a cluster through DNS.

use std::convert::Infallible;

use http::StatusCode;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use quorate_lifecycle::{Node, Visitor};
use quorate_net::BrowserPolicy;
use serde_json::json;

use super::version::versions;
use crate::http::{Body, Response, not_found, only_get, text};

/// Returns when the connection has closed.
pub async fn serve_peer_pages(node: Node, visitor: Visitor) {
    let service = service_fn(async |request: http::Request<Incoming>| {
        if let Err((status, refusal)) = BrowserPolicy::default().check(&request, true) {
            return Ok(text(status, refusal));
        }
        let request = request.into_parts().0;
        Ok::<_, Infallible>(match request.uri.path() {
            "/version" => only_get(&request, async { versions() }).await,
            "/members" => only_get(&request, async { members(&node) }).await,
            _ => not_found(),
        })
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .serve_connection(TokioIo::new(visitor), service)
        .await
        .ok();
}

fn members(node: &Node) -> Response {
    let describe = |member: &quorate_machine::Member| {
        json!({
            "id": member.id,
            "peerURLs": member.peer_urls,
            "name": member.name,
            "clientURLs": member.client_urls,
            "isLearner": member.is_learner,
        })
    };
    let list: serde_json::Value = node.state().members.list.iter().map(describe).collect();
    let mut response = Body::json(StatusCode::OK, list.to_string());
    let cluster_id = format!("{:x}", node.cluster_id()).try_into().ok();
    response
        .headers_mut()
        .extend(cluster_id.map(|id| (http::HeaderName::from_static("x-etcd-cluster-id"), id)));
    response
}
