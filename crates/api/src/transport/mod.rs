//! One connection: HTTP/1.1 or HTTP/2, carrying gRPC, JSON and plain pages side by side.

mod body;
mod call;
mod gather;
mod grpc;
mod intake;
mod json;
mod json_input;
mod json_output;
mod socket;
mod status_page;
mod websocket;

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use body::Metered;
pub(crate) use body::{Body, Response, method_not_allowed, not_found, text};
use futures_util::{FutureExt, future::BoxFuture};
use http::StatusCode;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
pub(crate) use intake::Intake;
use quorate_net::Connection;
use socket::Socket;
use tokio::sync::Notify;

use crate::{
    Api,
    limits::{Account, Ticket},
    pages,
    status::Status,
    v2,
};

pub(crate) type Request = http::Request<Incoming>;

const HEADER_BYTES: usize = 64 << 10;
/// What HTTP/2 adds for each header.
const HEADER_OVERHEAD_BYTES: usize = 32;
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
pub(crate) struct Executor;

impl<F: Future<Output: Send + 'static> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        quorate_runtime::spawn(task);
    }
}

/// What the requests of one connection share.
struct Caller {
    api: Arc<Api>,
    account: Arc<Account>,
    surface: Surface,
    is_tls: bool,
    common_name: Option<Arc<str>>,
    /// For a connection beyond the limit: told of each request.
    turned_away: Option<Notify>,
}

/// Returns when the connection has closed.
pub async fn serve(api: Arc<Api>, connection: Connection, surface: Surface) {
    attend(api, connection, surface, None).await;
}

/// For a connection beyond the limit: answers a probe or refuses any other request, and closes.
pub async fn turn_away(api: Arc<Api>, connection: Connection, surface: Surface) {
    let timeout = api.options.limits.timeout;
    tokio::time::timeout(timeout, attend(api, connection, surface, Some(Notify::new()))).await.ok();
}

async fn attend(api: Arc<Api>, connection: Connection, surface: Surface, turned_away: Option<Notify>) {
    let visit = api.clients.receive(connection.remote_address(), connection.common_name());
    let (account, is_tls) = (Account::open(api.clone(), visit), connection.is_tls());
    let common_name =
        connection.common_name().filter(|_| api.options.authenticator.trusts_certificates).map(Arc::from);
    let (socket, closed) = Socket::new(connection, account.clone(), api.options.limits.timeout);
    let caller = Arc::new(Caller { api, account, surface, is_tls, common_name, turned_away });
    tokio::select! {
        biased;
        () = socket.run(|socket| speak_http(&caller, socket)) => {}
        () = caller.account.stalled() => {}
    }
    // A WebSocket goes on in a task of its own.
    closed.await;
}

async fn speak_http(caller: &Arc<Caller>, socket: Socket) {
    let (api, mut builder) = (&caller.api, Builder::new(Executor));
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(api.options.limits.timeout)
        .max_buf_size(HEADER_BYTES)
        // Otherwise it may copy a response, out of the sight of the budgets.
        .writev(true);
    let keepalive = api.options.keepalive;
    builder
        .http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_header_list_size(HEADER_BYTES as u32)
        .max_concurrent_streams(api.options.max_concurrent_streams)
        .initial_stream_window_size(2 << 20)
        .initial_connection_window_size(16 << 20)
        // The defaults take a client that cancels many calls at once for an attacker.
        .max_pending_accept_reset_streams(1 << 16)
        .max_local_error_reset_streams(None)
        .keep_alive_interval(keepalive.map(|(interval, _)| interval))
        .keep_alive_timeout(keepalive.map_or(Duration::ZERO, |(_, timeout)| timeout));

    let service = service_fn(|request| caller.answer(request).map(Ok::<_, Infallible>));
    let mut serving = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
    let ended = tokio::select! {
        biased;
        ended = &mut serving => ended,
        () = caller.must_leave() => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a client's connection ended");
    }
}

