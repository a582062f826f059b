//! A Deployment, whose scaling takes the controller manager, the scheduler and their watches.

use std::collections::BTreeSet;

use quorate_harness::eventually_within;
use serde_json::{Value, json};

use super::api::{Api, PATIENCE, items, metadata};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

pub struct Workload<'a>(&'a Api);

impl<'a> Workload<'a> {
    pub async fn create(api: &'a Api) -> Self {
        // No kubelet stands behind the node, so pods are bound and never run.
        let node = json!({"metadata": {"name": "node"}, "status": {"allocatable": {"pods": "100"}}});
        api.create("/api/v1/nodes", node).await;
        api.wait_for("/api/v1/namespaces/default/serviceaccounts/default").await;
        let labels = json!({"app": "web"});
        let pod =
            json!({"containers": [{"name": "web", "image": "web"}], "tolerations": [{"operator": "Exists"}]});
        let spec = json!({
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        api.create(DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec})).await;
        Self(api)
    }

    /// One that has been created before.
    pub fn of(api: &'a Api) -> Self {
        Self(api)
    }

    /// Returns once that many pods are scheduled and the Deployment's status says so.
    pub async fn scale_to(&self, replicas: usize) {
        let path = format!("{DEPLOYMENTS}/web");
        self.0.patch(&path, json!({"spec": {"replicas": replicas}})).await;
        eventually_within(PATIENCE, &format!("{replicas} scheduled pods"), async || {
            let (pods, status) = (self.live_pods().await, self.0.get(&path).await["status"].take());
            let scheduled = pods.iter().filter(|pod| pod["spec"]["nodeName"] == "node").count();
            let done = pods.len() == replicas && scheduled == replicas && status["replicas"] == replicas;
            done.then_some(()).ok_or(format!("{scheduled} of {} pods scheduled, status {status}", pods.len()))
        })
        .await
    }

    /// Their uids.
    pub async fn pods(&self) -> BTreeSet<String> {
        self.live_pods().await.iter().map(|pod| metadata(pod, "uid")).collect()
    }

    async fn live_pods(&self) -> Vec<Value> {
        let list = self.0.get("/api/v1/namespaces/default/pods").await;
        items(&list).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).cloned().collect()
    }
}
