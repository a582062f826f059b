//! Warning of slow calls, in the words that people search etcd's log for.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use quorate_proto::etcdserverpb::RangeRequest;
use quorate_replica::{SlowLog, count_slow_apply};
use tokio::time::Instant;
use tracing::warn;

use super::method::{Handler, Method};
use crate::{api::Api, limits::Ticket};

static SLOW_RANGES: SlowLog = SlowLog::new();
static SLOW_CALLS: SlowLog = SlowLog::new();

/// It judges on drop, so a call that its client abandons is judged too.
pub(super) struct Stopwatch<'a> {
    api: &'a Api,
    ticket: &'a Ticket,
    method: &'a Method,
    /// `None` for what is meant to last: streams, locks and elections.
    began: Option<Instant>,
    /// No other request is kept, since it may hold a value or a password.
    range: Option<Bytes>,
}

impl<'a> Stopwatch<'a> {
    pub(super) fn start(api: &'a Api, ticket: &'a Ticket, method: &'a Method) -> Self {
        let is_timed =
            matches!(method.handler, Handler::Unary(_)) && method.service.starts_with("etcdserverpb.");
        Self { api, ticket, method, began: is_timed.then(Instant::now), range: None }
    }

    pub(super) fn received(&mut self, request: &Bytes) {
        self.range = (self.method.name == "Range").then(|| request.clone());
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let (took, options) = (self.began.map_or(Duration::ZERO, |began| began.elapsed()), &self.api.options);
        let Method { service, name, .. } = self.method;
        let remote = || self.ticket.account().activity.requester("").address;
        if let Some(range) = self.range.take().filter(|_| took > options.slow_apply) {
            count_slow_apply();
            if let (Some(left_out), Ok(range)) = (SLOW_RANGES.admit(), RangeRequest::decode(range)) {
                let key = format!("{:.200}", range.key.escape_ascii().to_string());
                warn!(?took, "expected-duration" = ?options.slow_apply, prefix = "read-only range", key, remote = remote(), left_out, "apply request took too long");
            }
        }
        if took > options.slow_call
            && let Some(left_out) = SLOW_CALLS.admit()
        {
            warn!("time spent" = ?took, remote = remote(), "response type" = format!("/{service}/{name}"), left_out, "request stats");
        }
    }
}
