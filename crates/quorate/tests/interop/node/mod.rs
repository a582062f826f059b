//! A Kubernetes cluster for tests that need pods. Its control plane and DNS server are real. Its nodes are `real` too if
//! `scripts/kubeadm-scenarios` runs the test, and otherwise a `stand_in` that is quick enough for CI.

mod background;
mod isolation;
mod objects;
mod provisioner;
mod real;
mod relay;
mod stand_in;

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use quorate_harness::{Endpoint, Finished, PATIENCE, Process, eventually, eventually_within};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, lookup_host};

use self::{background::Background, real::Real, relay::relay, stand_in::StandIn};
pub use self::{
    isolation::{Isolated, isolate},
    objects::{list, text},
};
use crate::{
    bridge::GATEWAY,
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
    authority: PathBuf,
    volumes: PathBuf,
    _provisioner: Background,
    nodes: Nodes,
    folder: TempDir,
}

enum Nodes {
    StandIn(Box<StandIn>),
    Real(Real),
}

impl Kube {
    /// Must come first in a test, which it may run again inside namespaces. Outside it gives `None`, once that
    /// run has passed.
    pub async fn start() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("kubeconfig");
        let (endpoint, authority, [volumes, on_nodes], nodes) = match Real::given() {
            Some(real) => {
                let admin = real.admin();
                let endpoint = Endpoint::mutual_tls(real::API_PORT, &admin);
                kubeconfig::write_for_admin(&config, &endpoint, &admin);
                (endpoint, admin.authority, [real.shared(), real::SHARED.into()], Nodes::Real(real))
            }
            None => {
                let nodes = Box::new(StandIn::start(&isolate()?, folder.path(), &config).await);
                let (server, root) = (nodes.server(), folder.path().to_owned());
                (
                    server.endpoint.clone(),
                    server.admin.authority.clone(),
                    [root.clone(), root],
                    Nodes::StandIn(nodes),
                )
            }
        };
        let api = Api(endpoint);
        let provisioner = provisioner::start(api.clone(), volumes.clone(), on_nodes).await;
        let kube = Self { api, authority, volumes, _provisioner: provisioner, nodes, folder };
        kube.api.wait_for("/api/v1/namespaces/default/serviceaccounts/default").await;
        eventually("the DNS", async || {
            lookup_host("kubernetes.default.svc.cluster.local:443").await.map(drop)
        })
        .await;
        Some(kube)
    }

    /// The test's own address, as pods see it.
    pub fn own_address(&self) -> String {
        match self.nodes {
            Nodes::StandIn(_) => GATEWAY.to_string(),
            Nodes::Real(_) => real::MASTER.into(),
        }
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
        kubeconfig::write(&path, &self.api.0, &self.authority, user, namespace);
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
        tokio::spawn(relay(listener, move || target));
        port
    }

    /// The `HOST:PORT` at which pods reach a port on loopback.
    pub async fn expose(&self, port: u16) -> String {
        let listener = TcpListener::bind((self.own_address(), 0)).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(relay(listener, move || Some((Ipv4Addr::LOCALHOST, port).into())));
        address
    }

    /// Of all its containers and all their runs.
    pub fn logs(&self, namespace: &str, pod: &str) -> String {
        let is_its = |file: &&PathBuf| file.to_string_lossy().contains(&format!("/{namespace}_{pod}_"));
        self.log_files().iter().filter(is_its).map(|file| read(file)).collect()
    }

    pub async fn claim_folder(&self, namespace: &str, claim: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}");
        provisioner::folder_of(&self.volumes, &self.api.get(&path).await)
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
        let pod = self.pod(namespace, pod).await;
        match &self.nodes {
            Nodes::StandIn(nodes) => nodes.kill_container(metadata(&pod, "uid"), container).await,
            Nodes::Real(real) => {
                let status = list(&pod["status"]["containerStatuses"])
                    .iter()
                    .find(|it| it["name"] == container)
                    .unwrap();
                let id = text(&status["containerID"]).trim_start_matches("containerd://");
                let kill = ["ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", id];
                real.run("exec", text(&pod["spec"]["nodeName"]), &kill).await;
            }
        }
    }

    /// Its pods fall silent, and their deletions never complete. Returns once it gets no new ones.
    pub async fn kill_node(&self, node: &str) {
        match &self.nodes {
            Nodes::StandIn(nodes) => nodes.kill_node(&self.api, node).await,
            Nodes::Real(real) => real.run("kill", node, &[]).await,
        }
        eventually_within(3 * PATIENCE, "the node to be missed", async || {
            let taints = self.api.get(&format!("/api/v1/nodes/{node}")).await["spec"]["taints"].take();
            taints.is_array().then_some(()).ok_or("no taint")
        })
        .await;
    }

    /// As after a reboot: its pods start again at new addresses.
    pub async fn revive_node(&self, node: &str) {
        match &self.nodes {
            Nodes::StandIn(nodes) => nodes.revive_node(&self.api, node).await,
            Nodes::Real(real) => real.run("up", node, &[]).await,
        }
    }

    fn log_files(&self) -> Vec<PathBuf> {
        match &self.nodes {
            Nodes::StandIn(nodes) => within(nodes.log_folders()),
            Nodes::Real(real) => within(within(real.log_folders())),
        }
    }

    fn show_pods(&self) {
        for file in self.log_files() {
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
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

fn within(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    folders.iter().flat_map(|folder| entries(folder)).collect()
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
