//! A Kubernetes cluster without a container runtime: a real control plane and DNS server, and test nodes that
//! run its pods as processes in namespaces. Start at [`Kube`].

mod container;
mod control_plane;
mod image;
mod isolation;
mod kubelet;
mod machines;
mod objects;
mod pod;
mod probe;
mod provisioner;
mod services;
mod sources;
mod status;
mod tests;
mod volumes;

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use quorate_harness::{Finished, Process, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, lookup_host};

use self::{
    control_plane::ControlPlane,
    kubelet::{Faults, Kubelet, Running},
};
pub use self::{
    isolation::{Isolated, isolate},
    objects::{list, text},
};
use crate::{
    bridge::{Bridge, GATEWAY},
    kubernetes::{
        api::{Api, metadata},
        kubeconfig,
    },
    programs,
};

const LINES_SHOWN: usize = 40;

pub struct Kube {
    /// As the admin.
    pub api: Api,
    faults: Arc<Mutex<Faults>>,
    kubelet: Option<Running>,
    control_plane: ControlPlane,
    folder: TempDir,
}

impl Kube {
    /// Must come first in a test, which it runs again inside namespaces. Outside it gives `None`, once that
    /// run has passed.
    pub async fn start() -> Option<Self> {
        let isolated = isolation::isolate()?;
        let folder = tempfile::tempdir().unwrap();
        let bridge = Bridge::here(&isolated, folder.path()).await;
        bridge.hub.shell(&format!("ip route add local {} dev lo", services::RANGE)).await;
        let control_plane = ControlPlane::start(folder.path(), &folder.path().join("kubeconfig")).await;
        let (api, faults) = (Api(control_plane.server.endpoint.clone()), Arc::<Mutex<Faults>>::default());
        machines::register(&api).await;
        provisioner::create_class(&api).await;
        let kubelet = Kubelet::spawn(api.clone(), bridge, folder.path().into(), faults.clone());
        let kube = Self { api, faults, kubelet: Some(kubelet), control_plane, folder };
        kube.api.wait_for("/api/v1/namespaces/default/serviceaccounts/default").await;
        eventually("the DNS", async || {
            lookup_host("kubernetes.default.svc.cluster.local:443").await.map(drop)
        })
        .await;
        Some(kube)
    }

