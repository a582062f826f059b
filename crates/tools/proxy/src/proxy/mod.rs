//! What stands in for etcd's gRPC proxy. It looks at each request's path, and at no message.

mod calls;
mod pages;

use std::{convert::Infallible, future::pending, sync::Arc};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::{Request, Response, Version, header::CONTENT_TYPE};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::{body, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use quorate_net::{BrowserPolicy, Dialer, Endpoint, Incoming, Listener};
use quorate_proto::etcdserverpb::Member;
use tokio::sync::watch;
use tracing::debug;

use self::calls::Calls;
use crate::{chooser::Chooser, following::follow, routes::Routes};

/// A client that cancels many calls at once is no attacker, and h2's own limit is 20.
const MOST_CANCELLED_UNSEEN: usize = 1 << 16;

type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub struct Proxy {
    pub listener: Listener,
    /// Serves the health and metrics pages alone.
    pub metrics_listener: Option<Listener>,
    /// Members to start from, which are never forgotten.
    pub endpoints: Vec<Endpoint>,
    pub dialer: Dialer,
    /// Listed in place of the members, so that clients which follow the list stay with the proxy.
    pub advertised: Option<Member>,
    /// For each client's connection.
    pub max_concurrent_streams: u32,
}

impl Proxy {
    pub fn run(mut self) -> LocalBoxFuture<'static, Infallible> {
        Box::pin(async move {
            let routes = watch::Sender::new(Routes::new(&self.endpoints));
            let chooser =
                Chooser { routes: routes.subscribe(), dialer: self.dialer.clone(), originates_tls: true };
            let accept = async |listener: Option<&mut Listener>, serves_calls: bool| -> Infallible {
                let Some(listener) = listener else { return pending().await };
                loop {
                    let incoming = listener.accept().await;
                    let calls = serves_calls.then(|| Calls::new(chooser.clone(), self.advertised.clone()));
                    let session = Session { chooser: chooser.clone(), calls };
                    tokio::spawn(Arc::new(session).serve(incoming, self.max_concurrent_streams));
                }
            };
            tokio::select! {
                never = follow(routes, Some(self.dialer)) => never,
                never = accept(Some(&mut self.listener), true) => never,
                never = accept(self.metrics_listener.as_mut(), false) => never,
            }
        })
    }
}

/// One client's connection.
struct Session {
    chooser: Chooser,
    calls: Option<Calls>,
}

impl Session {
    async fn serve(self: Arc<Self>, incoming: Incoming, max_concurrent_streams: u32) {
        let Ok(client) = incoming.establish().await else { return };
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http1().timer(TokioTimer::new());
        server
            .http2()
            .max_concurrent_streams(max_concurrent_streams)
            .max_pending_accept_reset_streams(MOST_CANCELLED_UNSEEN)
            .max_local_error_reset_streams(None)
            .initial_stream_window_size(calls::STREAM_WINDOW_BYTES)
            .initial_connection_window_size(calls::CONNECTION_WINDOW_BYTES);
        let service = service_fn(move |request| self.clone().answer(request));
        if let Err(error) =
            server.serve_connection(TokioIo::new(quorate_net::AnyAuthority::new(client)), service).await
        {
            debug!(%error, "a connection ended");
        }
    }

    async fn answer(self: Arc<Self>, request: Request<body::Incoming>) -> Result<Response<Body>, Infallible> {
        Ok(match &self.calls {
            Some(calls) if is_grpc(&request) => calls.answer(request).await,
            _ => match BrowserPolicy::default().check(&request, true) {
                Ok(()) => pages::answer(&self.chooser, request.uri().path()).await,
                Err((status, refusal)) => pages::page(status, pages::TEXT, refusal),
            },
        })
    }
}

fn is_grpc(request: &Request<body::Incoming>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}
