//! The helper pods' manifests. No I/O.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    control_plane::{ControlPlane, KUBERNETES, image_of},
    record::{BACKUP, BackupSettings, KUBERNETES_FOLDER},
};
use crate::{
    host::manifests,
    plan::{
        pods::{pod, task},
        yaml::list,
    },
};

pub(super) const KEEPER: &str = "quorate-keeper";
pub(super) const GUARD: &str = "quorate-guard";
pub(super) const BACKUP_POD: &str = "quorate-backup";
/// These names go on with a standby's name, or with a checksum of the images.
pub(super) const SENTINEL: &str = "quorate-sentinel-";
pub(super) const COURIER: &str = "quorate-courier-";
pub(super) const IMAGES: &str = "quorate-images-";
/// Where a pod has its machine's root folder.
pub(super) const HOST: &str = "/host";
pub(super) const BACKUP_URL: &str = "https://127.0.0.1:2389";
const BACKUP_PEER_URL: &str = "https://127.0.0.1:2390";

struct Mount<'a> {
    path: &'a Path,
    /// Below [`HOST`], and not at the machine's own path.
    is_below_host: bool,
    is_writable: bool,
}

fn shown(path: &(impl AsRef<Path> + ?Sized), is_writable: bool) -> Mount<'_> {
    Mount { path: path.as_ref(), is_below_host: false, is_writable }
}

fn below_host(path: &(impl AsRef<Path> + ?Sized), is_writable: bool) -> Mount<'_> {
    Mount { is_below_host: true, ..shown(path, is_writable) }
}

fn helper(name: &str, containers: Vec<(Value, Vec<Mount>)>) -> Value {
    let (mut volumes, mut mounted) = (Vec::new(), Vec::new());
    for (mut container, mounts) in containers {
        container["volumeMounts"] =
            Value::from_iter(mounts.into_iter().map(|Mount { path, is_below_host, is_writable }| {
                let name = format!("folder-{}", volumes.len());
                volumes.push(json!({"name": name, "hostPath": {"path": path, "type": "Directory"}}));
                let inside = format!("{}{}", if is_below_host { HOST } else { "" }, path.display());
                json!({"name": name, "mountPath": inside, "readOnly": !is_writable})
            }));
        // For the way into that folder, which not every runtime allows by default.
        if list(&container["volumeMounts"]).iter().any(|it| it["mountPath"] == format!("{HOST}/")) {
            container["securityContext"]["capabilities"] = json!({"add": ["SYS_CHROOT"]});
        }
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        mounted.push(container);
    }
    pod(
        name,
        json!({"hostNetwork": true, "terminationGracePeriodSeconds": 5, "containers": mounted, "volumes": volumes}),
    )
}

pub(super) fn keeper(image: &str) -> Value {
    helper(KEEPER, vec![(task("keeper", image, &["keep"]), vec![shown(KUBERNETES_FOLDER, true)])])
}

/// No static pod. With a `sentinel`, it first makes that one of the master's static pods.
pub(super) fn courier(
    name: &str,
    image: &str,
    node: &Value,
    reader: &str,
    sentinel: Option<&Value>,
) -> Value {
    let (metadata, sentinel) = (&node["metadata"], sentinel.map(|it| format!("--post={it}")));
    let node_name = metadata["name"].as_str().unwrap_or_default();
    let arguments = Vec::from_iter(["courier", node_name, reader].into_iter().chain(sentinel.as_deref()));
    let mut mounts = vec![below_host("/", false)];
    mounts.extend(sentinel.as_ref().map(|_| below_host(manifests::FOLDER, true)));
    let mut pod = helper(name, vec![(task("courier", image, &arguments), mounts)]);
    // `kubectl drain` refuses a pod that has no controller.
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": metadata["uid"], "controller": true}]);
    let spec = &mut pod["spec"];
    (spec["nodeName"], spec["restartPolicy"]) = (node_name.into(), "Never".into());
    (spec["tolerations"], spec["automountServiceAccountToken"]) =
        (json!([{"operator": "Exists"}]), false.into());
    pod
}

/// It must be able to signal the kubelet.
pub(super) fn sentinel(image: &str, old: &ControlPlane, new: &ControlPlane, endpoint: &str) -> Value {
    let mut pod =
        fencer(&format!("{SENTINEL}{}", new.machine.node), "sentinel", image, [old, new], &[endpoint]);
    pod["spec"]["hostPID"] = true.into();
    pod["spec"]["containers"][0]["securityContext"]["privileged"] = true.into();
    pod
}

