//! The router: admits each request against the limits, and hands it to the protocol that it speaks.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::StatusCode;
use hyper::body::{Frame, SizeHint};
use quorate_net::Connection;
use tokio::sync::Notify;

use crate::{
    api::Api,
    grpc::{self, GrpcBody, GrpcCall},
    http::{Accounted, Body, Request, Response, text},
    json,
    limits::{Account, Ticket},
    pages::{self, status_page},
    status::Status,
    surface::Surface,
    v2::{self, V2Api},
};

pub(crate) const HEADER_BYTES: usize = 64 << 10;
/// What HTTP/2 adds for each header.
const HEADER_OVERHEAD_BYTES: usize = 32;
/// APISIX looks for this text.
const NAMED_AT_GATEWAY: &str =
    "CommonName of client sending a request against gateway will be ignored and not used as expected\n";

/// Routes the requests of one connection.
pub(crate) struct Router {
    pub(crate) api: Arc<Api>,
    v2: Arc<V2Api>,
    pub(crate) account: Arc<Account>,
    surface: Surface,
    is_tls: bool,
    common_name: Option<Arc<str>>,
    /// Set for a connection beyond the limit, and notified by its first request so that it closes.
    pub(crate) surplus: Option<Notify>,
}

impl Router {
    pub(crate) fn new(
        api: Arc<Api>,
        v2: Arc<V2Api>,
        connection: &Connection,
        surface: Surface,
        is_surplus: bool,
    ) -> Arc<Self> {
        let account =
            api.open_account(api.clients.register(connection.remote_address(), connection.common_name()));
        let common_name =
            connection.common_name().filter(|_| api.options.authenticator.trusts_certificates).map(Arc::from);
        let (is_tls, surplus) = (connection.is_tls(), is_surplus.then(Notify::new));
        Arc::new(Self { api, v2, account, surface, is_tls, common_name, surplus })
    }

    /// hyper spawns the returned future, and a task is copied several times on its way to the scheduler. So the future
    /// is boxed, and a gRPC request is taken apart first to keep it small.
    pub(crate) fn answer(
        self: &Arc<Self>,
        request: Request,
    ) -> BoxFuture<'static, http::Response<Accounted<AnyBody>>> {
        let plain = |response: Response, ticket| {
            response.map(|body| Accounted { body: AnyBody::Plain(body), ticket })
        };
        let ticket = match self.admit(&request) {
            Ok(ticket) => ticket,
            Err(refusal) => return std::future::ready(plain(*refusal, self.account.refused())).boxed(),
        };
        if matches!(self.surface, Surface::Everything | Surface::Grpc) && grpc::is_grpc(&request) {
            let call = GrpcCall::new(&self.api, request, self.common_name.clone());
            let api = self.api.clone();
            return match call {
                Ok(call) => async move {
                    match call.respond(api, &ticket).await {
                        Ok(response) => response.map(|body| Accounted { body: AnyBody::Grpc(body), ticket }),
                        Err(status) => plain(grpc::refuse(status), ticket),
                    }
                }
                .boxed(),
                Err(status) => std::future::ready(plain(grpc::refuse(status), ticket)).boxed(),
            };
        }
        let router = self.clone();
        async move { plain(router.route(&ticket, request).await, ticket) }.boxed()
    }

    fn admit(&self, request: &Request) -> Result<Ticket, Box<Response>> {
        let bytes = header_bytes(request);
        if bytes > HEADER_BYTES {
            let reason = format!("a request's path and headers may take at most {HEADER_BYTES} bytes\n");
            return Err(text(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason).into());
        }
        let admitted = match &self.surplus {
            Some(asked) => {
                asked.notify_one();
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
                false if json::is_upgrade(&request) => json::accept_websocket(api, ticket.clone(), request),
                false => json::respond(api, ticket, request).await,
            }
        } else if api.options.v2 && request.uri().path().starts_with("/v2/") {
            self.account.activity.count_call();
            request.extensions_mut().insert(v2::CommonName(self.common_name.clone()));
            v2::respond(self.v2.clone(), ticket, request).await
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

/// An enum rather than a box, which would cost each gRPC call an allocation.
pub(crate) enum AnyBody {
    Plain(Body),
    Grpc(GrpcBody),
}

impl hyper::body::Body for AnyBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.get_mut() {
            Self::Plain(body) => Pin::new(body).poll_frame(context),
            Self::Grpc(body) => body.poll_frame(context).map(|frame| frame.map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Plain(body) if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Plain(body) => body.size_hint(),
            Self::Grpc(_) => SizeHint::default(),
        }
    }
}
