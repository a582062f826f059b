//! `/metrics`: the process's counters, and gauges read from the member's state.

use std::sync::Once;

use prometheus::{IntCounter, IntGauge, Registry, TextEncoder, opts};
use quorate_machine::v2::Action;
use quorate_proto::{
    etcdserverpb::AlarmType,
    quoratepb::{Duties, OverviewResponse},
};
use quorate_runtime::unix_ms;

use crate::{
    api::Shared,
    limits::Usage,
    methods::export_all_outcomes,
    metrics::METRICS,
    version::{ETCD_VERSION, QUORATE_VERSION},
};

/// Everything that the process counts, and what the member's state says now.
pub(crate) fn render(api: &Shared, overview: Option<OverviewResponse>) -> prometheus::Result<String> {
    static OUTCOMES: Once = Once::new();
    OUTCOMES.call_once(export_all_outcomes);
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
    let counter = |options: prometheus::Opts, value: u64| {
        let counter = IntCounter::with_opts(options)?;
        counter.inc_by(value);
        readings.register(Box::new(counter))
    };
    counter(opts!("etcd_debugging_mvcc_range_total", "Ranges served"), METRICS.ranges.get())?;
    counter(
        opts!("etcd_debugging_store_expires_total", "v2 keys that have expired"),
        state.v2.tally(Action::Expire).succeeded,
    )?;
    for (name, action) in [
        ("set", Action::Set),
        ("create", Action::Create),
        ("update", Action::Update),
        ("delete", Action::Delete),
        ("compareAndSwap", Action::CompareAndSwap),
        ("compareAndDelete", Action::CompareAndDelete),
    ] {
        let options = opts!("etcd_debugging_store_writes_total", "v2 writes applied");
        counter(options.const_label("action", name), state.v2.tally(action).succeeded)?;
    }
    if let Some(OverviewResponse { verdict: Some(verdict), tolerated_failures, .. }) = overview {
        gauge(
            opts!("quorate_health", "0 while healthy, 1 with a problem, 2 while writes are refused"),
            verdict.health.into(),
        )?;
        gauge(
            opts!("quorate_tolerated_failures", "How many more voters may fail"),
            tolerated_failures.into(),
        )?;
        let kinds =
            verdict.findings.iter().map(|it| (&it.check, if it.is_problem { "problem" } else { "advice" }));
        for (check, severity) in std::collections::BTreeSet::from_iter(kinds) {
            let options =
                opts!("quorate_finding", "1 for each check of `quorate doctor` that finds something");
            gauge(options.const_label("check", check).const_label("severity", severity), 1)?;
        }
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