    /// For the test's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The admin's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("kubeconfig")
    }

    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let request = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.api.0.post(&request, json!({"spec": {}})).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        let path = self.folder().join(format!("kubeconfig-{namespace}-{account}"));
        let user = json!({"token": reply.json()["status"]["token"]});
        kubeconfig::write(&path, &self.control_plane.server, user, namespace);
        path
    }

    /// A client that acts as the admin, and keeps its caches out of the developer's home.
    pub fn client(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("KUBECONFIG", self.kubeconfig()).env("HOME", self.folder());
        command
    }

    /// Must succeed. Returns its output.
    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        Process::output(self.client(programs::kubectl()).args(arguments)).await
    }

    pub async fn try_kubectl(&self, arguments: &[&str]) -> Finished {
        let logs = self.folder().join(format!("kubectl-{}", fastrand::u64(..)));
        Process::spawn(self.client(programs::kubectl()).args(arguments), &logs).finish().await
    }

    /// Returns once they are gone. kubectl's own wait can take a new pod of the same name for the old, and never end.
    pub async fn delete_pods(&self, selection: &[&str]) {
        let list_uids = ["get", "pods", "-o=jsonpath={..metadata.uid}"];
        let doomed = self.kubectl(&[&list_uids, selection].concat()).await;
        assert!(!doomed.trim().is_empty(), "{selection:?} selects no pod");
        self.kubectl(&[&["delete", "pods", "--wait=false"], selection].concat()).await;
        eventually("the pods to go", async || {
            let present = self.kubectl(&[&list_uids[..], &["--all-namespaces"]].concat()).await;
            doomed.split_whitespace().find(|uid| present.contains(uid)).map_or(Ok(()), Err)
        })
        .await;
    }

    /// YAML or JSON.
    pub async fn apply(&self, manifest: impl ToString) {
        let path = self.folder().join(format!("manifest-{}", fastrand::u64(..)));
        fs::write(&path, manifest.to_string()).unwrap();
        self.kubectl(&["apply", "-f", path.to_str().unwrap()]).await;
    }

    pub async fn pod(&self, namespace: &str, name: &str) -> Value {
        self.api.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).await
    }

    /// A port on loopback, where the harness's clients can go, that leads to `HOST:PORT`. The name is looked up
    /// once.
    pub async fn forward(&self, target: &str) -> u16 {
        let target = eventually(target, async || lookup_host(target).await).await.next();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(services::relay(listener, move || target));
        port
    }

    /// The `HOST:PORT` at which pods reach a port on loopback.
    pub async fn expose(&self, port: u16) -> String {
        let listener = TcpListener::bind(format!("{GATEWAY}:0")).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(services::relay(listener, move || Some((Ipv4Addr::LOCALHOST, port).into())));
        address
    }

    /// Of all containers and all their runs, in all pods that have had this name.
    pub fn logs(&self, namespace: &str, pod: &str) -> String {
        entries(&pod::logs_of(self.folder(), namespace, pod)).iter().map(|file| read(file)).collect()
    }

    pub async fn claim_folder(&self, namespace: &str, claim: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}");
        provisioner::folder_of(self.folder(), &self.api.get(&path).await)
    }

    /// Even under a running pod.
    pub async fn wipe_claim(&self, namespace: &str, claim: &str) {
        let (folder, bin) =
            (self.claim_folder(namespace, claim).await, tempfile::tempdir_in(self.folder()).unwrap());
        // Moving takes effect at once, whatever is being written.
        for entry in entries(&folder) {
            fs::rename(&entry, bin.path().join(entry.file_name().unwrap())).unwrap();
        }
    }

    /// SIGKILL.
    pub async fn kill_container(&self, namespace: &str, pod: &str, container: &str) {
        let key = (metadata(&self.pod(namespace, pod).await, "uid"), container.to_owned());
        self.faults.lock().to_kill.insert(key.clone());
        self.wait_until("the container to be killed", |faults| !faults.to_kill.contains(&key)).await;
    }

    /// Its pods fall silent and are not ready, their deletions never complete, and it gets no new ones.
    pub async fn kill_node(&self, node: &str) {
        self.faults.lock().dead_nodes.insert(node.into());
        machines::set_reachable(&self.api, node, false).await;
        self.wait_until("the node's pods to die", |faults| faults.plugged.iter().all(|it| it.0 != node))
            .await;
    }

    /// As after a reboot: its pods start again at new addresses.
    pub async fn revive_node(&self, node: &str) {
        self.faults.lock().dead_nodes.remove(node);
        machines::set_reachable(&self.api, node, true).await;
    }

    async fn wait_until(&self, what: &str, holds: impl Fn(&Faults) -> bool) {
        eventually(what, async || holds(&self.faults.lock()).then_some(()).ok_or("no change")).await;
    }

    fn show_pods(&self) {
        for file in entries(&self.folder().join("logs")).iter().flat_map(|pod| entries(pod)) {
            let log = read(&file);
            let lines: Vec<_> = log.lines().collect();
            if !lines.is_empty() {
                let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
                eprintln!("---- {} ----\n{tail}", file.display());
            }
        }
        let mut kubectl = self.client(programs::kubectl());
        let _ = kubectl.args(["get", "pods,pvc,events", "-A", "--request-timeout=5s"]).status();
    }
}

impl Drop for Kube {
    fn drop(&mut self) {
        if thread::panicking() {
            self.show_pods();
        }
        let has_worked = self.kubelet.take().is_some_and(Running::stop);
        assert!(has_worked || thread::panicking(), "the test node has failed");
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
