//! The Node objects.

use serde_json::{Value, json};

use super::objects::now;
use crate::kubernetes::api::Api;

pub const NODES: [&str; 5] = ["node-1", "node-2", "node-3", "node-4", "node-5"];

pub async fn register(api: &Api) {
    for name in NODES {
        let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
        let capacity = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"});
        let status = json!({"capacity": capacity, "conditions": conditions(true)});
        api.create("/api/v1/nodes", json!({"metadata": {"name": name, "labels": labels}, "status": status}))
            .await;
    }
}

/// As the controller of nodes would, once heartbeats stop or resume.
pub async fn set_reachable(api: &Api, name: &str, is_reachable: bool) {
    let taints =
        ["NoSchedule", "NoExecute"].map(|it| json!({"key": "node.kubernetes.io/unreachable", "effect": it}));
    let path = format!("/api/v1/nodes/{name}");
    api.patch(&path, json!({"spec": {"taints": (!is_reachable).then_some(taints)}})).await;
    api.patch(&format!("{path}/status"), json!({"status": {"conditions": conditions(is_reachable)}})).await;
}

fn conditions(is_reachable: bool) -> Value {
    let status = if is_reachable { "True" } else { "Unknown" };
    json!([{"type": "Ready", "status": status, "lastTransitionTime": now()}])
}
