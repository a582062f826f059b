//! A bridge with no route to anywhere else, and network namespaces that are plugged into it.

use std::{
    cell::Cell,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::Process;

/// The bridge's own address, where everyone expects a DNS server.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

pub struct Bridge {
    pub hub: Namespaces,
    last_host: Cell<u8>,
    folder: PathBuf,
    _holder: Option<Process>,
}

/// A network and a hostname, which last as long as this does.
pub struct Sandbox {
    pub namespaces: Namespaces,
    pub address: Ipv4Addr,
    _holder: Process,
}

/// Those of one process.
#[derive(Clone, Copy)]
pub struct Namespaces {
    process: u32,
    /// The kernel lets nobody enter the user namespace that they are in.
    of_another_user: bool,
}

impl Namespaces {
    /// Takes a program and its arguments.
    pub fn enter(self) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.process.to_string(), "--net", "--mount", "--uts"]);
        command.args(self.of_another_user.then_some("--user")).arg("--preserve-credentials");
        command
    }

    pub async fn shell(self, script: &str) {
        Process::output(self.enter().args(["sh", "-ec", script])).await;
    }
}

async fn hold(unshare: &mut Command, logs: &Path) -> Process {
    let mut holder = Process::spawn(unshare.args(["sh", "-c", "echo holding && exec sleep infinity"]), logs);
    holder.wait_for("holding").await;
    holder
}

impl Bridge {
    pub async fn in_new_namespaces(folder: &Path) -> Self {
        let mut unshare = Command::new("unshare");
        let holder =
            hold(unshare.args(["--map-root-user", "--net", "--mount", "--uts"]), &folder.join("hub")).await;
        Self::build(Namespaces { process: holder.id(), of_another_user: true }, Some(holder), folder, "")
            .await
    }

    /// For a test that has namespaces to itself.
    pub async fn here(_: &crate::node::Isolated, folder: &Path) -> Self {
        let hub = Namespaces { process: std::process::id(), of_another_user: false };
        Self::build(hub, None, folder, "search svc.cluster.local cluster.local\n").await
    }

    async fn build(hub: Namespaces, holder: Option<Process>, folder: &Path, search: &str) -> Self {
        // Left alone, a bridge borrows the hardware address of a port, and changes it as pods come and go.
        hub.shell(&format!(
            "ip link set lo up; ip link add name pods address 02:00:00:00:00:01 type bridge
             ip address add {GATEWAY}/24 dev pods; ip link set pods up"
        ))
        .await;
        let resolver = folder.join("resolv.conf");
        fs::write(&resolver, format!("nameserver {GATEWAY}\n{search}")).unwrap();
        Process::output(hub.enter().args(["mount", "--bind"]).arg(resolver).arg("/etc/resolv.conf")).await;
        Self { hub, last_host: Cell::new(1), folder: folder.into(), _holder: holder }
    }

    /// With an address that none has had.
    pub async fn add_sandbox(&self, hostname: &str) -> Sandbox {
        let host = self.last_host.get() + 1;
        assert!(host < u8::MAX, "the bridge has run out of addresses");
        self.last_host.set(host);
        let address = Ipv4Addr::from_bits(GATEWAY.to_bits() - 1 + u32::from(host));
        let logs = self.folder.join(format!("sandbox-{host}"));
        let holder = hold(self.hub.enter().args(["unshare", "--net", "--uts"]), &logs).await;
        let namespaces = Namespaces { process: holder.id(), ..self.hub };
        let cable = format!("ip link add name veth{host} type veth peer name eth0 netns {}", holder.id());
        self.hub.shell(&format!("{cable}; ip link set veth{host} master pods up")).await;
        namespaces
            .shell(&format!(
                "hostname {hostname}; ip link set lo up; ip address add {address}/24 dev eth0
                 ip link set eth0 up; ip route add default via {GATEWAY}"
            ))
            .await;
        Sandbox { namespaces, address, _holder: holder }
    }

    /// Its address falls silent, and no connection is closed.
    pub async fn unplug(&self, sandbox: &Sandbox) {
        self.hub.shell(&format!("ip link delete veth{}", sandbox.address.octets()[3])).await;
    }
}
