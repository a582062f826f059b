//! Asking a member how it is. One `MemberList` that requires a leader tells all: etcd and quorate check for a leader
//! and for being a learner before they check who is asking.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use quorate_net::{Dialer, Endpoint, Tls};
use quorate_proto::etcdserverpb::MemberListResponse;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

pub(crate) const TIME_LIMIT: Duration = Duration::from_millis(1500);
const LONGEST_ANSWER_BYTES: usize = 1 << 20;
/// gRPC's frame around a message with no fields.
const EMPTY_MESSAGE: &[u8] = &[0; 5];

pub(crate) struct Report {
    pub(crate) answer: Answer,
    pub(crate) took: Duration,
}

pub(crate) enum Answer {
    Members(MemberListResponse),
    /// It has a leader, and does not tell this caller its members.
    Denied,
    /// It has no leader, or is a learner.
    Unfit(String),
    /// Something is running there, but this gateway cannot talk to it.
    Unclear(String),
    Silent(String),
}

pub(crate) struct Prober {
    url: Endpoint,
    dialer: Dialer,
    /// With the task that drives it, which ends when this is dropped.
    connection: Option<(SendRequest<Full<Bytes>>, JoinSet<()>)>,
}

impl Prober {
    pub(crate) fn new(url: &Endpoint, tls: Option<Tls>) -> Self {
        // Without a certificate, being turned away is the only sign of life to be had.
        let url = if tls.is_some() { url.clone() } else { url.without_tls() };
        Self { url, dialer: Dialer::new(tls), connection: None }
    }

    pub(crate) async fn probe(&mut self) -> Report {
        let began = Instant::now();
        let ask = async {
            match self.ask().await {
                Ok(answer) => answer,
                Err(error) => match self.dialer.connect(&self.url.without_tls()).await {
                    Ok(_) => Answer::Unclear(error.to_string()),
                    Err(error) => Answer::Silent(error.to_string()),
                },
            }
        };
        let late = |_| Answer::Silent(format!("no answer within {TIME_LIMIT:?}"));
        Report { answer: timeout(TIME_LIMIT, ask).await.unwrap_or_else(late), took: began.elapsed() }
    }

    /// Keeps the connection only if it has worked.
    async fn ask(&mut self) -> Result<Answer, Box<dyn Error + Send + Sync>> {
        let (mut sender, driver) = match self.connection.take().filter(|(sender, _)| !sender.is_closed()) {
            Some(kept) => kept,
            None => {
                let socket = TokioIo::new(self.dialer.connect(&self.url).await?);
                let ((sender, connection), mut driver) =
                    (handshake(TokioExecutor::new(), socket).await?, JoinSet::new());
                driver.spawn(async { drop(connection.await) });
                (sender, driver)
            }
        };
        let scheme = if self.url.is_tls() { "https" } else { "http" };
        let request = Request::post(format!("{scheme}://localhost/etcdserverpb.Cluster/MemberList"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("hasleader", "true");
        let (head, body) = sender.send_request(request.body(Full::from(EMPTY_MESSAGE))?).await?.into_parts();
        let body = Limited::new(body, LONGEST_ANSWER_BYTES).collect().await?;
        let outcome = body.trailers().cloned().unwrap_or(head.headers);
        self.connection = Some((sender, driver));
        Ok(match text(&outcome, "grpc-status") {
            "0" => Answer::Members(MemberListResponse::decode(
                body.to_bytes().get(EMPTY_MESSAGE.len()..).unwrap_or_default(),
            )?),
            // InvalidArgument is for a caller with no name; then PermissionDenied and Unauthenticated.
            "3" | "7" | "16" => Answer::Denied,
            // FailedPrecondition and Unavailable.
            "9" | "14" => Answer::Unfit(text(&outcome, "grpc-message").into()),
            _ => Answer::Unclear(format!("{} {}", head.status, text(&outcome, "grpc-message"))),
        })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
