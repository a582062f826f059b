//! A pod network of the test's own: a namespace for each pod, a bridge, and CoreDNS with one headless Service.
//!
//! It is all inside a user namespace, so it needs no privileges, and it has no route to anywhere else.

use std::{collections::BTreeSet, fs, net::Ipv4Addr, path::PathBuf};

use quorate_harness::Process;
use tempfile::TempDir;

use crate::{
    bridge::{Bridge, GATEWAY, Namespaces, Sandbox},
    programs,
};

pub const SERVICE: &str = "store.test";

pub struct PodNetwork {
    _dns: Process,
    bridge: Bridge,
    listed: BTreeSet<Ipv4Addr>,
    pods_made: u8,
    folder: TempDir,
}

pub struct Pod {
    pub name: String,
    pub process: Option<Process>,
    /// Its working folder, and beside that its logs.
    pub folder: PathBuf,
    sandbox: Sandbox,
}

impl PodNetwork {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let corefile =
            format!(". {{\n bind {GATEWAY}\n hosts {} {{\n reload 100ms\n }}\n}}\n", path("hosts"));
        for (name, text) in [("hosts", ""), ("Corefile", &corefile)] {
            fs::write(path(name), text).unwrap();
        }
        let bridge = Bridge::in_new_namespaces(folder.path()).await;
        let dns = Process::spawn(
            bridge.hub.enter().arg(programs::coredns()).args(["-conf", &path("Corefile")]),
            &folder.path().join("dns"),
        );
        Self { _dns: dns, bridge, listed: BTreeSet::new(), pods_made: 0, folder }
    }

    /// With an address that no pod has had. Without a name it gets a new one, and so an empty folder.
    pub async fn add_pod(&mut self, name: Option<&str>) -> Pod {
        let pod = self.add_unlisted_pod(name).await;
        self.list(&pod);
        pod
    }

    pub async fn add_unlisted_pod(&mut self, name: Option<&str>) -> Pod {
        self.pods_made += 1;
        let name = name.map_or_else(|| format!("pod-{}", self.pods_made), str::to_owned);
        let sandbox = self.bridge.add_sandbox(&name).await;
        let folder = self.folder.path().join(&name);
        fs::create_dir_all(&folder).unwrap();
        Pod { name, process: None, folder, sandbox }
    }

    pub fn list(&mut self, pod: &Pod) {
        self.listed.insert(pod.sandbox.address);
        self.write_zone();
    }

    /// As when its machine dies: its address falls silent, and no connection is closed.
    pub async fn destroy(&mut self, mut pod: Pod) {
        self.bridge.unplug(&pod.sandbox).await;
        pod.process.take_if(|process| process.is_running()).iter_mut().for_each(Process::kill);
        self.listed.remove(&pod.sandbox.address);
        self.write_zone();
    }

    fn write_zone(&self) {
        let (next, path) = (self.folder.path().join("hosts.new"), self.folder.path().join("hosts"));
        fs::write(
            &next,
            self.listed.iter().map(|address| format!("{address} {SERVICE}\n")).collect::<String>(),
        )
        .unwrap();
        fs::rename(next, path).unwrap();
    }
}

impl Pod {
    pub fn run_quorate(&mut self, arguments: &[&str]) {
        let mut command = self.sandbox.namespaces.enter();
        command.arg(format!("--wd={}", self.folder.display())).arg(programs::quorate()).args(arguments);
        self.process = Some(Process::spawn(&mut command, &self.folder));
    }

    pub fn peer_url(&self) -> String {
        format!("http://{}:2380", self.sandbox.address)
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a pod that runs something")
    }

    /// A client beside the pod's own program, which outlives the pod and then fails.
    pub fn sidecar(&self) -> Sidecar {
        Sidecar { sandbox: self.sandbox.namespaces, logs: self.folder.with_file_name("clients") }
    }
}

#[derive(Clone)]
pub struct Sidecar {
    sandbox: Namespaces,
    logs: PathBuf,
}

impl Sidecar {
    pub async fn run(
        &self,
        program: impl AsRef<std::ffi::OsStr>,
        arguments: &[&str],
    ) -> Result<String, String> {
        let (mut command, logs) =
            (self.sandbox.enter(), self.logs.with_file_name(format!("client-{}", fastrand::u64(..))));
        let finished = Process::spawn(command.arg(program).args(arguments), &logs).finish().await;
        if finished.status.success() { Ok(finished.stdout) } else { Err(finished.stderr) }
    }

    pub async fn curl(&self, arguments: &[&str]) -> Result<serde_json::Value, String> {
        let body = self.run("curl", &[&["-sSf", "--max-time", "2"], arguments].concat()).await?;
        serde_json::from_str(&body).map_err(|error| format!("{error}: {body}"))
    }
}
