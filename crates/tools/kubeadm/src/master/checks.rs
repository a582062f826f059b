//! What would break a switch, told from facts. No I/O.

use std::path::Path;

use serde_json::Value;

use super::{
    control_plane::{ControlPlane, Machine, flag, flags_of, image_of},
    kit::{OUTPUTS, endpoint_url},
};
use crate::{
    error::{Result, refuse},
    plan::{
        Image,
        manifest::on_host,
        yaml::{list, text},
    },
};

const GUIDE: &str = "the manual's \"Moving a master\" has the steps";
/// The API server's flags whose loss makes Secrets unreadable, or lets in what was kept out.
const VITAL_FLAGS: [&str; 6] = [
    "encryption-provider-config",
    "audit-policy-file",
    "audit-webhook-config-file",
    "admission-control-config-file",
    "authentication-config",
    "authorization-config",
];

#[derive(Debug)]
pub struct Obstacle {
    pub cause: String,
    pub remedy: String,
}

pub(super) fn obstacle(cause: impl Into<String>, remedy: impl Into<String>) -> Obstacle {
    Obstacle { cause: cause.into(), remedy: remedy.into() }
}

pub(super) fn describe(label: &str, obstacles: &[Obstacle]) -> String {
    obstacles.iter().map(|it| format!("{label:9}{}\n{:9}{}\n", it.cause, "", it.remedy)).collect()
}

/// The image that is given, or else the master's if that is named as this release's.
pub(super) fn choose_image(given: Option<Image>, master: &ControlPlane) -> Result<Image> {
    let running = image_of(&master.etcd).parse::<Image>().ok();
    match given.or(running.filter(|it| it.tag.ends_with(concat!("-", env!("CARGO_PKG_VERSION"))))) {
        Some(image) => Ok(image),
        None => refuse(format!(
            "the master runs {}; give --image, with quorate's image for kubeadm",
            image_of(&master.etcd)
        )),
    }
}

/// Whether the cluster's clients could follow a move. `kubeconfigs` are those in its ConfigMaps, each with a name.
pub(super) fn of_endpoint(
    cluster: &Value,
    master: &ControlPlane,
    kubeconfigs: &[(&str, String)],
) -> Vec<Obstacle> {
    if text(&cluster["controlPlaneEndpoint"]).is_empty() {
        let cause = "the cluster has no controlPlaneEndpoint, so every node calls the master by that machine's own address";
        return vec![obstacle(cause, format!("give it a DNS name or a floating address; {GUIDE}"))];
    }
    let url = endpoint_url(cluster, master);
    let is_own = url == master.api_url() || url.starts_with(&format!("https://{}:", master.machine.node));
    let own = is_own.then(|| {
        obstacle(
            "controlPlaneEndpoint is the master's own address or name, which cannot move",
            format!("make it another DNS name or a floating address; {GUIDE}"),
        )
    });
    let stale =
        kubeconfigs.iter().filter(|(_, it)| !is_own && it.contains(&master.api_url())).map(|(name, _)| {
            obstacle(
                format!("the ConfigMap {name} names the master's own address"),
                format!("set its server to {url}"),
            )
        });
    own.into_iter().chain(stale).collect()
}

pub(super) fn of_pods(cluster: &Value, master: &ControlPlane) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for (name, path) in flags_of(master.api_server()) {
        let is_file = ["-file", "-config"].iter().any(|it| name.ends_with(it)) && path.starts_with('/');
        if is_file && !OUTPUTS.contains(&&name[..]) && on_host(master.api_server(), path.as_ref()).is_none() {
            obstacles.push(obstacle(
                format!("the API server's --{name} is on no hostPath volume, so it cannot be copied"),
                "put that file on the master, and mount it by apiServer.extraVolumes",
            ));
        }
    }
    if flags_of(&master.etcd).iter().any(|(name, _)| name == "config-file") {
        obstacles.push(obstacle(
            "etcd.yaml has --config-file, which names that machine",
            "give its settings as flags",
        ));
    }
    let parts = [
        &cluster["apiServer"],
        &cluster["controllerManager"],
        &cluster["scheduler"],
        &cluster["etcd"]["local"],
    ];
    for (name, value) in parts.into_iter().flat_map(extra_arguments) {
        let is_own = ["advertise-address", "bind-address", "name", "initial-cluster"].contains(&name)
            || name.ends_with("-urls");
        let Machine { node, address } = &master.machine;
        let mut words = value
            .split(['/', ',', '=', '[', ']'])
            .flat_map(|it| [it, it.rsplit_once(':').map_or(it, |it| it.0)]);
        if is_own && words.any(|word| word.parse() == Ok(*address) || word == node) {
            obstacles.push(obstacle(
                format!("the ConfigMap kubeadm-config sets {name} to {value}, which an upgrade would give the new master too"),
                "remove that from extraArgs; kubeadm sets it for each machine",
            ));
        }
    }
    obstacles
}

/// Flags that were put into the manifest by hand or by a patch. They move with it.
pub(super) fn advice(cluster: &Value, master: &ControlPlane) -> Vec<Obstacle> {
    let known = extra_arguments(&cluster["apiServer"]);
    let is_unknown =
        |name: &&str| flag(master.api_server(), name).is_some() && !known.iter().any(|(it, _)| it == name);
    let advise = |name| {
        obstacle(
            format!(
                "kubeadm does not know of the API server's --{name}, and an upgrade of either machine would drop it"
            ),
            "add it and its volume under apiServer in the ConfigMap kubeadm-config",
        )
    };
    VITAL_FLAGS.into_iter().filter(is_unknown).map(advise).collect()
}

/// A list since kubeadm's v1beta4, and a map before.
fn extra_arguments(part: &Value) -> Vec<(&str, &str)> {
    let mapped =
        part["extraArgs"].as_object().into_iter().flatten().map(|(name, value)| (&name[..], text(value)));
    list(&part["extraArgs"]).iter().map(|it| (text(&it["name"]), text(&it["value"]))).chain(mapped).collect()
}

/// By Kubernetes' rules of skew. Each of this machine's programs has said its version, or why it cannot.
pub(super) fn of_versions(
    master: &ControlPlane,
    kubeadm: Result<String>,
    kubelet: Result<String>,
) -> Vec<Obstacle> {
    let minor = |said: &str| said.split_once("v1.")?.1.split('.').next()?.parse::<i32>().ok();
    let version = master.version();
    let check = |(program, said, allowed): (&str, Result<String>, std::ops::RangeInclusive<i32>)| {
        let remedy = format!("install {program} {version} here");
        match said {
            Err(error) => Some(obstacle(error.0, remedy)),
            Ok(said) if !allowed.contains(&(minor(&said)? - minor(version)?)) => {
                let own = said.split_whitespace().next_back().unwrap_or_default();
                Some(obstacle(
                    format!("this machine has {program} {own}, and the master runs Kubernetes {version}"),
                    remedy,
                ))
            }
            Ok(_) => None,
        }
    };
    [("kubeadm", kubeadm, 0..=1), ("kubelet", kubelet, -3..=0)].into_iter().filter_map(check).collect()
}

pub(super) fn of_missing_path(path: &Path, is_socket: bool) -> Obstacle {
    match is_socket {
        true => obstacle(
            format!("the control plane calls a program at {path:?}, such as a KMS plugin"),
            "run that here too",
        ),
        false => obstacle(
            format!("the control plane mounts {path:?}, which this machine lacks"),
            "create or mount it here",
        ),
    }
}
