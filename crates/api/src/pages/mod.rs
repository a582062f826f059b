//! The plain HTTP routes.

mod health;

use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use serde_json::json;

use crate::{
    Api, ETCD_VERSION, QUORATE_VERSION,
    transport::{Body, Response, text},
};

pub(crate) async fn page(api: &Api, request: &Parts) -> Response {
    if request.uri.path() != "/version" {
        return probe(api, request).await;
    }
    let versions = json!({
        "etcdserver": ETCD_VERSION,
        "etcdcluster": ETCD_VERSION,
        "storage": ETCD_VERSION,
        "quorate": QUORATE_VERSION,
    });
    only_get(request, async { Body::json(StatusCode::OK, versions.to_string()) }).await
}

/// The routes that `--listen-metrics-urls` serves too.
pub(crate) async fn probe(api: &Api, request: &Parts) -> Response {
    let path = request.uri.path();
    let query: Vec<_> =
        form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    if path == "/metrics" {
        Body::Whole(api.metrics.render().into())
            .respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8")
    } else if path == "/health" {
        only_get(request, health::health(api, &query)).await
    } else if let Some(checks) = health::checks_at(path) {
        only_get(request, health::run_checks(api, checks, &query)).await
    } else {
        // APISIX looks for these words.
        text(StatusCode::NOT_FOUND, "404 page not found\n")
    }
}

async fn only_get(request: &Parts, respond: impl Future<Output = Response>) -> Response {
    if request.method == Method::GET {
        return respond.await;
    }
    let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed\n");
    refusal.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET"));
    refusal
}
