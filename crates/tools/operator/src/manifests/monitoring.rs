//! Resources for the Prometheus operator.

use serde_json::{Value, json};

use crate::{Error, OPERATOR_NAME, owner::MANAGED_BY};

const ALERTS: &str = include_str!("alerts.yaml");

/// The operator's pods have `labels`. No `served` namespaces stand for all.
pub(super) fn objects(namespace: &str, labels: &Value, served: &[String]) -> Result<[Value; 3], Error> {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec});
    // The rules take each job with "quorate" in its name for one cluster. So the operator's own job must not have it.
    let own_job = json!({"targetLabel": "job", "replacement": "etcd-operator"});
    let job_of_cluster = json!({
        "sourceLabels": ["__meta_kubernetes_namespace", "__meta_kubernetes_pod_label_etcd_cluster"],
        "separator": "/", "targetLabel": "job", "replacement": "quorate-operated/$1",
    });
    let endpoints = |job: Value| json!([{"port": "metrics", "relabelings": [job]}]);
    let is_member =
        json!([{"key": "etcd_node", "operator": "Exists"}, {"key": "etcd_cluster", "operator": "Exists"}]);
    let members = json!({
        "namespaceSelector": if served.is_empty() { json!({"any": true}) } else { json!({"matchNames": served}) },
        "selector": {"matchLabels": {MANAGED_BY.0: MANAGED_BY.1}, "matchExpressions": is_member},
        "podMetricsEndpoints": endpoints(job_of_cluster),
    });
    // A chart's release brings rules for its own job.
    let rules = serde_saphyr::from_str(&ALERTS.replace(".*quorate.*", "quorate-operated/.*"));
    Ok([
        object(
            "PodMonitor",
            OPERATOR_NAME,
            json!({"selector": {"matchLabels": labels}, "podMetricsEndpoints": endpoints(own_job)}),
        ),
        object("PodMonitor", "quorate-members", members),
        object(
            "PrometheusRule",
            "quorate-members",
            rules.map_err(|error| Error::failed("read the alert rules", error))?,
        ),
    ])
}
