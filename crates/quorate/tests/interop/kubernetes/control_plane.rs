//! Two kube-apiservers, kube-controller-manager and kube-scheduler, on loopback.

use std::{path::Path, process::Command};

use quorate_harness::{ApiServer, Credentials, Process};

use super::{api::Api, kubeconfig};
use crate::programs;

pub struct ControlPlane {
    /// As kubeadm runs it: watches and lists come from its cache, which follows the store.
    pub cached: Api,
    /// Without that cache, so that each watch and each page is the store's own work. A cache also forgets its
    /// history when the store loses its leader, which would excuse a missed event.
    pub direct: Api,
    servers: [ApiServer; 2],
    processes: Vec<Process>,
}

impl ControlPlane {
    pub async fn start(folder: &Path, store_urls: &[String], store_credentials: &Credentials) -> Self {
        let start = async |watch_cache: bool| {
            let mut command = Command::new(programs::kubernetes("kube-apiserver"));
            command.arg(format!("--watch-cache={watch_cache}"));
            let logs =
                folder.join(format!("kube-apiserver-{}", if watch_cache { "cached" } else { "direct" }));
            ApiServer::start(&mut command, &logs, store_urls, store_credentials).await
        };
        let (servers, mut processes) = ([start(true).await, start(false).await], Vec::new());
        let [cached, direct] = servers.each_ref().map(|server| Api(server.endpoint.clone()));

        let kubeconfig = folder.join("kubeconfig");
        kubeconfig::write_for_admin(&kubeconfig, &servers[0].endpoint, &servers[0].admin);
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
        Self { cached, direct, servers, processes }
    }

    pub fn assert_running(&mut self) {
        let mut parts = self.servers.iter_mut().map(|server| &mut server.process).chain(&mut self.processes);
        assert!(parts.all(Process::is_running), "a part of the control plane has exited");
    }
}

pub fn file_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