pub(super) fn guard(image: &str, old: &ControlPlane, new: &ControlPlane) -> Value {
    fencer(GUARD, "guard", image, [old, new], &[])
}

fn fencer(name: &str, job: &str, image: &str, [old, new]: [&ControlPlane; 2], more: &[&str]) -> Value {
    let (authority, certificates) = (old.store_authority().display().to_string(), old.pki().join("etcd"));
    let container =
        task(job, image, &[&[job, name, &authority, &old.store_url(), &new.store_url()], more].concat());
    helper(name, vec![(container, vec![shown(KUBERNETES_FOLDER, true), shown(&certificates, false)])])
}

/// Has the kubelet pull the control plane's images, and keep them. Each set has a name of its own, since a kubelet that
/// has seen no API server replaces no pod.
pub(super) fn images(control_plane: &ControlPlane) -> (String, Value) {
    let images = control_plane.kubernetes.each_ref().map(image_of);
    let name = format!("{IMAGES}{:08x}", crc32c::crc32c(images.join(" ").as_bytes()));
    let container = |(program, image): (&str, &str)| json!({"name": program, "image": image, "imagePullPolicy": "IfNotPresent", "command": [program, "--version"]});
    let containers = Value::from_iter(KUBERNETES.into_iter().zip(images).map(container));
    let pod = pod(&name, json!({"hostNetwork": true, "restartPolicy": "Never", "containers": containers}));
    (name, pod)
}

/// A new `mark` makes a new pod, which starts on an empty folder.
pub(super) fn backup(image: &str, master: &ControlPlane, folder: Option<&Path>, mark: &str) -> Value {
    let certificates = master.pki().join("etcd");
    let file = |flag: &str, name: &str| format!("--{flag}={}", certificates.join(name).display());
    let flags = [
        "--name=backup".into(),
        "--data-dir=/data".into(),
        format!("--backup-key-file={}", BackupSettings::key_path().display()),
        format!("--listen-client-urls={BACKUP_URL}"),
        format!("--advertise-client-urls={BACKUP_URL}"),
        format!("--listen-peer-urls={BACKUP_PEER_URL}"),
        format!("--initial-advertise-peer-urls={BACKUP_PEER_URL}"),
        format!("--initial-cluster=backup={BACKUP_PEER_URL}"),
        format!("--standby-of={}", master.store_url()),
        "--client-cert-auth".into(),
        "--peer-client-cert-auth".into(),
        file("trusted-ca-file", "ca.crt"),
        file("cert-file", "server.crt"),
        file("key-file", "server.key"),
        file("peer-trusted-ca-file", "ca.crt"),
        file("peer-cert-file", "peer.crt"),
        file("peer-key-file", "peer.key"),
        file("standby-trusted-ca-file", "ca.crt"),
        file("standby-cert-file", "healthcheck-client.crt"),
        file("standby-key-file", "healthcheck-client.key"),
    ];
    let with_settings = ["with-backup-settings", "--"];
    let store = task(
        "store",
        image,
        &Vec::from_iter(with_settings.into_iter().chain(flags.iter().map(String::as_str))),
    );
    let carrier = task(
        "carrier",
        image,
        &[&with_settings[..], &["kubeadm", "task", "carry", &master.machine.node]].concat(),
    );
    let mut for_store = vec![shown(BACKUP, false), shown(&certificates, false)];
    let mut for_carrier = vec![shown(BACKUP, false), below_host("/", false), below_host(BACKUP, true)];
    for_store.extend(folder.map(|it| shown(it, true)));
    for_carrier.extend(folder.map(|it| below_host(it, true)));
    let mut pod = helper(BACKUP_POD, vec![(store, for_store), (carrier, for_carrier)]);
    pod["metadata"]["annotations"] = json!({"quorate/started": mark});
    for (list, item) in [
        ("/spec/volumes", json!({"name": "data", "emptyDir": {}})),
        ("/spec/containers/0/volumeMounts", json!({"name": "data", "mountPath": "/data"})),
    ] {
        pod.pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|list| list.push(item.clone()));
    }
    pod
}
