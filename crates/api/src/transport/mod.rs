//! One connection: HTTP/1.1 or HTTP/2, carrying gRPC, JSON and plain pages side by side.

mod access;
mod body;
mod call;
mod grpc;
mod json;
mod json_input;
mod websocket;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub(crate) use body::{Body, Response, text};
use http::StatusCode;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use quorate_net::Connection;

use crate::{Api, pages, v2};

pub(crate) type Request = http::Request<Incoming>;

const HEADER_TIME_LIMIT: Duration = Duration::from_secs(30);
const HEADER_BYTES: u32 = 64 << 10;
/// APISIX looks for this text.
const NAMED_AT_GATEWAY: &str =
    "CommonName of client sending a request against gateway will be ignored and not used as expected\n";

/// What a port serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    Everything,
    Grpc,
    Http,
    /// Health and metrics.
    Probes,
}

#[derive(Clone)]
struct Executor;

impl<F: Future<Output: Send + 'static> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        quorate_runtime::spawn(task);
    }
}

/// Returns when the connection has closed.
pub async fn serve(api: Arc<Api>, connection: Connection, surface: Surface) {
    let mut builder = Builder::new(Executor);
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_LIMIT);
    let keepalive = api.options.keepalive;
    builder
        .http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_header_list_size(HEADER_BYTES)
        .max_concurrent_streams(api.options.max_concurrent_streams)
        .initial_stream_window_size(2 << 20)
        .initial_connection_window_size(16 << 20)
        // The defaults take a client that cancels many calls at once for an attacker.
        .max_pending_accept_reset_streams(1 << 16)
        .max_local_error_reset_streams(None)
        .keep_alive_interval(keepalive.map(|(interval, _)| interval))
        .keep_alive_timeout(keepalive.map_or(Duration::ZERO, |(_, timeout)| timeout));

    let is_tls = connection.is_tls();
    let common_name: Option<Arc<str>> =
        connection.common_name().filter(|_| api.options.authenticator.trusts_certificates).map(Arc::from);
    let service = service_fn(|request| {
        let (api, common_name) = (api.clone(), common_name.clone());
        async move { Ok::<_, Infallible>(route(api, request, surface, is_tls, common_name).await) }
    });
    let mut serving =
        std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(connection), service));
    let ended = tokio::select! {
        biased;
        ended = &mut serving => ended,
        () = api.stopping() => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a client's connection ended");
    }
}

async fn route(
    api: Arc<Api>,
    request: Request,
    surface: Surface,
    is_tls: bool,
    common_name: Option<Arc<str>>,
) -> Response {
    match surface {
        Surface::Everything | Surface::Grpc if grpc::is_grpc(&request) => {
            grpc::respond(api, request, common_name).await
        }
        Surface::Grpc => text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this port serves only gRPC\n"),
        // Boxed, so that gRPC's tasks stay small.
        Surface::Probes => Box::pin(pages::probe(&api, &request.into_parts().0)).await,
        Surface::Everything | Surface::Http => Box::pin(route_http(api, request, is_tls, common_name)).await,
    }
}

async fn route_http(
    api: Arc<Api>,
    mut request: Request,
    is_tls: bool,
    common_name: Option<Arc<str>>,
) -> Response {
    if let Some(refusal) = (!is_tls).then(|| access::check_host(&api.options, &request)).flatten() {
        return refusal;
    }
    let cors = access::cors_headers(&api.options, &request);
    let mut response = if request.method() == http::Method::OPTIONS {
        text(StatusCode::OK, "")
    } else if api.options.json_gateway && json::is_gateway_path(request.uri().path()) {
        match common_name.is_some() && api.node.auth().is_enabled() {
            true => text(StatusCode::BAD_REQUEST, NAMED_AT_GATEWAY),
            false => json::respond(api, request).await,
        }
    } else if api.options.v2 && request.uri().path().starts_with("/v2/") {
        request.extensions_mut().insert(v2::CommonName(common_name));
        v2::respond(api, request).await
    } else {
        pages::page(&api, &request.into_parts().0).await
    };
    response.headers_mut().extend(cors);
    response
}
