//! The machines of `scripts/kube-machines`, with real kubelets. `scripts/kubeadm-scenarios` founds their cluster, and runs
//! the test in the network of the master.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Credentials, Process};

pub const MASTER: &str = "10.0.0.1";
pub const API_PORT: u16 = 6443;
/// Where each machine sees [`Real::shared`].
pub const SHARED: &str = "/shared";

pub struct Real(PathBuf);

impl Real {
    pub fn given() -> Option<Self> {
        std::env::var_os("QUORATE_TEST_MACHINES").map(|folder| Self(folder.into()))
    }

    /// kubeadm gives the API server's own client certificate an admin's rights.
    pub fn admin(&self) -> Credentials {
        let file = |name| self.0.join("m1/root/etc/kubernetes/pki").join(name);
        let (certificate, key) = (file("apiserver-kubelet-client.crt"), file("apiserver-kubelet-client.key"));
        Credentials { authority: file("ca.crt"), certificate, key }
    }

    pub fn shared(&self) -> PathBuf {
        self.0.join("shared")
    }

    /// Each has the logs of one pod, and is named `NAMESPACE_POD_UID`.
    pub fn log_folders(&self) -> Vec<PathBuf> {
        super::entries(&self.0)
            .iter()
            .flat_map(|machine| super::entries(&machine.join("root/var/log/pods")))
            .collect()
    }

    /// A verb of the script.
    pub async fn run(&self, verb: &str, node: &str, arguments: &[&str]) {
        let mut script =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/kube-machines"));
        Process::output(script.arg(&self.0).args([verb, node.trim_start_matches('m')]).args(arguments)).await;
    }
}
