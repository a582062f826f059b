//! The API's Prometheus series, under the names that etcd's dashboards and alerts use.

use std::{
    sync::{LazyLock, OnceLock},
    time::Instant,
};

use prometheus::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, Registry, TextEncoder, opts,
    register_histogram_vec, register_int_counter, register_int_counter_vec, register_int_gauge,
};
use quorate_proto::{etcdserverpb::AlarmType, quoratepb::Duties};
use quorate_runtime::unix_ms;

use crate::{
    ETCD_VERSION, QUORATE_VERSION, Shared,
    limits::Usage,
    services::{Handler, METHODS, Method},
    status::Code,
};

/// A client chooses its version label, so only these are told apart.
const CLIENT_VERSIONS: [&str; 9] = ["unknown", "3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "3.7"];

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid and distinct"));

pub(crate) struct Metrics {
    pub(crate) watchers: IntGauge,
    pub(crate) watch_streams: IntGauge,
    pub(crate) ranges: IntCounter,
    pub(crate) received_bytes: IntCounter,
    sent_bytes: IntCounter,
    started: IntCounterVec,
    handled: IntCounterVec,
    sent: IntCounterVec,
    handling_seconds: HistogramVec,
    client_requests: IntCounterVec,
    /// Labels are looked up once: by place in `METHODS`, and by unary or stream and client version.
    by_method: Vec<OnceLock<MethodSeries>>,
    by_client: [[OnceLock<IntCounter>; CLIENT_VERSIONS.len()]; 2],
}

struct MethodSeries {
    started: IntCounter,
    succeeded: IntCounter,
    sent: IntCounter,
    seconds: Histogram,
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        let call = &["grpc_type", "grpc_service", "grpc_method"];
        let ended_call = &["grpc_type", "grpc_service", "grpc_method", "grpc_code"];
        Ok(Self {
            watchers: register_int_gauge!("etcd_debugging_mvcc_watcher_total", "Open watches")?,
            watch_streams: register_int_gauge!(
                "etcd_debugging_mvcc_watch_stream_total",
                "Open watch streams"
            )?,
            ranges: register_int_counter!("etcd_mvcc_range_total", "Ranges served")?,
            received_bytes: register_int_counter!(
                "etcd_network_client_grpc_received_bytes_total",
                "Bytes of requests"
            )?,
            sent_bytes: register_int_counter!(
                "etcd_network_client_grpc_sent_bytes_total",
                "Bytes of responses"
            )?,
            started: register_int_counter_vec!("grpc_server_started_total", "Calls begun", call)?,
            handled: register_int_counter_vec!("grpc_server_handled_total", "Calls ended", ended_call)?,
            sent: register_int_counter_vec!("grpc_server_msg_sent_total", "Response messages", call)?,
            handling_seconds: register_histogram_vec!(
                "grpc_server_handling_seconds",
                "Time from a call's start to its end",
                call
            )?,
            client_requests: register_int_counter_vec!(
                "etcd_server_client_requests_total",
                "Calls by the client's version",
                &["type", "client_api_version"]
            )?,
            by_method: METHODS.iter().map(|_| OnceLock::new()).collect(),
            by_client: Default::default(),
        })
    }
}

fn labels(method: &Method) -> [&'static str; 3] {
    let kind = match method.handler {
        Handler::Unary(_) => "unary",
        Handler::ServerStream(_) => "server_stream",
        Handler::BothStreams(_) => "bidi_stream",
    };
    [kind, method.service, method.name]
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

/// Measures one call. One that is dropped before it has ended was canceled by its client.
pub(crate) struct Meter {
    method: &'static Method,
    series: &'static MethodSeries,
    began: Instant,
    failure: Option<Code>,
}

impl Meter {
    pub(crate) fn start(method: &'static Method, ClientVersion(version): ClientVersion) -> Self {
        let (metrics, labels) = (&*METRICS, labels(method));
        let place = METHODS.iter().position(|listed| std::ptr::eq(listed, method)).unwrap_or_default();
        let series = metrics.by_method[place].get_or_init(|| MethodSeries {
            started: metrics.started.with_label_values(&labels),
            succeeded: metrics.handled.with_label_values(&[&labels[..], &["OK"]].concat()),
            sent: metrics.sent.with_label_values(&labels),
            seconds: metrics.handling_seconds.with_label_values(&labels),
        });
        series.started.inc();
        let is_stream = !matches!(method.handler, Handler::Unary(_));
        let client = [if is_stream { "stream" } else { "unary" }, CLIENT_VERSIONS[version]];
        metrics.by_client[usize::from(is_stream)][version]
            .get_or_init(|| metrics.client_requests.with_label_values(&client))
            .inc();
        Self { method, series, began: Instant::now(), failure: Some(Code::Canceled) }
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
            Some(code) => METRICS
                .handled
                .with_label_values(&[&labels(self.method)[..], &[&format!("{code:?}")]].concat())
                .inc(),
        }
    }
}

