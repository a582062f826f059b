//! The static pods that help with a swap. None has the labels by which kubeadm finds etcd.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Manifest, flags,
    manifest::set_words,
    yaml::{self, text},
};
use crate::error::Result;

pub(crate) const ETCD: &str = "etcd";
pub(crate) const STAND_IN: &str = "quorate-stand-in";
pub(crate) const PROOF: &str = "quorate-proof";
/// The only container of a parked pod.
pub(crate) const IDLE: &str = "idle";

const SHARED: &str = "/run/quorate-kubeadm";

/// The stand-in's pod: the new store, after an init container of `quorate_image` that waits at the gate.
pub(crate) fn stand_in(new: &Manifest, quorate_image: &str, shared: &Path) -> Result<Value> {
    let mut pod = like(STAND_IN, new);
    let mut gate = task("gate", quorate_image, &["gate", SHARED, &new.peer_address()?]);
    gate["volumeMounts"] = json!([share(&mut pod, shared)]);
    pod["spec"]["initContainers"] = json!([gate]);
    // etcd spends 7 s waiting for watches to end, and holds its ports against the real pod meanwhile.
    pod["spec"]["terminationGracePeriodSeconds"] = 1.into();
    Ok(pod)
}

pub(crate) fn parked(name: &str, quorate_image: &str) -> Value {
    pod(name, json!({"hostNetwork": true, "containers": [task(IDLE, quorate_image, &["idle"])]}))
}

/// Has quorate read the member's flags and files, and take over a copy of etcd's data if there is one.
pub(crate) fn quorate_proof(new: &Manifest, copy: Option<&Path>) -> Value {
    let mut words = Vec::from(["quorate", "kubeadm", "task", "prove"].map(String::from));
    words.extend(copy.map(|path| format!("--copy={}", path.display())));
    words.extend(["--".into()].into_iter().chain(new.words().into_iter().skip(1)));
    let mut pod = once(like(PROOF, new));
    let container = &mut pod["spec"]["containers"][0];
    set_words(container, words);
    // The data must fit into what the real pod will have. Without a request, the limit would count as one.
    if let Some(limit) = new.container()["resources"]["limits"].get("memory") {
        container["resources"] = json!({"limits": {"memory": limit}, "requests": {"memory": "0"}});
    }
    // kubeadm's next manifest will lack `runAsUser`, so the proof must show that the image runs as root by itself.
    if container["securityContext"]["runAsUser"] == 0 {
        yaml::remove(&mut container["securityContext"], &["runAsUser"]);
    }
    pod
}

/// Runs etcd with the member's flags, but on another folder and other ports.
pub(crate) fn etcd_proof(new: &Manifest, folder: &Path, client_url: &str, peer_url: &str) -> Value {
    let is_replaced = |name: &str| name.starts_with("listen-") || ["data-dir", "wal-dir"].contains(&name);
    let mut words = flags::without(&new.words(), is_replaced);
    words.push(format!("--data-dir={}", folder.display()));
    words.extend([format!("--listen-client-urls={client_url}"), format!("--listen-peer-urls={peer_url}")]);
    let mut pod = once(like(PROOF, new));
    let container = &mut pod["spec"]["containers"][0];
    set_words(container, words);
    if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
        let flag =
            |it: &Value| Some(text(&it["name"]).strip_prefix("ETCD_")?.to_lowercase().replace('_', "-"));
        variables.retain(|it| !flag(it).is_some_and(|name| is_replaced(&name)));
    }
    pod
}

pub(crate) fn etcdutl_lender(quorate_image: &str, shared: &Path) -> Value {
    let mut pod = pod(PROOF, json!({"hostNetwork": true}));
    let mut container = task("lend", quorate_image, &["lend-etcdutl", SHARED]);
    container["volumeMounts"] = json!([share(&mut pod, shared)]);
    pod["spec"]["containers"] = json!([container]);
    once(pod)
}

/// The store's container with its volumes, and nothing that would clash with the pod that runs: no declared ports, and
/// no requests, for which a full node would evict others.
fn like(name: &str, manifest: &Manifest) -> Value {
    let (mut spec, mut container) = (manifest.pod["spec"].clone(), manifest.container().clone());
    yaml::remove(&mut container, &["ports", "resources", "livenessProbe", "readinessProbe", "startupProbe"]);
    yaml::remove(&mut spec, &["initContainers"]);
    spec["containers"] = json!([container]);
    pod(name, spec)
}

pub(crate) fn pod(name: &str, mut spec: Value) -> Value {
    // A node under pressure turns away pods of any lower priority.
    spec["priorityClassName"] = "system-node-critical".into();
    spec["priority"] = 2_000_001_000.into();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec})
}

/// Makes the pod run once. Should it fail, its mirror holds the end of its output.
fn once(mut pod: Value) -> Value {
    pod["spec"]["restartPolicy"] = "Never".into();
    pod["spec"]["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
    pod
}

pub(crate) fn task(name: &str, image: &str, arguments: &[&str]) -> Value {
    let command = [&["quorate", "kubeadm", "task"], arguments].concat();
    json!({
        "name": name, "image": image, "imagePullPolicy": "IfNotPresent", "command": command,
        "securityContext": {"runAsUser": 0},
    })
}

/// Adds the folder as a volume, and returns its mount.
fn share(pod: &mut Value, folder: &Path) -> Value {
    let mut volumes = yaml::list(&pod["spec"]["volumes"]).to_vec();
    volumes.push(json!({"name": "quorate-kubeadm", "hostPath": {"path": folder, "type": "Directory"}}));
    pod["spec"]["volumes"] = volumes.into();
    json!({"name": "quorate-kubeadm", "mountPath": SHARED})
}
