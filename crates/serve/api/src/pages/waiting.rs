//! The answers of a member that does not serve yet.

use std::convert::Infallible;

use http::StatusCode;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{rt::TokioIo, server::conn::auto::Builder};
use quorate_lifecycle::Waiting;
use quorate_net::{BrowserPolicy, Connection};
use tokio::sync::Notify;

use super::health::health_report;
use crate::http::{Executor, Response, text};

/// Answers one request and closes, so that the caller's next finds the member as it is then.
pub(crate) async fn serve_while_waiting(waiting: Waiting, connection: Connection) {
    let (asked, builder) = (Notify::new(), Builder::new(Executor));
    let service = service_fn(|request: http::Request<Incoming>| {
        asked.notify_one();
        std::future::ready(Ok::<_, Infallible>(match BrowserPolicy::default().check(&request, true) {
            Ok(()) => answer(request.uri().path(), waiting.reason()),
            Err((status, refusal)) => text(status, refusal),
        }))
    });
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(connection), service));
    tokio::select! {
        biased;
        _ = &mut serving => {}
        () = asked.notified() => {
            serving.as_mut().graceful_shutdown();
            serving.await.ok();
        }
    }
}

fn answer(path: &str, reason: String) -> Response {
    match path {
        // The member is alive: restarting it would not bring up the members that it waits for.
        "/livez" => text(StatusCode::OK, "ok\n"),
        "/health" => health_report(Err(reason)),
        _ => text(StatusCode::SERVICE_UNAVAILABLE, format!("[-]started failed: {reason}\n")),
    }
}