/// Everything that the process counts, and what the member's state says now.
pub(crate) fn render(api: &Shared) -> prometheus::Result<String> {
    LazyLock::force(&METRICS);
    let node = &api.node;
    let (state, progress, leader) = (node.state(), node.progress(), node.leadership().borrow().leader);
    let (keys, readings) = (&state.keys, Registry::new());
    let gauge = |options: prometheus::Opts, value: i64| {
        let gauge = IntGauge::with_opts(options)?;
        gauge.set(value);
        readings.register(Box::new(gauge))
    };
    let (size, role) = (keys.size(), state.lineage.role());
    for (name, help, value) in [
        ("etcd_server_has_leader", "1 while this member knows a living leader", leader.is_some().into()),
        ("etcd_server_is_leader", "1 while this member leads", (leader == Some(node.member_id())).into()),
        ("etcd_server_is_learner", "1 while this member is a learner", node.is_learner().into()),
        ("etcd_server_proposals_committed_total", "The last committed log index", progress.committed as i64),
        ("etcd_server_proposals_applied_total", "The last applied log index", progress.applied as i64),
        (
            "etcd_server_quota_backend_bytes",
            "The quota, or else the room on the disk",
            api.capacity_bytes() as i64,
        ),
        ("etcd_mvcc_db_total_size_in_bytes", "Bytes of stored history", size.stored_bytes as i64),
        (
            "etcd_mvcc_db_total_size_in_use_in_bytes",
            "Bytes of history that is not compacted",
            size.in_use_bytes() as i64,
        ),
        ("etcd_debugging_mvcc_keys_total", "Live keys", keys.live_keys() as i64),
        ("etcd_debugging_mvcc_current_revision", "The store's revision", keys.revision().0),
        ("etcd_debugging_mvcc_compact_revision", "The oldest readable revision", keys.compacted().0),
        ("quorate_epoch", "How many promotions lie behind the data", state.lineage.epoch as i64),
    ] {
        gauge(opts!(name, help), value)?;
    }
    let (Duties { standby, backup }, now_ms) = (node.duties(), unix_ms());
    for (duty, progress) in [("standby", standby), ("backup", backup)] {
        let Some(progress) = progress else { continue };
        let lag_ms = now_ms.saturating_sub(progress.in_step_unix_ms.max(progress.began_unix_ms));
        let gap_end = progress.gaps.last().map_or(0, |gap| gap.last_revision);
        for (name, help, value) in [
            ("healthy", "1 while the last try has worked", progress.problem.is_empty().into()),
            ("revision", "The last revision that has been copied", progress.copied_revision),
            (
                "lag_revisions",
                "Revisions yet to be copied",
                (progress.wanted_revision - progress.copied_revision).max(0),
            ),
            ("lag_seconds", "Since the copy last held everything", (lag_ms / 1000) as i64),
            ("failures", "Tries that have failed under this leader", progress.failures as i64),
            ("last_gap_revision", "The last revision that could not be copied, or 0", gap_end),
        ] {
            gauge(opts!(format!("quorate_{duty}_{name}"), help), value)?;
        }
    }
    let (member_id, minor_version) =
        (node.member_id().to_string(), ETCD_VERSION.rsplit_once('.').map_or("", |(minor, _)| minor));
    for (name, help, label, value) in [
        ("etcd_server_id", "This member's id", "server_id", &member_id[..]),
        (
            "etcd_server_version",
            "The etcd version that this member stands in for",
            "server_version",
            ETCD_VERSION,
        ),
        (
            "etcd_cluster_version",
            "The etcd version that the cluster stands in for",
            "cluster_version",
            minor_version,
        ),
        ("quorate_role", "The cluster's part in a succession", "role", &role.as_str_name().to_lowercase()),
        ("quorate_version", "This member's own version", "version", QUORATE_VERSION),
    ] {
        gauge(opts!(name, help).const_label(label, value), 1)?;
    }
    for kind in [AlarmType::Nospace, AlarmType::Corrupt] {
        let options = opts!("quorate_alarm", "1 while any member has this alarm");
        gauge(options.const_label("alarm", kind.as_str_name()), state.alarms.has(kind).into())?;
    }
    for (flag, unix_seconds) in api.options.certificates.iter().flat_map(|tls| tls.expiries()) {
        let options = opts!("quorate_certificate_expiry_timestamp_seconds", "When a certificate expires");
        gauge(options.const_label("flag", flag), unix_seconds)?;
    }
    let (used, limit) = api.node.index_bytes();
    let index = Usage { name: "index_bytes", used: used as usize, limit: limit as usize };
    for Usage { name, used, limit } in api.budgets.usage().chain([index]) {
        gauge(
            opts!("quorate_limit_used", "How much of a limit is in use").const_label("limit", name),
            used as i64,
        )?;
        gauge(opts!("quorate_limit", "A limit on clients").const_label("limit", name), limit as i64)?;
    }
    TextEncoder::new().encode_to_string(&[prometheus::gather(), readings.gather()].concat())
}
