//! This crate's Prometheus series, under the names that etcd's dashboards and alerts use.

use std::sync::LazyLock;

use prometheus::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, register_histogram, register_histogram_vec,
    register_int_counter, register_int_counter_vec, register_int_gauge,
};

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid and distinct"));

pub(crate) struct Metrics {
    pub(crate) leader_changes: IntCounter,
    pub(crate) proposals_pending: IntGauge,
    pub(crate) proposals_failed: IntCounter,
    pub(crate) reads_failed: IntCounter,
    pub(crate) wal_sync_seconds: Histogram,
    pub(crate) peer_round_trip_seconds: HistogramVec,
    pub(crate) peer_sent_bytes: IntCounterVec,
    pub(crate) peer_received_bytes: IntCounterVec,
    pub(crate) peer_send_failures: IntCounterVec,
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        // etcd's bounds, so that quantiles compare and recording rules match.
        let disk = prometheus::exponential_buckets(0.001, 2.0, 14)?;
        let network = prometheus::exponential_buckets(0.0001, 2.0, 16)?;
        Ok(Self {
            leader_changes: register_int_counter!(
                "etcd_server_leader_changes_seen_total",
                "Leaders that this member has seen"
            )?,
            proposals_pending: register_int_gauge!(
                "etcd_server_proposals_pending",
                "Writes that wait for their result"
            )?,
            proposals_failed: register_int_counter!(
                "etcd_server_proposals_failed_total",
                "Writes that got no result"
            )?,
            reads_failed: register_int_counter!(
                "etcd_server_read_indexes_failed_total",
                "Linearizable reads that no leader confirmed"
            )?,
            wal_sync_seconds: register_histogram!(
                "etcd_disk_wal_fsync_duration_seconds",
                "Time to write and sync a frame of the log",
                disk
            )?,
            peer_round_trip_seconds: register_histogram_vec!(
                "etcd_network_peer_round_trip_time_seconds",
                "Time for a peer to answer a ping",
                &["To"],
                network
            )?,
            peer_sent_bytes: register_int_counter_vec!(
                "etcd_network_peer_sent_bytes_total",
                "Bytes sent to a peer",
                &["To"]
            )?,
            peer_received_bytes: register_int_counter_vec!(
                "etcd_network_peer_received_bytes_total",
                "Bytes received from a peer",
                &["From"]
            )?,
            peer_send_failures: register_int_counter_vec!(
                "etcd_network_peer_sent_failures_total",
                "Connections to a peer that failed",
                &["To"]
            )?,
        })
    }
}

/// So that a member which has done nothing yet already exports every series.
pub fn register_metrics() {
    LazyLock::force(&METRICS);
    quorate_replica::register_metrics();
}

/// Counts something for as long as it lives.
pub(crate) struct Counted(&'static IntGauge);

impl Counted {
    pub(crate) fn on(gauge: &'static IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
