//! Counting and timing calls, by method and by client version.

use std::{
    sync::{LazyLock, OnceLock},
    time::Instant,
};

use prometheus::{Histogram, IntCounter};

use super::{
    method::{Handler, Method},
    table::METHODS,
};
use crate::{metrics::METRICS, status::Code};

/// Only these versions become labels, since a client can claim any and so could create series without bound.
const CLIENT_VERSIONS: [&str; 9] = ["unknown", "3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "3.7"];

/// Caches, so that labels are looked up once: by index in [`METHODS`], and by kind of call and client version.
static BY_METHOD: LazyLock<Vec<OnceLock<MethodSeries>>> =
    LazyLock::new(|| METHODS.iter().map(|_| OnceLock::new()).collect());
static BY_CLIENT: LazyLock<[[OnceLock<IntCounter>; CLIENT_VERSIONS.len()]; 2]> =
    LazyLock::new(Default::default);

struct MethodSeries {
    started: IntCounter,
    succeeded: IntCounter,
    received: IntCounter,
    sent: IntCounter,
    seconds: Histogram,
}

fn labels(method: &Method) -> [&'static str; 3] {
    let kind = match method.handler {
        Handler::Unary(_) => "unary",
        Handler::ServerStream(_) => "server_stream",
        Handler::BothStreams(_) => "bidi_stream",
    };
    [kind, method.service, method.name]
}

/// Makes a series for each way in which each method can end. Prometheus misses the first count of one that does not
/// start at zero.
pub(crate) fn export_all_outcomes() {
    for (method, code) in METHODS.iter().flat_map(|method| {
        Code::ALL.iter().map(|code| code.name()).chain(["OK"]).map(move |code| (method, code))
    }) {
        METRICS.handled.with_label_values(&[&labels(method)[..], &[code]].concat());
    }
}

/// One of the client versions that are told apart.
#[derive(Clone, Copy)]
pub(crate) struct ClientVersion(usize);

impl ClientVersion {
    pub(crate) fn is_before_3_6(self) -> bool {
        ("3.0".."3.6").contains(&CLIENT_VERSIONS[self.0])
    }

    pub(crate) fn new(claimed: Option<&[u8]>) -> Self {
        Self(CLIENT_VERSIONS.iter().position(|known| Some(known.as_bytes()) == claimed).unwrap_or(0))
    }
}

/// Counts and times one call. A meter that is dropped before [`Meter::end`] counts as canceled by the client.
pub(crate) struct Meter {
    method: &'static Method,
    series: &'static MethodSeries,
    began: Instant,
    failure: Option<Code>,
}

impl Meter {
    pub(crate) fn start(method: &'static Method, ClientVersion(version): ClientVersion) -> Self {
        let (metrics, labels) = (&*METRICS, labels(method));
        let index = METHODS.iter().position(|listed| std::ptr::eq(listed, method)).unwrap_or_default();
        let series = BY_METHOD[index].get_or_init(|| MethodSeries {
            started: metrics.started.with_label_values(&labels),
            succeeded: metrics.handled.with_label_values(&[&labels[..], &["OK"]].concat()),
            received: metrics.received.with_label_values(&labels),
            sent: metrics.sent.with_label_values(&labels),
            seconds: metrics.handling_seconds.with_label_values(&labels),
        });
        series.started.inc();
        let is_stream = !matches!(method.handler, Handler::Unary(_));
        let client = [if is_stream { "stream" } else { "unary" }, CLIENT_VERSIONS[version]];
        BY_CLIENT[usize::from(is_stream)][version]
            .get_or_init(|| metrics.client_requests.with_label_values(&client))
            .inc();
        Self { method, series, began: Instant::now(), failure: Some(Code::Canceled) }
    }

    pub(crate) fn received(&self) -> &'static IntCounter {
        &self.series.received
    }

    pub(crate) fn sent(&self, bytes: usize) {
        self.series.sent.inc();
        METRICS.sent_bytes.inc_by(bytes as u64);
    }

    pub(crate) fn end(mut self, failure: Option<Code>) {
        self.failure = failure;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.series.seconds.observe(self.began.elapsed().as_secs_f64());
        match self.failure {
            None => self.series.succeeded.inc(),
            Some(code) => {
                METRICS.handled.with_label_values(&[&labels(self.method)[..], &[code.name()]].concat()).inc()
            }
        }
    }
}
