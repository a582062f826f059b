//! The operator, with only the rights that its manifests give it, under a real control plane.

mod backups;
mod lifecycle;
mod older_kind;
mod resource;
mod writer;

use std::{cell::Cell, process::Command, time::Duration};

use quorate_harness::Process;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{node::Kube, programs};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/quorate-operator";
const CORE: &str = "/api/v1/namespaces/default";

/// Without its pods, the test runs the operator itself.
async fn install(kube: &Kube, with_pods: bool, options: &[&str]) {
    let manifests =
        Process::output(Command::new(programs::quorate()).args(["operator", "manifests"]).args(options))
            .await;
    let is_wanted = |document: &&str| with_pods || !document.contains("kind: Deployment");
    kube.apply(Vec::from_iter(manifests.split("---\n").filter(is_wanted)).join("---\n")).await;
    kube.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await;
}

/// Runs two operators from `KUBECONFIG` during `work`, and while `is_cruel` kills each as soon as it has taken a step.
async fn with_operators(kube: &Kube, is_cruel: &Cell<bool>, work: impl Future<Output = ()>) {
    install(kube, false, &[]).await;
    let kubeconfig = kube.kubeconfig_of("quorate-system", "quorate-operator").await;
    let supervise = async |name: &str| {
        loop {
            let mut command = kube.client(programs::quorate());
            command.env("KUBECONFIG", &kubeconfig).arg("operator");
            let mut process = Process::spawn(&mut command, &kube.folder().join(name));
            let steps = |process: &Process| process.stderr().matches(r#""reason":"#).count();
            let mut spared = 0;
            while process.is_running() && (!is_cruel.get() || steps(&process) == spared) {
                spared = if is_cruel.get() { spared } else { steps(&process) };
                sleep(Duration::from_millis(fastrand::u64(10..100))).await;
            }
            process.kill();
            // Only now, since on a busy machine a living operator would lose so short a lease.
            kube.api.patch(LEASE, json!({"spec": {"leaseDurationSeconds": 1}})).await;
        }
    };
    tokio::select! {
        () = work => {}
        _ = async { tokio::join!(supervise("operator-a"), supervise("operator-b")) } => {}
    }
}

async fn create_secret(kube: &Kube, name: &str, files: Value) {
    kube.api
        .create(&format!("{CORE}/secrets"), json!({"metadata": {"name": name}, "stringData": files}))
        .await;
}

fn small_claim() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}
