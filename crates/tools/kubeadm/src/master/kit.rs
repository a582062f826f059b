//! All that a master has beside its store. `docs/internals/formats.md` has its form in a backup.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::IpAddr,
    os::unix::fs::FileTypeExt,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

use super::{
    control_plane::{ControlPlane, flags_of},
    file::File,
    record::BackupSettings,
};
use crate::{
    error::{Context, Error, Result, refuse},
    host::{api::Api, files, manifests},
    plan::{
        manifest::on_host,
        yaml::{self, text},
    },
};

const VERSION: u32 = 1;
/// A larger file is no configuration, and would not fit into the courier's log.
const LARGEST_FILE_BYTES: u64 = 1 << 20;
/// In the folder of certificates.
pub(super) const SHARED_KEYS: [&str; 8] = [
    "ca.crt",
    "ca.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "etcd/ca.crt",
    "etcd/ca.key",
    "sa.pub",
    "sa.key",
];
/// The certificates that kubeadm makes for each machine.
pub(super) const OWN_CERTIFICATES: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/healthcheck-client",
    "etcd/peer",
    "etcd/server",
];
const OWN_KUBECONFIGS: [&str; 2] =
    ["/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/scheduler.conf"];
/// Flags whose files are written, and not read.
pub(super) const OUTPUTS: [&str; 3] = ["audit-log-path", "log-file", "log-outputs"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Kit {
    version: u32,
    pub(super) control_plane: ControlPlane,
    pub(super) files: BTreeMap<PathBuf, File>,
    /// Such as a KMS plugin's. A program of the administrator's must listen there.
    pub(super) sockets: BTreeSet<PathBuf>,
    /// Those in the API server's certificate.
    pub(super) names: Vec<String>,
    /// kubeadm's `ClusterConfiguration` and `KubeletConfiguration`.
    pub(super) cluster: Value,
    pub(super) kubelet: Value,
    pub(super) backup: Option<BackupSettings>,
    /// The client URLs of the other masters' members.
    pub(super) other_stores: Vec<String>,
}

impl Kit {
    /// On the master itself. It lacks the configuration.
    pub(super) fn gather(node: &str) -> Result<Self> {
        let control_plane = ControlPlane::new(node, |pod| {
            let path = manifests::path_of(pod);
            yaml::parse(&fs::read_to_string(&path).cannot_at("read", &path)?).cannot_at("read", &path)
        })?;
        Ok(Self { backup: BackupSettings::load()?, ..Self::of(control_plane)? })
    }

    pub(super) fn of(control_plane: ControlPlane) -> Result<Self> {
        let pki = control_plane.pki();
        let mut kit = Self {
            version: VERSION,
            control_plane: control_plane.clone(),
            files: BTreeMap::new(),
            sockets: BTreeSet::new(),
            names: names_in(&pki.join("apiserver.crt"))?,
            cluster: Value::Null,
            kubelet: Value::Null,
            backup: None,
            other_stores: Vec::new(),
        };
        for path in SHARED_KEYS.map(|name| pki.join(name)) {
            let remedy = |error| Error(format!("{error}; a new master needs it, so put it on this one"));
            kit.files.insert(path.clone(), File::read(&path).map_err(remedy)?);
        }
        for pod in control_plane.pods() {
            for (_, value) in flags_of(pod).iter().filter(|(name, _)| !OUTPUTS.contains(&&name[..])) {
                kit.follow(pod, value, Path::new("/"))?;
            }
        }
        Ok(kit)
    }

    /// Takes each file that `text` names, and those that these name in turn. An admission file, for one, may lead to a
    /// webhook's kubeconfig, and that to a key. Any word may be a path, so no format has to be known.
    fn follow(&mut self, pod: &Value, text: &str, folder: &Path) -> Result<()> {
        for word in
            text.split(|it: char| it.is_whitespace() || "\"',:=[]{}".contains(it)).filter(|it| !it.is_empty())
        {
            let inside = without_dots(&folder.join(word));
            let Some(path) =
                on_host(pod, &inside).filter(|path| !self.files.contains_key(path) && !self.is_own(path))
            else {
                continue;
            };
            match fs::metadata(&path) {
                Ok(found) if found.file_type().is_socket() => drop(self.sockets.insert(path)),
                Ok(found) if found.is_file() && found.len() > LARGEST_FILE_BYTES => {
                    return refuse(format!(
                        "the control plane reads {path:?}, which is too large to carry; make it less than 1 MiB"
                    ));
                }
                Ok(found) if found.is_file() => {
                    let file = File::read(&path)?;
                    let content = file.bytes()?;
                    self.files.insert(path, file);
                    self.follow(pod, &String::from_utf8_lossy(&content), inside.parent().unwrap_or(folder))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_own(&self, path: &Path) -> bool {
        let stem = path.strip_prefix(self.control_plane.pki()).map(|it| it.with_extension(""));
        stem.is_ok_and(|stem| OWN_CERTIFICATES.iter().any(|own| stem == Path::new(own)))
            || OWN_KUBECONFIGS.iter().any(|own| path == Path::new(own))
    }

    pub(super) async fn configured_by(mut self, api: &Api) -> Result<Self> {
        let others =
            api.etcd_pods().await?.into_iter().filter(|(node, _)| *node != self.control_plane.machine.node);
        self.other_stores = others.map(|(_, url)| url).collect();
        let config_map = api.config_map("kubelet-config").await?.unwrap_or_default();
        match yaml::parse(text(&config_map["data"]["kubelet"])) {
            Ok(kubelet) if kubelet.is_object() => {
                Ok(Self { cluster: api.configuration().await?.cluster, kubelet, ..self })
            }
            _ => refuse(
                "kube-system has no valid ConfigMap kubelet-config; run `kubeadm init phase upload-config kubelet`",
            ),
        }
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).cannot("write the control plane's files")
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let action = "read the control plane's files";
        let kit: Value = serde_json::from_slice(bytes).cannot(action)?;
        if kit["version"] != VERSION {
            return refuse(
                "the control plane's files were saved by a later release of quorate; use that one",
            );
        }
        serde_json::from_value(kit).cannot(action)
    }

    pub(super) fn load(path: &Path) -> Result<Self> {
        match files::read(path)? {
            Some(text) => Self::decode(text.as_bytes()),
            None => refuse(format!("{path:?} is missing; run `quorate kubeadm standby --apply` again")),
        }
    }

    /// No rotation replaces all the keys at once.
    pub(super) fn is_of_same_cluster(&self, other: &Self) -> bool {
        let key = |kit: &Self, name| {
            kit.files.get(&kit.control_plane.pki().join(name)).and_then(|it| it.bytes().ok())
        };
        SHARED_KEYS.into_iter().any(|name| key(self, name) == key(other, name))
    }

    pub(super) fn endpoint(&self) -> String {
        endpoint_url(&self.cluster, &self.control_plane)
    }
}

/// The URL of `controlPlaneEndpoint`, which may lack a port.
pub(super) fn endpoint_url(cluster: &Value, control_plane: &ControlPlane) -> String {
    let (endpoint, port) = (text(&cluster["controlPlaneEndpoint"]), control_plane.api_address().port());
    match endpoint.parse::<IpAddr>() {
        Ok(address) => format!("https://{}", std::net::SocketAddr::new(address, port)),
        Err(_) if endpoint.contains(':') => format!("https://{endpoint}"),
        Err(_) => format!("https://{endpoint}:{port}"),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

fn names_in(path: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(path).cannot_at("read", path)?;
    let (_, pem) = parse_x509_pem(&bytes).cannot_at("read", path)?;
    let certificate = pem.parse_x509().cannot_at("read", path)?;
    let names = certificate.subject_alternative_name().cannot_at("read", path)?;
    let spell = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some(name.to_string()),
        GeneralName::IPAddress(bytes) => {
            let address = <[u8; 4]>::try_from(*bytes)
                .map(IpAddr::from)
                .or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            address.ok().map(|it| it.to_string())
        }
        _ => None,
    };
    Ok(names.iter().flat_map(|it| &it.value.general_names).filter_map(spell).collect())
}
