//! The API's Prometheus series, under the names that etcd's dashboards and alerts use.

use std::sync::LazyLock;

use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, opts, register_histogram_vec,
    register_int_counter, register_int_counter_vec, register_int_gauge, register_int_gauge_vec,
};

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid and distinct"));

pub(crate) struct Metrics {
    pub(crate) watchers: IntGauge,
    pub(crate) watch_streams: IntGauge,
    pub(crate) ranges: IntCounter,
    pub(crate) received_bytes: IntCounter,
    pub(crate) sent_bytes: IntCounter,
    pub(crate) started: IntCounterVec,
    pub(crate) handled: IntCounterVec,
    pub(crate) received: IntCounterVec,
    pub(crate) sent: IntCounterVec,
    pub(crate) v2_reads: IntCounter,
    pub(crate) pending_events: IntGauge,
    pub(crate) health_successes: IntCounter,
    pub(crate) health_failures: IntCounter,
    pub(crate) health_checks: IntCounterVec,
    pub(crate) last_health_checks: IntGaugeVec,
    pub(crate) handling_seconds: HistogramVec,
    pub(crate) client_requests: IntCounterVec,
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
            v2_reads: register_int_counter!(
                opts!("etcd_debugging_store_reads_total", "v2 reads served").const_label("action", "get")
            )?,
            pending_events: register_int_gauge!(
                "etcd_debugging_mvcc_pending_events_total",
                "Events that have been read and wait to be sent"
            )?,
            health_successes: register_int_counter!(
                "etcd_server_health_success",
                "Requests for /health that have passed"
            )?,
            health_failures: register_int_counter!(
                "etcd_server_health_failures",
                "Requests for /health that have failed"
            )?,
            health_checks: register_int_counter_vec!(
                "etcd_server_healthchecks_total",
                "Checks run for /livez and /readyz",
                &["type", "name", "status"]
            )?,
            last_health_checks: register_int_gauge_vec!(
                "etcd_server_healthcheck",
                "1 if the check passed last time",
                &["type", "name"]
            )?,
            received: register_int_counter_vec!("grpc_server_msg_received_total", "Request messages", call)?,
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
        })
    }
}
