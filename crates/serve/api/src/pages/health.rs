//! `/livez`, `/readyz` and `/health`, in the forms that kubelets and load balancers expect of etcd.

use std::{slice, time::Duration};

use http::StatusCode;
use quorate_proto::etcdserverpb::AlarmType;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    api::Api,
    http::{Body, Response, text},
    metrics::METRICS,
    status::{STALLED, Status},
};

/// How long liveness waits for the applier once the disk has stalled. It may be only the log's disk, which a restart
/// would not mend, so a stall alone does not fail the check.
const PATIENCE_WHEN_STALLED: Duration = Duration::from_millis(500);

type Query = [(String, String)];

#[derive(Clone, Copy)]
pub(super) enum Check {
    DataCorruption,
    SerializableRead,
    LinearizableRead,
    NonLearner,
}

/// Liveness needs no quorum: restarting a member would not bring one back.
const LIVENESS: &[Check] = &[Check::SerializableRead];
const READINESS: &[Check] =
    &[Check::DataCorruption, Check::SerializableRead, Check::LinearizableRead, Check::NonLearner];

impl Check {
    fn name(self) -> &'static str {
        match self {
            Self::DataCorruption => "data_corruption",
            Self::SerializableRead => "serializable_read",
            Self::LinearizableRead => "linearizable_read",
            Self::NonLearner => "non_learner",
        }
    }

    async fn run(self, api: &Api) -> Result<(), String> {
        let fail_if = |failed: bool, reason: &str| if failed { Err(reason.to_owned()) } else { Ok(()) };
        match self {
            // A stalled member fails at once, since the read would only keep the prober waiting.
            Self::LinearizableRead if api.node.is_stalled() => Err(STALLED.into()),
            Self::DataCorruption => {
                fail_if(api.node.state().alarms.has(AlarmType::Corrupt), "alarm activated: CORRUPT")
            }
            // Notices an applier that is stuck, and does not wait for one that is busy.
            Self::SerializableRead => {
                let patience = if api.node.is_stalled() { PATIENCE_WHEN_STALLED } else { Duration::MAX };
                timeout(patience, api.node.makes_progress()).await.map_err(|_| STALLED)?.map_err(reason)
            }
            Self::LinearizableRead => {
                api.node.check_has_data().map_err(reason)?;
                api.client
                    .linearize()
                    .await
                    .map_err(reason)?
                    .lineage
                    .check_readable(false)
                    .map_err(reason)?;
                fail_if(!api.node.can_be_called().await, "the other members cannot reach this one")
            }
            Self::NonLearner => {
                fail_if(api.node.is_learner() || !api.node.is_ready(), "not supported for learner")
            }
        }
    }
}

fn reason(status: impl Into<Status>) -> String {
    status.into().message.into()
}

fn has(query: &Query, name: &str, value: &str) -> bool {
    query.iter().any(|pair| pair.0 == name && pair.1 == value)
}

pub(super) fn checks_at(path: &str) -> Option<&'static [Check]> {
    let (checks, rest) = [(LIVENESS, "/livez"), (READINESS, "/readyz")]
        .into_iter()
        .find_map(|(checks, root)| Some((checks, path.strip_prefix(root)?)))?;
    let named = |name| checks.iter().find(|check| check.name() == name).map(slice::from_ref);
    if rest.is_empty() { Some(checks) } else { named(rest.strip_prefix('/')?) }
}

pub(super) async fn run_checks(api: &Api, probe: &str, checks: &[Check], query: &Query) -> Response {
    let (mut report, mut failed) = (String::new(), false);
    for check in checks.iter().filter(|check| !has(query, "exclude", check.name())) {
        let result = check.run(api).await;
        failed |= result.is_err();
        let status = if result.is_ok() { "success" } else { "error" };
        METRICS.health_checks.with_label_values(&[probe, check.name(), status]).inc();
        METRICS.last_health_checks.with_label_values(&[probe, check.name()]).set(result.is_ok().into());
        report += &match result {
            Ok(()) => format!("[+]{} ok\n", check.name()),
            Err(reason) => format!("[-]{} failed: {reason}\n", check.name()),
        };
    }
    match (failed, query.iter().any(|(name, _)| name == "verbose")) {
        (true, _) => text(StatusCode::SERVICE_UNAVAILABLE, report + "\n"),
        (false, true) => text(StatusCode::OK, report + "ok\n"),
        (false, false) => text(StatusCode::OK, "ok\n"),
    }
}

pub(super) async fn health(api: &Api, query: &Query) -> Response {
    let serializable = has(query, "serializable", "true");
    let read = if serializable { Check::SerializableRead } else { Check::LinearizableRead };
    let alarms = api.node.state().alarms;
    let alarm = alarms
        .raised
        .iter()
        .map(|alarm| alarm.alarm().as_str_name())
        .find(|name| !has(query, "exclude", name));
    let result = match alarm {
        Some(name) => Err(format!("ALARM {name}")),
        None if serializable || api.has_leader() => {
            read.run(api).await.map_err(|reason| format!("RANGE ERROR:{reason}"))
        }
        None => Err("RAFT NO LEADER".into()),
    };
    health_report(result)
}

pub(super) fn health_report(result: Result<(), String>) -> Response {
    (if result.is_ok() { &METRICS.health_successes } else { &METRICS.health_failures }).inc();
    let status = if result.is_ok() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    Body::json(
        status,
        json!({ "health": result.is_ok().to_string(), "reason": result.err().unwrap_or_default() })
            .to_string(),
    )
}
