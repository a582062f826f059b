//! A real kube-apiserver on loopback.

use std::{path::Path, process::Command, time::Duration};

use crate::{Authority, Credentials, Endpoint, Ports, Process, Reply, eventually_within};

pub struct ApiServer {
    /// With the credentials of `admin`.
    pub endpoint: Endpoint,
    pub admin: Credentials,
    pub process: Process,
    _authority: Authority,
    _ports: Ports,
}

impl ApiServer {
    /// A control plane starts slowly on a small machine, and backs off after an outage.
    pub const PATIENCE: Duration = Duration::from_secs(180);

    /// Adds to `command` all that it needs to run on that store, and returns once it is ready.
    pub async fn start(
        command: &mut Command,
        logs: &Path,
        store_urls: &[String],
        store_credentials: &Credentials,
    ) -> Self {
        let (authority, ports) = (Authority::new("kubernetes"), Ports::reserve(1));
        // Pods know it by the last two.
        let names = ["localhost", "127.0.0.1", "10.96.0.1", "kubernetes.default.svc"].map(String::from);
        let serving = authority.issue_for("kube-apiserver", "tests", &names);
        let admin = authority.issue_in_group("admin", "system:masters");
        for (flag, file) in [
            ("etcd-cafile", &store_credentials.authority),
            ("etcd-certfile", &store_credentials.certificate),
            ("etcd-keyfile", &store_credentials.key),
            ("tls-cert-file", &serving.certificate),
            ("tls-private-key-file", &serving.key),
            ("client-ca-file", &serving.authority),
            ("service-account-key-file", &serving.certificate),
            ("service-account-signing-key-file", &serving.key),
        ] {
            command.arg(format!("--{flag}={}", file.display()));
        }
        command.args([
            &format!("--etcd-servers={}", store_urls.join(",")),
            &format!("--secure-port={}", ports.get(0)),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
        ]);
        let (endpoint, mut process) =
            (Endpoint::mutual_tls(ports.get(0), &admin), Process::spawn(command, logs));
        eventually_within(Self::PATIENCE, "kube-apiserver to be ready", async || {
            assert!(process.is_running(), "kube-apiserver has exited");
            match endpoint.request("GET", "/readyz", "").await {
                Ok(Reply { status: 200, .. }) => Ok(()),
                other => Err(other),
            }
        })
        .await;
        Self { endpoint, admin, process, _authority: authority, _ports: ports }
    }
}
