//! Telling the API server how a pod fares.

use serde_json::{Value, json};

use super::{
    container::Container,
    objects::{list, namespace, now},
};
use crate::{
    bridge::GATEWAY,
    kubernetes::api::{Api, metadata},
};

pub struct Reporter {
    start_time: String,
    conditions: Vec<Value>,
    sent: Value,
}

impl Reporter {
    pub fn new() -> Self {
        Self { start_time: now(), conditions: Vec::new(), sent: Value::Null }
    }

    /// Adds to `status` what follows from the containers.
    pub async fn report(&mut self, api: &Api, pod: &Value, mut status: Value, containers: &[Container]) {
        let (init, main): (Vec<_>, Vec<_>) = containers.iter().partition(|container| container.is_init);
        let is_ready = containers.iter().all(|container| container.is_ready);
        self.set("Initialized", init.iter().all(|container| container.is_ready));
        self.set("ContainersReady", is_ready);
        self.set("Ready", is_ready);
        status["initContainerStatuses"] = init.into_iter().map(Container::status).collect();
        status["containerStatuses"] = main.into_iter().map(Container::status).collect();
        status["startTime"] = json!(self.start_time);
        (status["hostIP"], status["hostIPs"]) = (json!(GATEWAY), json!([{"ip": GATEWAY}]));
        self.send(api, pod, status).await;
    }

    pub async fn remove(&self, api: &Api, pod: &Value) {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
        call(api, "DELETE", &path(pod), options).await;
    }

    fn set(&mut self, kind: &str, holds: bool) {
        let status = if holds { "True" } else { "False" };
        let condition = json!({"type": kind, "status": status, "lastTransitionTime": now()});
        match self.conditions.iter_mut().find(|known| known["type"] == kind) {
            Some(known) if known["status"] == status => {}
            Some(known) => *known = condition,
            None => self.conditions.push(condition),
        }
    }

    async fn send(&mut self, api: &Api, pod: &Value, mut status: Value) {
        let is_ours =
            |condition: &Value| self.conditions.iter().any(|ours| ours["type"] == condition["type"]);
        let of_others = list(&pod["status"]["conditions"]).iter().filter(|condition| !is_ours(condition));
        status["conditions"] = of_others.chain(&self.conditions).cloned().collect();
        // The version keeps it from undoing the conditions of others, or from reaching a namesake.
        let patch =
            json!({"metadata": {"resourceVersion": metadata(pod, "resourceVersion")}, "status": status});
        // As a kubelet does, it puts right what others have written over its own conditions.
        let is_standing = self.conditions.iter().all(|ours| {
            list(&pod["status"]["conditions"])
                .iter()
                .any(|it| it["type"] == ours["type"] && it["status"] == ours["status"])
        });
        if (status != self.sent || !is_standing)
            && call(api, "PATCH", &format!("{}/status", path(pod)), patch).await
        {
            self.sent = status;
        }
    }
}

fn path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", namespace(pod), metadata(pod, "name"))
}

/// False if it is worth another try with a newer copy of the pod.
async fn call(api: &Api, method: &str, path: &str, body: Value) -> bool {
    let Ok(reply) = api.0.request(method, path, body).await else { return false };
    assert!(matches!(reply.status, 200..300 | 404 | 409 | 429 | 500..), "{method} {path}: {reply:?}");
    reply.status < 300
}
