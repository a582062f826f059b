//! The plain HTTP routes.

mod health;
mod peer;
mod variables;
mod waiting;

use http::{Method, StatusCode, request::Parts};
pub use peer::serve_peer_pages;
use serde_json::json;
pub use waiting::serve_while_waiting;

use crate::{
    Api, ETCD_VERSION, QUORATE_VERSION, metrics,
    transport::{Body, Response, method_not_allowed, not_found, text},
};

pub(crate) async fn page(api: &Api, request: &Parts) -> Response {
    if request.uri.path() == "/debug/vars" {
        return only_get(request, async {
            Body::json(StatusCode::OK, variables::variables(api).to_string())
        })
        .await;
    }
    if request.uri.path() != "/version" {
        return probe(api, request).await;
    }
    only_get(request, async { versions() }).await
}

fn versions() -> Response {
    let versions = json!({
        "etcdserver": ETCD_VERSION,
        "etcdcluster": ETCD_VERSION,
        "storage": ETCD_VERSION,
        "quorate": QUORATE_VERSION,
    });
    Body::json(StatusCode::OK, versions.to_string())
}

/// The routes that `--listen-metrics-urls` serves too.
pub(crate) async fn probe(api: &Api, request: &Parts) -> Response {
    let path = request.uri.path();
    let query: Vec<_> =
        form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    if path == "/metrics" {
        match metrics::render(api) {
            Ok(page) => Body::Whole(page.into()).respond(StatusCode::OK, prometheus::TEXT_FORMAT),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        }
    } else if path == "/health" {
        only_get(request, health::health(api, &query)).await
    } else if let Some(checks) = health::checks_at(path) {
        only_get(request, health::run_checks(api, checks, &query)).await
    } else {
        not_found()
    }
}

async fn only_get(request: &Parts, respond: impl Future<Output = Response>) -> Response {
    if request.method == Method::GET {
        return respond.await;
    }
    method_not_allowed("GET")
}
