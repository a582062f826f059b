//! One of the operator's resources, as its user sees it.

use std::{fmt::Debug, fs, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use quorate_harness::{Credentials, Endpoint, eventually_within};
use serde_json::{Value, json};

use super::CORE;
use crate::{
    kubernetes::api::{items, metadata},
    node::{Kube, list, text},
};

const PATIENCE: Duration = Duration::from_secs(150);

pub struct Resource<'a> {
    pub kube: &'a Kube,
    pub name: &'static str,
    path: String,
}

impl<'a> Resource<'a> {
    pub async fn apply(kube: &'a Kube, kind: &str, name: &'static str, spec: Value) -> Self {
        let version =
            if kind == "Cluster" { "etcd.coreos.com/v1beta1" } else { "etcd.database.coreos.com/v1beta2" };
        kube.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
            .await;
        Self {
            kube,
            name,
            path: format!("/apis/{version}/namespaces/default/{}s/{name}", kind.to_lowercase()),
        }
    }

    pub async fn change(&self, spec: Value) {
        println!("changing {} to {spec}", self.name);
        self.kube.api.patch(&self.path, json!({"spec": spec})).await;
    }

    pub async fn delete(&self) {
        self.kube.api.delete(&self.path).await;
    }

    pub async fn until<T, E: Debug>(&self, what: &str, attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
        println!("waiting for {what} of {}", self.name);
        eventually_within(PATIENCE, what, attempt).await
    }

    /// One that is not older than the spec.
    pub async fn status_where(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until(what, async || {
            let mut object = self.kube.api.get(&self.path).await;
            let (status, generation) = (object["status"].take(), &object["metadata"]["generation"]);
            let is_current = status.get("observedGeneration").is_none_or(|seen| seen == generation);
            if is_current && holds(&status) { Ok(status) } else { Err(status.to_string()) }
        })
        .await
    }

    pub async fn wait_for_reason(&self, phrase: &str) -> Value {
        let reason = |status: &Value| [text(&status["reason"]), text(&status["Reason"])].concat();
        self.status_where(phrase, |status| reason(status).contains(phrase)).await
    }

    /// Returns the members, which by then have the only pods.
    pub async fn settle(&self, size: usize) -> Vec<String> {
        self.settle_without(size, &[]).await
    }

    pub async fn settle_without(&self, size: usize, gone: &[String]) -> Vec<String> {
        let is_at_rest = |status: &Value| match list(&status["conditions"]).last() {
            Some(last) if last["status"].is_null() => last["type"] == "Ready",
            _ => conditions(status) == ["Available", "Accepted"],
        };
        let ready = |status: &Value| {
            Vec::from_iter(list(&status["members"]["ready"]).iter().map(|it| text(it).to_owned()))
        };
        let is_settled = |status: &Value| {
            let is_whole =
                ready(status).len() == size && status["size"] == size && status["phase"] == "Running";
            is_whole && is_at_rest(status) && !ready(status).iter().any(|name| gone.contains(name))
        };
        let mut members = ready(&self.status_where(&format!("{size} members"), is_settled).await);
        members.sort();
        self.until("the pods", async || {
            Some(self.names("pods").await).filter(|it| *it == members).ok_or(&members)
        })
        .await
    }

    /// Those with the labels that users select by, in the order of their names.
    pub async fn objects(&self, plural: &str) -> Vec<Value> {
        let path = format!("{CORE}/{plural}?labelSelector=app%3Detcd,etcd_cluster%3D{}", self.name);
        items(&self.kube.api.get(&path).await).to_vec()
    }

    pub async fn names(&self, plural: &str) -> Vec<String> {
        self.objects(plural).await.iter().map(|object| metadata(object, "name")).collect()
    }

    /// The messages of its Events with that reason.
    pub async fn events(&self, reason: &str) -> Vec<String> {
        let path =
            format!("{CORE}/events?fieldSelector=involvedObject.name%3D{},reason%3D{reason}", self.name);
        items(&self.kube.api.get(&path).await).iter().map(|event| text(&event["message"]).into()).collect()
    }

    /// As they are just now.
    pub async fn issued_credentials(&self) -> Credentials {
        let secret = self.kube.api.get(&format!("{CORE}/secrets/{}-client-tls", self.name)).await;
        let [certificate, key, authority] =
            ["etcd-client.crt", "etcd-client.key", "etcd-client-ca.crt"].map(|key| {
                let path = self.kube.folder().join(format!("{}-{key}", fastrand::u64(..)));
                fs::write(&path, BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap();
                path
            });
        Credentials { authority, certificate, key }
    }

    /// That of the client Service, or of one member.
    pub async fn endpoint(&self, member: Option<&str>, credentials: Option<&Credentials>) -> Endpoint {
        let host = member.map_or(format!("{}-client", self.name), |member| format!("{member}.{}", self.name));
        let port = self.kube.forward(&format!("{host}.default.svc:2379")).await;
        credentials.map_or(Endpoint::plain(port), |credentials| Endpoint::mutual_tls(port, credentials))
    }
}

/// Those that are true.
pub fn conditions(status: &Value) -> Vec<&str> {
    list(&status["conditions"])
        .iter()
        .filter(|it| it["status"] == "True")
        .map(|it| text(&it["type"]))
        .collect()
}
