//! The layouts under Kubernetes: three machines start from each one's file, and are called as kubeadm's file says.

use std::{fs, path::Path};

use quorate_harness::{Authority, Process, READY_LINE};

use super::path;
use crate::{
    bridge::{Bridge, Sandbox},
    programs,
};

/// Moves a file's addresses to the bridge, and its paths into a machine's folder.
fn localise(text: &str, machines: &[Sandbox], root: &Path) -> String {
    let text = machines.iter().zip(1..).fold(text.to_owned(), |text, (machine, number)| {
        text.replace(&format!("10.0.0.{number}"), &machine.address.to_string())
    });
    text.replace(": /", &format!(": {}/", root.display()))
}

fn config_of(layout: &str, number: usize) -> String {
    let first = fs::read_to_string(path(&format!("examples/layouts/{layout}/quorate.yaml"))).unwrap();
    let lines = first.lines().map(|line| match line.starts_with("initial-cluster:") {
        true => line.to_owned(),
        false => line.replace("m1", &format!("m{number}")).replace("10.0.0.1", &format!("10.0.0.{number}")),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// With the names that kubeadm gives them.
fn install_certificates(authority: &Authority, machine: &Sandbox, root: &Path) {
    let pki = root.join("etc/kubernetes/pki");
    fs::create_dir_all(pki.join("etcd")).unwrap();
    fs::copy(authority.certificate(), pki.join("etcd/ca.crt")).unwrap();
    let hosts = [machine.address.to_string(), "127.0.0.1".into()];
    for name in ["etcd/server", "etcd/peer", "apiserver-etcd-client"] {
        let issued = authority.issue_for(&name.replace('/', "-"), "tests", &hosts);
        fs::copy(issued.certificate, pki.join(format!("{name}.crt"))).unwrap();
        fs::copy(issued.key, pki.join(format!("{name}.key"))).unwrap();
    }
}

/// `api_servers` are those of four machines that call. The first three have the members.
async fn check(layout: &str, api_servers: &[usize]) {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new("etcd-ca"));
    let (bridge, mut machines) = (Bridge::in_new_namespaces(folder.path()).await, Vec::new());
    let root = |index: usize| folder.path().join(format!("machine-{index}"));
    for index in 0..4 {
        machines.push(bridge.add_sandbox("machine").await);
        install_certificates(&authority, &machines[index], &root(index));
    }
    let mut members = [0, 1, 2].map(|index| {
        let (file, mut command) = (root(index).join("quorate.yaml"), machines[index].namespaces.enter());
        fs::write(&file, localise(&config_of(layout, index + 1), &machines, &root(index))).unwrap();
        Process::spawn(command.arg(programs::quorate()).arg("--config-file").arg(file), &root(index))
    });
    for member in &mut members {
        member.wait_for(READY_LINE).await;
    }

    let (kubeadm, mut revision) = (path(&format!("examples/layouts/{layout}/kubeadm.yaml")), 1);
    // It looks for an address and a container runtime of the machine that it runs on.
    let mut validate = machines[0].namespaces.enter();
    validate.arg(programs::kubernetes("kubeadm")).args(["config", "validate", "--config", &kubeadm]);
    Process::output(&mut validate).await;
    for &index in api_servers {
        let config = localise(&fs::read_to_string(&kubeadm).unwrap(), &machines, &root(index));
        let after = |prefix| config.lines().filter_map(move |line| line.trim().strip_prefix(prefix));
        for endpoint in after("- ") {
            let mut etcdctl = machines[index].namespaces.enter();
            etcdctl.arg(programs::etcdctl()).args(["--endpoints", endpoint]);
            etcdctl.args(["put", "key", "value", "-w=json"]);
            for (flag, field) in [("--cacert", "caFile: "), ("--cert", "certFile: "), ("--key", "keyFile: ")]
            {
                etcdctl.arg(flag).args(after(field));
            }
            revision += 1;
            let answer = Process::output(&mut etcdctl).await;
            assert!(answer.contains(&format!("\"revision\":{revision},")), "{answer}");
        }
    }
    assert!(revision > 3, "not every member was called");
}

#[tokio::test]
async fn localhost_only() {
    check("localhost", &[0, 1, 2]).await;
}

#[tokio::test]
async fn co_hosted() {
    check("co-hosted", &[0]).await;
}

#[tokio::test]
async fn separate_machines() {
    check("separate", &[3]).await;
}
