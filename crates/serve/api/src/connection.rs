//! Speaking HTTP/1.1 or HTTP/2 on one connection, until it closes or must be closed.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use quorate_net::{AnyAuthority, Connection};

use crate::{
    http::{Executor, Socket},
    router::{HEADER_BYTES, Router},
};

/// h2 ends a connection once its unread frames, at 256 bytes each, come to half of the connection's window. A stream's
/// window full of the smallest messages, which are renewals of leases, must stay below that.
const STREAM_WINDOW_BYTES: u32 = 192 << 10;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;

/// Returns when the connection has closed.
pub(crate) async fn run(router: Arc<Router>, connection: Connection) {
    let (socket, closed) = Socket::new(connection, router.account.clone(), router.api.options.limits.timeout);
    tokio::select! {
        biased;
        () = socket.run(|socket| speak_http(&router, socket)) => {}
        () = router.account.stalled() => {}
    }
    // A WebSocket goes on in a task of its own.
    closed.await;
}

async fn speak_http(router: &Arc<Router>, socket: Socket) {
    let (api, mut builder) = (&router.api, Builder::new(Executor));
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(api.options.limits.timeout)
        .max_buf_size(HEADER_BYTES)
        // Otherwise hyper may copy a response into a buffer of its own, which no budget counts.
        .writev(true);
    let keepalive = api.options.keepalive;
    builder
        .http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_header_list_size(HEADER_BYTES as u32)
        .max_concurrent_streams(api.options.max_concurrent_streams)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        // The defaults take a client that cancels many calls at once for an attacker.
        .max_pending_accept_reset_streams(1 << 16)
        .max_local_error_reset_streams(None)
        .keep_alive_interval(keepalive.map(|(interval, _)| interval))
        .keep_alive_timeout(keepalive.map_or(Duration::ZERO, |(_, timeout)| timeout));

    let service = service_fn(|request| router.answer(request).map(Ok::<_, Infallible>));
    let mut serving = std::pin::pin!(
        builder.serve_connection_with_upgrades(TokioIo::new(AnyAuthority::new(socket)), service)
    );
    let ended = tokio::select! {
        biased;
        ended = &mut serving => ended,
        () = must_leave(router) => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a client's connection ended");
    }
}

async fn must_leave(router: &Router) {
    let has_asked = async {
        match &router.surplus {
            Some(asked) => asked.notified().await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        () = router.api.stopping() => {}
        () = has_asked => {}
    }
}
