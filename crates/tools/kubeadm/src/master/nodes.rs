//! The Node objects of the old master and the new.

use std::time::Duration;

use serde_json::{Value, json};

use super::control_plane::KUBERNETES;
use crate::{
    error::Result,
    host::{
        api::Api,
        progress::{SOON, require, say, until},
    },
    plan::yaml::{list, text},
};

const MASTER: &str = "node-role.kubernetes.io/control-plane";
const NOT_BALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// After this, pods that cannot go yet are left to the administrator.
const DRAIN_TIME: Option<Duration> = Some(Duration::from_secs(3 * 60));
const REMOVAL_TIME: Option<Duration> = Some(Duration::from_secs(40));

pub(super) fn path(node: &str) -> String {
    format!("/api/v1/nodes/{node}")
}

pub(super) async fn masters(api: &Api) -> Result<Vec<String>> {
    let nodes = api.list(&format!("/api/v1/nodes?labelSelector={MASTER}")).await?;
    Ok(nodes.iter().map(|node| text(&node["metadata"]["name"]).into()).collect())
}

/// Gives `node` the old master's role, with the labels and taints that the administrator had given that.
pub(super) async fn appoint(api: &Api, node: &str, old: &str, cri_socket: Option<&str>) -> Result<()> {
    let (old, own) = (api.get(&path(old)).await?, api.get(&path(node)).await?);
    let is_given = |key: &str| {
        let domain = key.split_once('/').map_or("", |it| it.0);
        key.starts_with("node-role.")
            || key == NOT_BALANCED
            || !["kubernetes.io", "k8s.io"].iter().any(|it| domain.ends_with(it))
    };
    let old = old.unwrap_or_else(|| json!({"spec": {"taints": [{"key": MASTER, "effect": "NoSchedule"}]}}));
    let mut labels = old["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| is_given(key));
    labels.insert(MASTER.into(), "".into());
    let mut taints = own.as_ref().map_or(&[][..], |own| list(&own["spec"]["taints"])).to_vec();
    taints.retain(|it| !is_given(text(&it["key"])));
    taints.extend(list(&old["spec"]["taints"]).iter().filter(|it| is_given(text(&it["key"]))).cloned());
    let mut wanted = json!({"metadata": {"name": node, "labels": labels}, "spec": {"taints": taints}});
    // Before 1.34, `kubeadm upgrade` reads it from there.
    if let Some(socket) = cri_socket {
        wanted["metadata"]["annotations"] = json!({"kubeadm.alpha.kubernetes.io/cri-socket": socket});
    }
    match own {
        Some(own) => {
            wanted["metadata"]["resourceVersion"] = own["metadata"]["resourceVersion"].clone();
            api.send("PATCH", &path(node), &wanted).await.map(drop)
        }
        None => api.send("POST", "/api/v1/nodes", &wanted).await.map(drop),
    }
}

pub(super) async fn require_ready(api: &Api, node: &str) -> Result<()> {
    let node = api.get(&path(node)).await?.unwrap_or_default();
    let ready =
        list(&node["status"]["conditions"]).iter().find(|it| it["type"] == "Ready").unwrap_or(&Value::Null);
    require(ready["status"] == "True", ready["message"].as_str().unwrap_or("its kubelet has not reported"))
}

/// Each waits for the old master's lease to end. They go by the host's name, which need not be the node's.
pub(super) async fn require_leading(api: &Api, host: &str) -> Result<()> {
    for program in &KUBERNETES[1..] {
        let lease =
            api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{program}")).await?;
        let holder = lease.as_ref().map(|it| text(&it["spec"]["holderIdentity"]).to_lowercase());
        require(
            holder.is_none_or(|it| it.starts_with(&format!("{host}_"))),
            &format!("{program} does not lead yet"),
        )?;
    }
    Ok(())
}

/// Cordons an old master, and has its pods move. One that `is_gone` cannot stop them, so nothing is waited for.
pub(super) async fn drain(api: &Api, node: &str, is_gone: bool) -> Result<()> {
    until("the old node", SOON, async || {
        api.send("PATCH", &path(node), &json!({"spec": {"unschedulable": true}})).await
    })
    .await?;
    let is_empty = async || {
        let mut left = Vec::new();
        for pod in pods_on(api, node).await?.iter().filter(|pod| is_workload(pod)) {
            // Neither could be made anew elsewhere, so it runs on where it is.
            if pod["metadata"]["ownerReferences"].is_null() || has_local_volume(api, pod).await? {
                continue;
            }
            let (path, name) = (pod_path(pod), text(&pod["metadata"]["name"]));
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            let sent = match is_gone {
                _ if pod["metadata"]["deletionTimestamp"].is_string() => Ok(None),
                true => api.send("DELETE", &path, &Value::Null).await,
                false => api.send("POST", &format!("{path}/eviction"), &eviction).await,
            };
            left.extend(
                sent.err().map(|error| format!("{name} ({error})")).or((!is_gone).then(|| name.into())),
            );
        }
        tokio::time::sleep(Duration::from_secs(left.len().min(1) as u64)).await;
        require(left.is_empty(), &format!("{} still there", left.join(", ")))
    };
    if let Err(error) = until(&format!("the pods of {node} to end"), DRAIN_TIME, is_empty).await {
        say(format!("Going on, though this {error}. `kubectl drain {node}` finishes that."));
    }
    Ok(())
}

/// kubeadm finds masters by the label, and members by their mirror pods.
pub(super) async fn dismiss(api: &Api, node: &str) -> Result<()> {
    let is_masters = |pod: &&Value| {
        let is_ours = text(&pod["metadata"]["name"]).starts_with("quorate-")
            && pod["metadata"]["namespace"] == "kube-system";
        pod["metadata"]["ownerReferences"][0]["kind"] == "Node"
            && (is_ours || pod["metadata"]["labels"]["tier"] == "control-plane")
    };
    for pod in pods_on(api, node).await?.iter().filter(is_masters) {
        api.send("DELETE", &pod_path(pod), &json!({"gracePeriodSeconds": 0})).await?;
    }
    api.send("PATCH", &path(node), &json!({"metadata": {"labels": {MASTER: null}}})).await.map(drop)
}

/// Deletes this machine's Node, and gives its kubelet some time to stop the pods.
pub(super) async fn remove(api: &Api, node: &str) -> Result<()> {
    api.send("DELETE", &path(node), &Value::Null).await?;
    for pod in pods_on(api, node).await? {
        api.send("DELETE", &pod_path(&pod), &Value::Null).await?;
    }
    let is_empty = async || require(pods_on(api, node).await?.iter().all(is_mirror), "some are still there");
    if until("this machine's pods to end", REMOVAL_TIME, is_empty).await.is_err() {
        say("Some of this machine's pods may still run. A reboot stops them.");
    }
    Ok(())
}

/// Their names.
pub(super) async fn workloads(api: &Api, node: &str) -> Result<Vec<String>> {
    let name =
        |pod: &Value| format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
    Ok(pods_on(api, node).await?.iter().filter(|pod| is_workload(pod)).map(name).collect())
}

/// Mirror pods and couriers belong to their Node.
fn is_workload(pod: &Value) -> bool {
    !is_mirror(pod) && !["DaemonSet", "Node"].contains(&text(&pod["metadata"]["ownerReferences"][0]["kind"]))
}

async fn has_local_volume(api: &Api, pod: &Value) -> Result<bool> {
    let namespace = text(&pod["metadata"]["namespace"]);
    for claim in list(&pod["spec"]["volumes"])
        .iter()
        .filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str())
    {
        let claim = api
            .get(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}"))
            .await?
            .unwrap_or_default();
        let volume = api
            .get(&format!("/api/v1/persistentvolumes/{}", text(&claim["spec"]["volumeName"])))
            .await?
            .unwrap_or_default();
        if volume["spec"]["local"].is_object() || volume["spec"]["hostPath"].is_object() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn pods_on(api: &Api, node: &str) -> Result<Vec<Value>> {
    api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await
}

fn pod_path(pod: &Value) -> String {
    format!(
        "/api/v1/namespaces/{}/pods/{}",
        text(&pod["metadata"]["namespace"]),
        text(&pod["metadata"]["name"])
    )
}

fn is_mirror(pod: &Value) -> bool {
    pod["metadata"]["annotations"][MIRROR].is_string()
}
