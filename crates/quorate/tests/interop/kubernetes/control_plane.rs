//! Two kube-apiservers, kube-controller-manager and kube-scheduler, on loopback.

use std::{fs, path::Path, process::Command};

use quorate_harness::{Authority, Cluster, Credentials, Endpoint, Ports, Process};
use serde_json::json;

use super::api::Api;
use crate::programs;

pub struct ControlPlane {
    /// As kubeadm runs it: watches and lists come from its cache, which follows the store.
    pub cached: Api,
    /// Without that cache, so that each watch and each page is the store's own work. A cache also forgets its
    /// history when the store loses its leader, which would excuse a missed event.
    pub direct: Api,
    processes: Vec<Process>,
    _authority: Authority,
    _ports: Ports,
}

impl ControlPlane {
    pub async fn start(folder: &Path, store: &Cluster, store_credentials: &Credentials) -> Self {
        let authority = Authority::new("kubernetes");
        let serving = authority.issue("kube-apiserver");
        let admin = authority.issue_in_group("admin", "system:masters");
        let ports = Ports::reserve(2);
        let [cached, direct] = [0, 1].map(|index| Api(Endpoint::mutual_tls(ports.get(index), &admin)));
        let store_urls: Vec<_> = store.members.iter().map(|member| member.endpoint.url()).collect();

        let mut processes = Vec::new();
        for (api, watch_cache) in [(&cached, true), (&direct, false)] {
            let mut command = Command::new(programs::kubernetes("kube-apiserver"));
            command.args([
                format!("--etcd-servers={}", store_urls.join(",")),
                file_flag("etcd-cafile", &store_credentials.authority),
                file_flag("etcd-certfile", &store_credentials.certificate),
                file_flag("etcd-keyfile", &store_credentials.key),
                format!("--watch-cache={watch_cache}"),
                format!("--secure-port={}", api.0.port),
                file_flag("tls-cert-file", &serving.certificate),
                file_flag("tls-private-key-file", &serving.key),
                file_flag("client-ca-file", &serving.authority),
                file_flag("service-account-key-file", &serving.certificate),
                file_flag("service-account-signing-key-file", &serving.key),
            ]);
            command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--service-account-issuer=https://kubernetes.default.svc",
            ]);
            processes.push(Process::spawn(
                &mut command,
                &folder.join(format!("kube-apiserver-{}", processes.len())),
            ));
            api.wait_until_ready(processes.last_mut().unwrap()).await;
        }

        let kubeconfig = folder.join("kubeconfig");
        write_kubeconfig(&kubeconfig, &cached, &admin);
        for (program, flags) in [
            (
                "kube-controller-manager",
                vec![file_flag("flex-volume-plugin-dir", &folder.join("volume-plugins"))],
            ),
            ("kube-scheduler", vec![]),
        ] {
            let mut command = Command::new(programs::kubernetes(program));
            // With leader election these two exit whenever the store is away for ten seconds.
            command
                .args(["--secure-port=0", "--leader-elect=false"])
                .arg(file_flag("kubeconfig", &kubeconfig));
            processes.push(Process::spawn(command.args(flags), &folder.join(program)));
        }
        Self { cached, direct, processes, _authority: authority, _ports: ports }
    }

    pub fn assert_running(&mut self) {
        assert!(self.processes.iter_mut().all(Process::is_running), "a part of the control plane has exited");
    }
}

fn file_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

fn write_kubeconfig(path: &Path, api: &Api, user: &Credentials) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": {"server": api.0.url(), "certificate-authority": user.authority}}],
        "users": [{"name": "admin", "user": {"client-certificate": user.certificate, "client-key": user.key}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        "current-context": "local",
    });
    fs::write(path, config.to_string()).unwrap();
}
