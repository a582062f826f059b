//! Which page a path leads to.

use http::{StatusCode, request::Parts};

use super::{health, metrics, variables, version::versions};
use crate::{
    api::Api,
    http::{Body, Response, not_found, only_get, text},
    services::insight::overview::for_scrape,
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

/// The routes that `--listen-metrics-urls` serves too.
pub(crate) async fn probe(api: &Api, request: &Parts) -> Response {
    let path = request.uri.path();
    let query: Vec<_> =
        form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    if path == "/metrics" {
        match metrics::render(api, for_scrape(api).await) {
            Ok(page) => Body::Whole(page.into()).respond(StatusCode::OK, prometheus::TEXT_FORMAT),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        }
    } else if path == "/health" {
        only_get(request, health::health(api, &query)).await
    } else if let Some(checks) = health::checks_at(path) {
        let probe = path.split('/').nth(1).unwrap_or_default();
        only_get(request, health::run_checks(api, probe, checks, &query)).await
    } else {
        not_found()
    }
}
