//! A pod network of the test's own: a namespace for each pod, a bridge, and CoreDNS with one headless Service.
//!
//! It is all inside a user namespace, so it needs no privileges, and it has no route to anywhere else.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use quorate_harness::Process;
use tempfile::TempDir;

use crate::programs;

pub const SERVICE: &str = "store.test";
const HOLD: &str = "echo holding >&2 && exec sleep infinity";

pub struct PodNetwork {
    _dns: Process,
    hub: Process,
    listed: BTreeSet<u8>,
    pods_made: u8,
    folder: TempDir,
}

pub struct Pod {
    pub name: String,
    pub process: Option<Process>,
    /// Its working folder, and beside that its logs.
    pub folder: PathBuf,
    /// The last byte of its address.
    number: u8,
    sandbox: Process,
}

fn enter(holder: u32) -> Command {
    let mut command = Command::new("nsenter");
    command.args([
        "--target",
        &holder.to_string(),
        "--user",
        "--net",
        "--mount",
        "--uts",
        "--preserve-credentials",
    ]);
    command
}

async fn shell(holder: &Process, script: &str) {
    Process::output(enter(holder.id()).args(["sh", "-ec", script])).await;
}

impl PodNetwork {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let corefile =
            format!(". {{\n bind 10.77.0.1\n hosts {} {{\n reload 100ms\n }}\n}}\n", path("hosts"));
        for (name, text) in
            [("resolv.conf", "nameserver 10.77.0.1\n"), ("hosts", ""), ("Corefile", &corefile)]
        {
            fs::write(path(name), text).unwrap();
        }
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--net", "--mount", "--uts", "sh", "-c", HOLD]);
        let mut hub = Process::spawn(&mut unshare, &folder.path().join("hub"));
        hub.wait_for("holding").await;
        shell(
            &hub,
            "ip link add name pods type bridge; ip address add 10.77.0.1/24 dev pods; ip link set pods up",
        )
        .await;
        Process::output(enter(hub.id()).args(["mount", "--bind", &path("resolv.conf"), "/etc/resolv.conf"]))
            .await;
        let dns = Process::spawn(
            enter(hub.id()).arg(programs::coredns()).args(["-conf", &path("Corefile")]),
            &folder.path().join("dns"),
        );
        Self { _dns: dns, hub, listed: BTreeSet::new(), pods_made: 0, folder }
    }

    /// With an address that no pod has had. Without a name it gets a new one, and so an empty folder.
    pub async fn add_pod(&mut self, name: Option<&str>) -> Pod {
        self.pods_made += 1;
        let number = self.pods_made + 1;
        let name = name.map_or_else(|| format!("pod-{number}"), str::to_owned);
        let logs = self.folder.path().join(format!("sandbox-{number}"));
        let mut sandbox =
            Process::spawn(enter(self.hub.id()).args(["unshare", "--net", "--uts", "sh", "-c", HOLD]), &logs);
        sandbox.wait_for("holding").await;
        let cable = format!("ip link add name veth{number} type veth peer name eth0 netns {}", sandbox.id());
        shell(&self.hub, &format!("{cable}; ip link set veth{number} master pods up")).await;
        let addresses =
            format!("ip link set lo up; ip address add 10.77.0.{number}/24 dev eth0; ip link set eth0 up");
        shell(&sandbox, &format!("hostname {name}; {addresses}")).await;
        let folder = self.folder.path().join(&name);
        fs::create_dir_all(&folder).unwrap();
        self.listed.insert(number);
        self.write_zone();
        Pod { name, process: None, folder, number, sandbox }
    }

    /// As when its machine dies: its address falls silent, and no connection is closed.
    pub async fn destroy(&mut self, mut pod: Pod) {
        shell(&self.hub, &format!("ip link delete veth{}", pod.number)).await;
        pod.process.take_if(|process| process.is_running()).iter_mut().for_each(Process::kill);
        self.listed.remove(&pod.number);
        self.write_zone();
    }

    fn write_zone(&self) {
        let (next, path) = (self.folder.path().join("hosts.new"), self.folder.path().join("hosts"));
        fs::write(
            &next,
            self.listed.iter().map(|number| format!("10.77.0.{number} {SERVICE}\n")).collect::<String>(),
        )
        .unwrap();
        fs::rename(next, path).unwrap();
    }
}

impl Pod {
    pub fn run_quorate(&mut self, arguments: &[&str]) {
        let mut command = enter(self.sandbox.id());
        command.arg(format!("--wd={}", self.folder.display())).arg(programs::quorate()).args(arguments);
        self.process = Some(Process::spawn(&mut command, &self.folder));
    }

    pub fn peer_url(&self) -> String {
        format!("http://10.77.0.{}:2380", self.number)
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a pod that runs something")
    }

    /// A client beside the pod's own program, which outlives the pod and then fails.
    pub fn sidecar(&self) -> Sidecar {
        Sidecar { sandbox: self.sandbox.id(), logs: self.folder.with_file_name("clients") }
    }
}

#[derive(Clone)]
pub struct Sidecar {
    sandbox: u32,
    logs: PathBuf,
}

impl Sidecar {
    pub async fn run(
        &self,
        program: impl AsRef<std::ffi::OsStr>,
        arguments: &[&str],
    ) -> Result<String, String> {
        let (mut command, logs) =
            (enter(self.sandbox), self.logs.with_file_name(format!("client-{}", fastrand::u64(..))));
        let finished = Process::spawn(command.arg(program).args(arguments), &logs).finish().await;
        if finished.status.success() { Ok(finished.stdout) } else { Err(finished.stderr) }
    }

    pub async fn curl(&self, arguments: &[&str]) -> Result<serde_json::Value, String> {
        let body = self.run("curl", &[&["-sSf", "--max-time", "2"], arguments].concat()).await?;
        serde_json::from_str(&body).map_err(|error| format!("{error}: {body}"))
    }
}
