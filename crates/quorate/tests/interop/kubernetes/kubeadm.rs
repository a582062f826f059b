//! Certificates and flags from real kubeadm.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use quorate_harness::{Cluster, Credentials, Member, Plan, Process};
use serde_json::json;

use crate::programs;

/// kubeadm refuses a loopback address. This one, reserved for documentation, is only ever written to files:
/// the flags that hold it are replaced, and the certificates name 127.0.0.1 as well.
const PLACEHOLDER_ADDRESS: &str = "203.0.113.1";

/// The only flags that are not left as kubeadm wrote them.
const ADDRESS_FLAGS: [&str; 6] = [
    "advertise-client-urls",
    "initial-advertise-peer-urls",
    "initial-cluster",
    "listen-client-urls",
    "listen-metrics-urls",
    "listen-peer-urls",
];

/// Three members that are not yet started, and kube-apiserver's credentials for them.
pub async fn lay_out_store(folder: &Path) -> (Cluster, Credentials) {
    let shared = folder.join("shared");
    let config = Config::write(&shared, "shared", &shared.join("data")).await;
    config.run(&["certs", "etcd-ca"]).await;
    config.run(&["certs", "apiserver-etcd-client"]).await;
    let credentials = Credentials {
        authority: shared.join("pki/etcd/ca.crt"),
        certificate: shared.join("pki/apiserver-etcd-client.crt"),
        key: shared.join("pki/apiserver-etcd-client.key"),
    };

    (lay_out(folder, Plan::new(programs::quorate(), 3).https(&credentials)).await, credentials)
}

/// Three more members, with certificates from the CA that [`lay_out_store`] has made in `folder`.
pub async fn lay_out_standby(folder: &Path, source: &Cluster, credentials: &Credentials) -> Cluster {
    let mut standby =
        lay_out(folder, Plan::new(programs::quorate(), 3).token("standby").https(credentials)).await;
    for member in &mut standby.members {
        member.set_flag("standby-of", source.urls().join(","));
        member.set_flag("standby-trusted-ca-file", credentials.authority.display());
        member.set_flag("standby-cert-file", credentials.certificate.display());
        member.set_flag("standby-key-file", credentials.key.display());
    }
    standby
}

pub fn run_on_etcd(store: &mut Cluster) {
    for member in &mut store.members {
        member.server = programs::etcd();
        // This kubeadm writes flags for etcd 3.6.
        member
            .flags
            .retain(|flag, _| !["feature-gates", "watch-progress-notify-interval"].contains(&&flag[..]));
    }
}

async fn lay_out(folder: &Path, plan: Plan) -> Cluster {
    let (shared, mut cluster) = (folder.join("shared"), plan.lay_out());
    for member in &mut cluster.members {
        let node = folder.join(&member.name);
        fs::create_dir_all(node.join("pki/etcd")).unwrap();
        for file in ["pki/etcd/ca.crt", "pki/etcd/ca.key"] {
            fs::copy(shared.join(file), node.join(file)).unwrap();
        }
        member.flags = flags(member, &node).await;
    }
    cluster
}

async fn flags(member: &Member, node: &Path) -> BTreeMap<String, String> {
    let config = Config::write(node, &member.name, &member.data_dir).await;
    config.run(&["certs", "etcd-server"]).await;
    config.run(&["certs", "etcd-peer"]).await;
    // A dry run prints the manifest instead of writing under /etc.
    let manifest = config.run(&["etcd", "local", "--dry-run"]).await;

    let arguments = manifest.lines().filter_map(|line| line.trim().strip_prefix("- --"));
    let mut flags: BTreeMap<String, String> = arguments
        .map(|argument| argument.split_once('=').expect("a flag with a value"))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    for name in ADDRESS_FLAGS {
        flags.get_mut(name).expect(name).clone_from(&member.flags[name]);
    }
    assert!(flags.values().all(|value| !value.contains(PLACEHOLDER_ADDRESS)), "{flags:?}");
    assert!(flags["client-cert-auth"] == "true" && flags["peer-client-cert-auth"] == "true", "{flags:?}");
    flags
}

/// The folder that stands for one node, holding kubeadm.yaml.
struct Config<'a>(&'a Path);

impl<'a> Config<'a> {
    async fn write(node: &'a Path, name: &str, data_dir: &Path) -> Self {
        let version =
            Process::output(Command::new(programs::kubernetes("kubeadm")).args(["version", "-o", "short"]))
                .await;
        let init = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": PLACEHOLDER_ADDRESS},
            // Without a socket named, kubeadm would look for a container runtime.
            "nodeRegistration": {"name": name, "criSocket": format!("unix://{}/none.sock", node.display())},
        });
        let cluster = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            // Without a version, it would ask the internet for one.
            "kubernetesVersion": version.trim(),
            "certificatesDir": node.join("pki"),
            "etcd": {"local": {"dataDir": data_dir}},
        });
        fs::create_dir_all(node.join("dry-run")).unwrap();
        fs::write(node.join("kubeadm.yaml"), format!("{init}\n---\n{cluster}\n")).unwrap();
        Self(node)
    }

    async fn run(&self, phase: &[&str]) -> String {
        let mut command = Command::new(programs::kubernetes("kubeadm"));
        command.args(["init", "phase"]).args(phase).arg("--config").arg(self.0.join("kubeadm.yaml"));
        Process::output(command.env("KUBEADM_INIT_DRYRUN_DIR", self.0.join("dry-run"))).await
    }
}
