//! This crate's Prometheus series, under the names that etcd's dashboards and alerts use.

use std::sync::LazyLock;

use prometheus::{Histogram, IntCounter, exponential_buckets, register_histogram, register_int_counter};

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid and distinct"));

pub(crate) struct Metrics {
    pub(crate) puts: IntCounter,
    pub(crate) deletes: IntCounter,
    slow_applies: IntCounter,
    pub(crate) checkpoint_seconds: Histogram,
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        Ok(Self {
            puts: register_int_counter!("etcd_mvcc_put_total", "Puts applied")?,
            deletes: register_int_counter!("etcd_mvcc_delete_total", "Keys deleted")?,
            slow_applies: register_int_counter!(
                "etcd_server_slow_apply_total",
                "Entries and ranges that took longer than --warning-apply-duration"
            )?,
            checkpoint_seconds: register_histogram!(
                "etcd_disk_backend_commit_duration_seconds",
                "Time to make a checkpoint durable",
                // etcd's bounds, so that quantiles compare and recording rules match.
                exponential_buckets(0.001, 2.0, 14)?
            )?,
        })
    }
}

pub fn count_slow_apply() {
    METRICS.slow_applies.inc();
}

/// So that a member which has done nothing yet already exports every series.
pub fn register_metrics() {
    LazyLock::force(&METRICS);
}
