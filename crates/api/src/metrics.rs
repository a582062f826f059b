//! Prometheus series, under the names that etcd's dashboards use.

use prometheus_client::{encoding::text::encode_registry, metrics::gauge::Gauge, registry::Registry};
use quorate_cluster::Node;

type Reading = fn(&Node) -> i64;

/// Read from the member at each scrape.
const READINGS: [(&str, &str, Reading); 7] = [
    ("etcd_server_has_leader", "1 while this member knows a living leader", |node| {
        node.leadership().borrow().leader.is_some().into()
    }),
    ("etcd_server_is_leader", "1 while this member leads", |node| {
        (node.leadership().borrow().leader == Some(node.member_id())).into()
    }),
    ("etcd_mvcc_db_total_size_in_bytes", "Bytes of stored history", |node| {
        node.state().keys.size().stored_bytes as i64
    }),
    ("etcd_mvcc_db_total_size_in_use_in_bytes", "Bytes of stored history that is not compacted", |node| {
        node.state().keys.size().in_use_bytes() as i64
    }),
    ("etcd_debugging_mvcc_keys_total", "Live keys", |node| node.state().keys.live_keys() as i64),
    ("etcd_debugging_mvcc_current_revision", "The store's revision", |node| node.state().keys.revision().0),
    ("etcd_debugging_mvcc_compact_revision", "The oldest readable revision", |node| {
        node.state().keys.compacted().0
    }),
];

pub(crate) struct Metrics {
    node: Node,
    registry: Registry,
    readings: Vec<(Gauge, Reading)>,
    pub(crate) watchers: Gauge,
}

impl Metrics {
    pub(crate) fn new(node: &Node) -> Self {
        let mut registry = Registry::default();
        let mut gauge = |name: &str, help: &str| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let readings = READINGS.map(|(name, help, read)| (gauge(name, help), read)).into();
        let watchers = gauge("etcd_debugging_mvcc_watcher_total", "Open watches");
        Self { node: node.clone(), registry, readings, watchers }
    }

    pub(crate) fn render(&self) -> String {
        for (gauge, read) in &self.readings {
            gauge.set(read(&self.node));
        }
        let mut page = String::new();
        // Writing to a string cannot fail.
        encode_registry(&mut page, &self.registry).ok();
        page
    }
}
