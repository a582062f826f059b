//! Calls to one kube-apiserver. Like any Kubernetes client, they retry while the store is away.

use std::time::Duration;

use quorate_harness::{ApiServer, Endpoint, Reply, eventually_within};
use serde_json::Value;

pub const PATIENCE: Duration = ApiServer::PATIENCE;

#[derive(Clone)]
pub struct Api(pub Endpoint);

impl Api {
    pub async fn get(&self, path: &str) -> Value {
        self.send("GET", path, "", None).await.json()
    }

    pub async fn create(&self, collection: &str, object: Value) {
        self.send("POST", collection, &object.to_string(), Some(409)).await;
    }

    pub async fn patch(&self, path: &str, changes: Value) {
        self.send("PATCH", path, &changes.to_string(), None).await;
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", path, "", Some(404)).await;
    }

    /// Waits for a path that is about to be served.
    pub async fn wait_for(&self, path: &str) {
        eventually_within(PATIENCE, path, async || match self.0.get(path).await {
            Reply { status: 200, .. } => Ok(()),
            other => Err(other),
        })
        .await
    }

    /// `already_done` is the status that tells a retry that an earlier attempt took effect.
    async fn send(&self, method: &str, path: &str, body: &str, already_done: Option<u16>) -> Reply {
        // Shorter than the harness waits for an answer.
        let path = format!("{path}{}timeout=20s", if path.contains('?') { '&' } else { '?' });
        let mut is_retry = false;
        eventually_within(PATIENCE, &path, async || {
            let was_retry = std::mem::replace(&mut is_retry, true);
            let reply = self.0.request(method, &path, body).await.map_err(|error| error.to_string())?;
            match reply.status {
                200..300 => Ok(reply),
                status if was_retry && Some(status) == already_done => Ok(reply),
                429 | 500.. => Err(reply.body),
                _ => panic!("{method} {path}: {reply:?}"),
            }
        })
        .await
    }
}

pub fn items(list: &Value) -> &[Value] {
    list["items"].as_array().expect("a list")
}

pub fn metadata(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_else(|| panic!("no {field} in {object}")).to_owned()
}