impl Caller {
    async fn must_leave(&self) {
        let has_been_told = async {
            match &self.turned_away {
                Some(told) => told.notified().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.api.stopping() => {}
            () = has_been_told => {}
        }
    }

    /// Boxed, and begun at once for gRPC, because a task is copied several times on its way to the scheduler.
    fn answer(self: &Arc<Self>, request: Request) -> BoxFuture<'static, http::Response<Metered>> {
        let meter = |response: Response, ticket| response.map(|body| Metered { body, ticket });
        let ticket = match self.admit(&request) {
            Ok(ticket) => ticket,
            Err(refusal) => return std::future::ready(meter(*refusal, self.account.refused())).boxed(),
        };
        if matches!(self.surface, Surface::Everything | Surface::Grpc) && grpc::is_grpc(&request) {
            let call = grpc::Opened::new(&self.api, request, self.common_name.clone());
            let api = self.api.clone();
            return match call {
                Ok(call) => async move { meter(call.respond(api, &ticket).await, ticket) }.boxed(),
                Err(status) => std::future::ready(meter(grpc::refuse(status), ticket)).boxed(),
            };
        }
        let caller = self.clone();
        async move { meter(caller.route(&ticket, request).await, ticket) }.boxed()
    }

    fn admit(&self, request: &Request) -> Result<Ticket, Box<Response>> {
        let bytes = header_bytes(request);
        if bytes > HEADER_BYTES {
            let reason = format!("a request's path and headers may take at most {HEADER_BYTES} bytes\n");
            return Err(text(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason).into());
        }
        let admitted = match &self.turned_away {
            Some(told) => {
                told.notify_one();
                Err(Status::TOO_MANY_REQUESTS)
            }
            None if self.surface == Surface::Probes => self.account.admit_probe(bytes),
            None => self.account.admit(bytes),
        };
        // An overloaded member that failed its probes would be restarted, and leave its load to the others.
        let or_as_probe =
            |refusal| if is_probe(request) { self.account.admit_probe(bytes) } else { Err(refusal) };
        admitted.or_else(or_as_probe).map_err(|status| {
            Box::new(if grpc::is_grpc(request) { grpc::refuse(status) } else { json::refuse(status) })
        })
    }

    async fn route(&self, ticket: &Ticket, request: Request) -> Response {
        // As in etcd, `--host-whitelist` binds programs neither under TLS nor at the metrics port.
        let is_open_to_programs = self.is_tls || self.surface == Surface::Probes;
        if let Err((status, refusal)) = self.api.options.browsers.check(&request, is_open_to_programs) {
            return text(status, refusal);
        }
        match self.surface {
            Surface::Grpc => text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "this port serves only gRPC\n"),
            Surface::Probes => pages::probe(&self.api, &request.into_parts().0).await,
            Surface::Everything | Surface::Http => self.route_http(ticket, request).await,
        }
    }

    async fn route_http(&self, ticket: &Ticket, mut request: Request) -> Response {
        let api = self.api.clone();
        if status_page::is_its_path(request.uri().path()) {
            return status_page::respond(api, ticket, request, self.common_name.clone()).await;
        }
        let cors = api.options.browsers.cors_headers(&request);
        let mut response = if request.method() == http::Method::OPTIONS {
            text(StatusCode::OK, "")
        } else if api.options.json_gateway && json::is_gateway_path(request.uri().path()) {
            match self.common_name.is_some() && api.node.auth().is_enabled() {
                true => text(StatusCode::BAD_REQUEST, NAMED_AT_GATEWAY),
                false => json::respond(api, ticket, request).await,
            }
        } else if api.options.v2 && request.uri().path().starts_with("/v2/") {
            self.account.visit.count_call();
            request.extensions_mut().insert(v2::CommonName(self.common_name.clone()));
            v2::respond(api, ticket, request).await
        } else {
            pages::page(&api, &request.into_parts().0).await
        };
        response.headers_mut().extend(cors);
        response
    }
}

fn header_bytes(request: &Request) -> usize {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + HEADER_OVERHEAD_BYTES);
    request.uri().path_and_query().map_or(0, |path| path.as_str().len()) + headers.sum::<usize>()
}

fn is_probe(request: &Request) -> bool {
    let path = request.uri().path();
    let first_name = path.split('/').nth(1).unwrap_or_default();
    ["health", "livez", "readyz", "metrics"].contains(&first_name) || path == "/grpc.health.v1.Health/Check"
}
