//! What the commands and their helper pods keep on a machine. It is in hidden folders beside the static pods, which the
//! kubelet ignores and `kubeadm reset` removes.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr, UdpSocket},
    path::{Path, PathBuf},
};

use chrono::Utc;
use quorate_backup::Vault;
use serde::{Deserialize, Serialize};

use super::{control_plane::Machine, file::File};
use crate::{
    error::{Error, Result, refuse},
    host::files,
    plan::Image,
};

pub(super) const SUCCESSOR: &str = "/etc/kubernetes/manifests/.quorate-successor";
pub(super) const BACKUP: &str = "/etc/kubernetes/manifests/.quorate-backup";
/// The manifests of a control plane that has been succeeded.
pub(super) const RETIRED: &str = "/etc/kubernetes/manifests/.quorate-retired";
pub(super) const KUBERNETES_FOLDER: &str = "/etc/kubernetes";
pub(super) const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";
pub(super) const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";

/// Who the new master is to be, where that is not as kubeadm would find it.
pub struct Identity {
    pub node_name: Option<String>,
    pub advertise_address: Option<IpAddr>,
    pub cri_socket: Option<String>,
}

/// A machine that is to become the master.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) is_standby: bool,
    pub(super) machine: Machine,
    pub(super) cri_socket: Option<String>,
    pub(super) image: Image,
}

impl Record {
    /// What `identity` leaves open is as in an `earlier` record.
    pub(super) fn new(
        is_standby: bool,
        identity: Identity,
        image: Image,
        old: IpAddr,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let node = identity.node_name.or(earlier.map(|it| it.machine.node.clone())).unwrap_or_else(host_name);
        let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b".-".contains(&it);
        if node.is_empty() || !node.bytes().all(is_plain) {
            return refuse(format!("{node:?} cannot be a node's name; give --node-name"));
        }
        let address = identity
            .advertise_address
            .or(earlier.map(|it| it.machine.address))
            .or_else(|| address_towards(old));
        let address = address
            .ok_or_else(|| Error(format!("this machine has no route to {old}; give --advertise-address")))?;
        if UdpSocket::bind((address, 0)).is_err() {
            return refuse(format!("{address} is no address of this machine; correct --advertise-address"));
        }
        let cri_socket = identity.cri_socket.or(earlier.and_then(|it| it.cri_socket.clone()));
        Ok(Self { is_standby, machine: Machine { node, address }, cri_socket, image })
    }

    pub(super) fn load() -> Result<Option<Self>> {
        files::load(&Path::new(SUCCESSOR).join("record.json"))
    }

    pub(super) fn save(&self) -> Result<()> {
        files::save(&Path::new(SUCCESSOR).join("record.json"), self)
    }

    /// The record goes first, since without it the rest means nothing.
    pub(super) fn remove() -> Result<()> {
        files::remove(&Path::new(SUCCESSOR).join("record.json"))?;
        files::remove(SUCCESSOR.as_ref())
    }
}

pub(super) fn kit_path() -> PathBuf {
    Path::new(SUCCESSOR).join("kit.json")
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase()
}

/// It sends nothing.
fn address_towards(other: IpAddr) -> Option<IpAddr> {
    let any = if other.is_ipv4() { IpAddr::from([0; 4]) } else { IpAddr::from([0; 16]) };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(SocketAddr::new(other, 1)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// How the keeper's or the carrier's last round has ended.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Upkeep {
    /// When the kit was last known to be current, or 0.
    pub(super) current_unix: i64,
    pub(super) problem: Option<String>,
}

impl Upkeep {
    pub(super) fn load(folder: &str) -> Result<Self> {
        Ok(files::load(&Path::new(folder).join("upkeep.json"))?.unwrap_or_default())
    }

    pub(super) fn note(folder: &str, outcome: Result<()>) -> Result<()> {
        let current_unix =
            if outcome.is_ok() { Utc::now().timestamp() } else { Self::load(folder)?.current_unix };
        files::save(
            &Path::new(folder).join("upkeep.json"),
            &Self { current_unix, problem: outcome.err().map(|it| it.0) },
        )
    }
}

/// These may be secret, and so are not in the manifest, which the API server shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct BackupSettings {
    pub(super) url: String,
    pub(super) key: File,
    pub(super) image: Image,
    pub(super) retention: Option<String>,
    pub(super) variables: BTreeMap<String, String>,
    /// For the variables that name a file.
    pub(super) credentials: BTreeMap<String, File>,
}

impl BackupSettings {
    pub(super) fn load() -> Result<Option<Self>> {
        files::load(&Path::new(BACKUP).join("settings.json"))
    }

    pub(super) fn save(&self) -> Result<()> {
        files::create_folder(BACKUP.as_ref())?;
        for (name, file) in
            self.credentials.iter().map(|(name, file)| (&name[..], file)).chain([("key", &self.key)])
        {
            files::install(&Path::new(BACKUP).join(name), &file.bytes()?, 0o600)?;
        }
        files::save(&Path::new(BACKUP).join("settings.json"), self)
    }

    pub(super) fn without_secrets(self) -> Self {
        Self {
            url: String::new(),
            key: File::default(),
            variables: BTreeMap::new(),
            credentials: BTreeMap::new(),
            ..self
        }
    }

    /// Of a `file://` URL.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        let vault = self.url.starts_with("file:").then(|| Vault::open(&self.url, None).ok())??;
        vault.folder().map(Into::into)
    }

    pub(super) fn key_path() -> PathBuf {
        Path::new(BACKUP).join("key")
    }
}
