//! Nodes that start in a second: a thread plays their kubelets, and runs pods as processes in namespaces.

mod container;
mod control_plane;
mod image;
mod kubelet;
mod machines;
mod pod;
mod probe;
mod services;
mod sources;
mod status;
mod volumes;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use quorate_harness::{ApiServer, eventually};

use self::{
    control_plane::ControlPlane,
    kubelet::{Faults, Kubelet},
};
use super::{Isolated, background::Background, objects, provisioner};
use crate::{bridge::Bridge, kubernetes::api::Api};

pub struct StandIn {
    faults: Arc<Mutex<Faults>>,
    _kubelet: Background,
    control_plane: ControlPlane,
    logs: PathBuf,
}

impl StandIn {
    pub async fn start(isolated: &Isolated, folder: &Path, kubeconfig: &Path) -> Self {
        let bridge = Bridge::here(isolated, folder).await;
        bridge.hub.shell(&format!("ip route add local {} dev lo", services::RANGE)).await;
        let control_plane = ControlPlane::start(folder, kubeconfig).await;
        let (api, faults) = (Api(control_plane.server.endpoint.clone()), Arc::<Mutex<Faults>>::default());
        machines::register(&api).await;
        let kubelet = Kubelet::spawn(api, bridge, folder.into(), faults.clone());
        Self { faults, _kubelet: kubelet, control_plane, logs: folder.join("logs") }
    }

    pub fn server(&self) -> &ApiServer {
        &self.control_plane.server
    }

    /// Each has the logs of one pod, and is named `NAMESPACE_POD_`.
    pub fn log_folders(&self) -> Vec<PathBuf> {
        super::entries(&self.logs)
    }

    pub async fn kill_container(&self, uid: String, container: &str) {
        let key = (uid, container.to_owned());
        self.faults.lock().to_kill.insert(key.clone());
        self.wait_until("the container to be killed", |faults| !faults.to_kill.contains(&key)).await;
    }

    pub async fn kill_node(&self, api: &Api, node: &str) {
        self.faults.lock().dead_nodes.insert(node.into());
        machines::set_reachable(api, node, false).await;
        self.wait_until("the node's pods to die", |faults| faults.plugged.iter().all(|it| it.0 != node))
            .await;
    }

    pub async fn revive_node(&self, api: &Api, node: &str) {
        self.faults.lock().dead_nodes.remove(node);
        machines::set_reachable(api, node, true).await;
    }

    async fn wait_until(&self, what: &str, holds: impl Fn(&Faults) -> bool) {
        eventually(what, async || holds(&self.faults.lock()).then_some(()).ok_or("no change")).await;
    }
}
