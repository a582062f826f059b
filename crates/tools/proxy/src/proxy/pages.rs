//! The proxy's HTTP pages. As with etcd's, the members' JSON and v2 APIs are not among them.

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, Empty, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::Body;
use crate::chooser::Chooser;

const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

pub(super) async fn answer(chooser: &Chooser, path: &str) -> Response<Body> {
    match path {
        "/health" | "/proxy/health" => health(chooser).await,
        "/metrics" => members_metrics(chooser).await.unwrap_or_else(|| {
            page(StatusCode::SERVICE_UNAVAILABLE, TEXT, "no member answers; the proxy's log says why\n")
        }),
        _ => {
            page(StatusCode::NOT_FOUND, TEXT, "the proxy serves gRPC, /health, /proxy/health and /metrics\n")
        }
    }
}

async fn health(chooser: &Chooser) -> Response<Body> {
    if chooser.has_a_serving_member().await {
        return page(StatusCode::OK, JSON, r#"{"health":"true","reason":""}"#);
    }
    let text = r#"{"health":"false","reason":"no member with a leader answers"}"#;
    page(StatusCode::SERVICE_UNAVAILABLE, JSON, text)
}

async fn members_metrics(chooser: &Chooser) -> Option<Response<Body>> {
    let (url, member) = chooser.connect(false).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(member)).await.ok()?;
    tokio::spawn(connection);
    let request = Request::get("/metrics").header(HOST, "localhost").body(Empty::<Bytes>::new()).ok()?;
    tokio::select! {
        response = sender.send_request(request) => Some(response.ok()?.map(BodyExt::boxed_unsync)),
        () = chooser.time_to_leave(url) => None,
    }
}

pub(super) fn page(status: StatusCode, content_type: &'static str, text: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(text.into()).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
