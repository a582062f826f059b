//! A master's static pods, and what they become on another machine. No I/O.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    plan::{
        Image, Manifest, flags,
        manifest::{CLIENT_URL, on_host, set_words, words_of},
        pods::ETCD,
        yaml::{self, list, text},
    },
};

pub(super) const API_SERVER: &str = "kube-apiserver";
/// The API server first.
pub(super) const KUBERNETES: [&str; 3] = [API_SERVER, "kube-controller-manager", "kube-scheduler"];
const API_ADDRESS: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
/// A day, at kubeadm's ten seconds a try. A standby is not ready until its first copy is whole.
const STARTUP_TRIES: u32 = 8640;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Machine {
    pub(super) node: String,
    pub(super) address: IpAddr,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ControlPlane {
    pub(super) machine: Machine,
    pub(super) etcd: Value,
    /// In the order of [`KUBERNETES`].
    pub(super) kubernetes: [Value; 3],
}

/// Each flag that has a value, in either spelling.
pub(super) fn flags_of(pod: &Value) -> Vec<(String, String)> {
    let words = words_of(&pod["spec"]["containers"][0]);
    let flag = |(at, word): (usize, &String)| {
        let apart = || words.get(at + 1).filter(|next| !next.starts_with('-')).map(String::as_str);
        Some((flags::name_of(word)?.into(), word.split_once('=').map(|it| it.1).or_else(apart)?.into()))
    };
    words.iter().enumerate().filter_map(flag).collect()
}

pub(super) fn flag(pod: &Value, name: &str) -> Option<String> {
    flags_of(pod).into_iter().rfind(|(found, _)| found == name).map(|(_, value)| value)
}

pub(super) fn image_of(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0]["image"])
}

fn set_flag(pod: &mut Value, name: &str, value: Option<&str>) {
    let container = &mut pod["spec"]["containers"][0];
    let mut words = flags::without(&words_of(container), |found| found == name);
    words.extend(value.map(|value| format!("--{name}={value}")));
    set_words(container, words);
}

