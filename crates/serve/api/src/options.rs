//! How the flags configure the API.

use std::time::Duration;

use quorate_net::{BrowserPolicy, Tls};

use crate::{activity::Spans, authenticator::Authenticator, limits::Limits};

pub struct Options {
    pub max_request_bytes: usize,
    pub max_txn_ops: usize,
    pub quota_bytes: Option<u64>,
    /// Refuse membership changes that would leave too few running members.
    pub strict_reconfig: bool,
    pub max_learners: usize,
    pub max_concurrent_streams: u32,
    pub limits: Limits,
    /// How often to ping an idle connection, and how long to wait for the answer.
    pub keepalive: Option<(Duration, Duration)>,
    pub progress_notify_interval: Duration,
    /// A range, or any call, that takes longer is logged.
    pub slow_apply: Duration,
    pub slow_call: Duration,
    pub json_gateway: bool,
    pub v2: bool,
    pub browsers: BrowserPolicy,
    pub authenticator: Authenticator,
    /// The member's TLS settings, kept so that metrics and `quorate status` can tell when certificates expire.
    pub certificates: Vec<Tls>,
    pub spans: Option<Spans>,
}

impl Options {
    /// As in etcd, a little above the largest write, so that one which is too large gets its own error.
    pub(crate) fn longest_message(&self) -> usize {
        self.max_request_bytes.saturating_add(512 << 10)
    }
}