fn host_of(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

impl ControlPlane {
    /// `pod` gives the manifest, or the mirror, of that name.
    pub(super) fn new(node: &str, mut pod: impl FnMut(&str) -> Result<Value>) -> Result<Self> {
        let [api_server, controller_manager, scheduler] = KUBERNETES.map(&mut pod);
        let kubernetes = [api_server?, controller_manager?, scheduler?];
        let address = flag(&kubernetes[0], "advertise-address").and_then(|it| it.parse().ok());
        let address = address.ok_or_else(|| {
            Error(format!("the API server of {node} has no --advertise-address; give it one"))
        })?;
        Ok(Self { machine: Machine { node: node.into(), address }, etcd: pod(ETCD)?, kubernetes })
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &Value> {
        self.kubernetes.iter().chain([&self.etcd])
    }

    pub(super) fn api_server(&self) -> &Value {
        &self.kubernetes[0]
    }

    pub(super) fn api_address(&self) -> SocketAddr {
        let port = flag(self.api_server(), "secure-port").and_then(|it| it.parse().ok());
        SocketAddr::new(self.machine.address, port.unwrap_or(6443))
    }

    pub(super) fn api_url(&self) -> String {
        format!("https://{}", self.api_address())
    }

    pub(super) fn store_url(&self) -> String {
        flag(&self.etcd, "advertise-client-urls").unwrap_or_default().split(',').take(1).collect()
    }

    /// Such as `v1.34.1`.
    pub(super) fn version(&self) -> &str {
        image_of(self.api_server()).split('@').next().and_then(|it| it.rsplit(':').next()).unwrap_or_default()
    }

    /// By its image's tag. etcd's end in a build's number, as in `3.6.4-0`, and quorate's in its own version.
    pub(super) fn runs_quorate(&self) -> bool {
        image_of(&self.etcd)
            .parse::<Image>()
            .is_ok_and(|it| it.tag.split_once('-').is_some_and(|it| it.1.contains('.')))
    }

    /// kubeadm's folder of certificates.
    pub(super) fn pki(&self) -> PathBuf {
        let inside = flag(self.api_server(), "kubelet-client-certificate");
        let file = inside.and_then(|path| on_host(self.api_server(), path.as_ref()));
        file.as_deref().and_then(Path::parent).unwrap_or("/etc/kubernetes/pki".as_ref()).into()
    }

    pub(super) fn store_authority(&self) -> PathBuf {
        self.pki().join("etcd/ca.crt")
    }

    pub(super) fn manifest(&self) -> Result<Manifest> {
        Manifest::parse(&yaml::print(&self.etcd)?)
    }

    /// Only the settings that name the machine itself change. An issuer or a webhook at the old address stays there.
    pub(super) fn on(&self, machine: &Machine, image: &Image, standby_of: Option<&str>) -> Self {
        let (old, new) = (self.machine.address, machine.address);
        let mut moved = Self { machine: machine.clone(), ..self.clone() };
        let readdress = |value: &str| {
            let in_urls = value.replace(&format!("//{}:", host_of(old)), &format!("//{}:", host_of(new)));
            if value.parse() == Ok(old) { new.to_string() } else { in_urls }
        };
        for pod in moved.kubernetes.iter_mut().chain([&mut moved.etcd]) {
            for (name, value) in flags_of(pod) {
                let is_own = ["advertise-address", "bind-address", "etcd-servers"].contains(&&name[..])
                    || (name.ends_with("-urls") && pod["metadata"]["name"] == ETCD);
                if is_own && readdress(&value) != value {
                    set_flag(pod, &name, Some(&readdress(&value)));
                }
            }
            for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
                if let Some(host) = pod.pointer_mut(&format!("/spec/containers/0/{probe}/httpGet/host")) {
                    *host = readdress(text(host)).into();
                }
            }
        }
        moved.kubernetes[0]["metadata"]["annotations"][API_ADDRESS] = moved.api_address().to_string().into();
        moved.etcd["metadata"]["annotations"][CLIENT_URL] = moved.store_url().into();
        moved.found_store(image, standby_of);
        moved
    }

    fn found_store(&mut self, image: &Image, standby_of: Option<&str>) {
        let (pod, name) = (&mut self.etcd, &self.machine.node);
        let peers = flag(pod, "initial-advertise-peer-urls").unwrap_or_default();
        let cluster = Vec::from_iter(peers.split(',').map(|url| format!("{name}={url}"))).join(",");
        set_flag(pod, "name", Some(name));
        set_flag(pod, "initial-cluster", Some(&cluster));
        set_flag(pod, "initial-cluster-state", None);
        let authority = PathBuf::from(flag(pod, "trusted-ca-file").unwrap_or_default());
        let beside = |name: &str| authority.with_file_name(name).display().to_string();
        for (name, value) in [
            ("standby-of", standby_of.unwrap_or_default().into()),
            ("standby-trusted-ca-file", authority.display().to_string()),
            ("standby-cert-file", beside("healthcheck-client.crt")),
            ("standby-key-file", beside("healthcheck-client.key")),
        ] {
            set_flag(pod, name, standby_of.and(Some(&value)));
        }
        let container = &mut pod["spec"]["containers"][0];
        container["image"] = image.to_string().into();
        if let Some(tries) = container.pointer_mut("/startupProbe/failureThreshold") {
            *tries = STARTUP_TRIES.into();
        }
    }

    /// The paths that the kubelet will not make, and without which a pod does not start.
    pub(super) fn required_paths(&self) -> impl Iterator<Item = &Path> {
        let volumes = self.pods().flat_map(|pod| list(&pod["spec"]["volumes"])).map(|it| &it["hostPath"]);
        volumes
            .filter(|it| ["Directory", "File", "Socket"].contains(&text(&it["type"])))
            .map(|it| text(&it["path"]).as_ref())
    }
}
