use std::{fs, os::unix::net::UnixListener, path::Path};

use serde_json::{Value, json};

use super::{
    checks,
    control_plane::{ControlPlane, Machine, flag},
    courier::Party,
    install,
    kit::{Kit, SHARED_KEYS, endpoint_url},
    record::Record,
};
use crate::{
    error::Error,
    plan::{Image, yaml},
};

fn image() -> Image {
    "example.com/quorate/etcd:3.7.0-9.9.9".parse().unwrap()
}

fn machine(node: &str, address: &str) -> Machine {
    Machine { node: node.into(), address: address.parse().unwrap() }
}

/// Its pods have `root` as their `/etc`.
fn master(root: &Path, more_flags: &[&str]) -> ControlPlane {
    let api_server = [
        "--advertise-address=10.0.0.1",
        "--etcd-servers=https://127.0.0.1:2379",
        "--service-account-issuer=https://10.0.0.1:6443",
        "--kubelet-client-certificate=/etc/pki/apiserver-kubelet-client.crt",
    ];
    let etcd = [
        "--name=old",
        "--advertise-client-urls=https://10.0.0.1:2379",
        "--listen-client-urls=https://127.0.0.1:2379,https://10.0.0.1:2379,https://10.0.0.11:2379",
        "--initial-advertise-peer-urls",
        "https://10.0.0.1:2380",
        "--initial-cluster=old=https://10.0.0.1:2380,gone=https://10.0.0.9:2380",
        "--initial-cluster-state=existing",
        "--standby-of=https://10.0.0.9:2379",
        "--trusted-ca-file=/etc/pki/etcd/ca.crt",
    ];
    let pod = |name: &str| {
        let flags = match name {
            "kube-apiserver" => [&api_server, more_flags].concat(),
            "etcd" => etcd.to_vec(),
            _ => Vec::new(),
        };
        Ok(json!({"kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": {
            "containers": [{
                "image": format!("example.com:5000/{name}:v1.34.1"), "command": ([&[name], &flags[..]].concat()),
                "livenessProbe": {"httpGet": {"host": "10.0.0.1"}}, "volumeMounts": [{"name": "all", "mountPath": "/etc"}],
            }],
            "volumes": [{"name": "all", "hostPath": {"path": root}}],
        }}))
    };
    ControlPlane::new("old", pod).unwrap()
}

fn lay_out(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let names = ["old", "10.0.0.1", "by-hand.example.com"].map(String::from);
    let certificate = rcgen::generate_simple_self_signed(names).unwrap().cert.pem();
    let pki = SHARED_KEYS
        .iter()
        .chain(&["apiserver.crt", "apiserver-kubelet-client.crt"])
        .map(|it| format!("pki/{it}"));
    for (path, text) in
        pki.map(|it| (it, &certificate[..])).chain(files.iter().map(|(path, text)| (path.to_string(), *text)))
    {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

#[test]
fn on_another_machine_only_what_names_the_machine_changes() {
    let old = master("/".as_ref(), &[]);
    let new = old.on(&machine("new", "fd00::2"), &image(), Some(&old.store_url()));
    let [of_api, of_store] =
        [new.api_server(), &new.etcd].map(|pod| move |name| flag(pod, name).unwrap_or_default());
    assert_eq!(
        (of_api("advertise-address"), new.api_url()),
        ("fd00::2".into(), "https://[fd00::2]:6443".into())
    );
    assert_eq!(of_api("service-account-issuer"), "https://10.0.0.1:6443", "pods' tokens name it");
    assert_eq!(new.api_server()["spec"]["containers"][0]["livenessProbe"]["httpGet"]["host"], "fd00::2");
    assert_eq!(
        of_store("listen-client-urls"),
        "https://127.0.0.1:2379,https://[fd00::2]:2379,https://10.0.0.11:2379"
    );
    assert_eq!(
        [of_store("initial-cluster"), of_store("initial-cluster-state")],
        ["new=https://[fd00::2]:2380", ""]
    );
    assert_eq!(
        [of_store("standby-of"), of_store("standby-trusted-ca-file")],
        ["https://10.0.0.1:2379", "/etc/pki/etcd/ca.crt"]
    );
    assert_eq!(flag(&new.on(&new.machine, &image(), None).etcd, "standby-of"), None);
}

#[test]
fn a_kit_has_what_the_flags_lead_to_and_nothing_else() {
    let root = lay_out(&[
        ("admission/all.yaml", "plugins:\n- {name: Webhook, path: \"hooks/../hook.yaml\"}\n"),
        ("admission/hook.yaml", "\u{feff}kubeConfigFile: /etc/hook.conf\r\nsee: all.yaml\r\n"),
        ("hook.conf", "client-key: hook.key"),
        ("hook.key", "secret"),
        ("encryption.json", r#"{"endpoint":"unix:///etc/kms.sock"}"#),
        ("audit.log", "written, not read"),
        ("unrelated", ""),
    ]);
    let _plugin = UnixListener::bind(root.path().join("kms.sock")).unwrap();
    let flags = [
        "--admission-control-config-file=/etc/admission/all.yaml",
        "--encryption-provider-config",
        "/etc/encryption.json",
        "--audit-log-path=/etc/audit.log",
    ];
    let kit = Kit::of(master(root.path(), &flags)).unwrap();
    let paths = kit.files.keys().map(|path| path.strip_prefix(root.path()).unwrap().to_str().unwrap());
    let (keys, others): (Vec<_>, Vec<_>) = paths.partition(|it| it.starts_with("pki/"));
    assert_eq!(
        others,
        ["admission/all.yaml", "admission/hook.yaml", "encryption.json", "hook.conf", "hook.key"]
    );
    assert_eq!(keys.len(), SHARED_KEYS.len(), "no machine's own certificate");
    assert_eq!(Vec::from_iter(&kit.sockets), [&root.path().join("kms.sock")]);
    assert!(Kit::decode(&kit.encode().unwrap()).unwrap() == kit);

    fs::remove_file(root.path().join("pki/ca.key")).unwrap();
    assert!(Kit::of(kit.control_plane).err().unwrap().0.contains("ca.key"));
}

#[test]
fn the_new_certificate_keeps_every_name_but_the_old_machines() {
    let root = lay_out(&[]);
    let mut kit = Kit::of(master(root.path(), &[])).unwrap();
    kit.cluster = json!({"apiServer": {"certSANs": ["configured"]}});
    let record =
        Record { is_standby: true, machine: machine("new", "10.0.0.2"), cri_socket: None, image: image() };
    let file = install::configuration(&kit, &record, "/draft".as_ref()).unwrap();
    let cluster = yaml::parse(file.split("\n---\n").nth(1).unwrap()).unwrap();
    assert_eq!(cluster["apiServer"]["certSANs"], json!(["configured", "by-hand.example.com"]));
}

#[test]
fn only_its_reader_can_open_a_couriers_line() {
    let (reader, other) = (Party::new().unwrap(), Party::new().unwrap());
    let line = Party::new().unwrap().seal(&reader.public, b"the keys".into()).unwrap();
    assert_eq!(other.open(&line), None);
    assert_eq!(reader.open(&line).unwrap(), b"the keys");
}

#[track_caller]
fn assert_names(obstacles: Vec<checks::Obstacle>, causes: &[&str]) {
    assert_eq!(obstacles.len(), causes.len(), "{obstacles:?}");
    assert!(obstacles.iter().zip(causes).all(|(it, cause)| it.cause.contains(cause)), "{obstacles:?}");
}

#[test]
fn an_address_that_cannot_move_is_named() {
    let master = master("/".as_ref(), &[]);
    let check = |endpoint: Value, server: &str| {
        checks::of_endpoint(
            &json!({"controlPlaneEndpoint": endpoint}),
            &master,
            &[("kube-proxy", format!("server: {server}"))],
        )
    };
    assert_names(check(Value::Null, ""), &["no controlPlaneEndpoint"]);
    for own in ["10.0.0.1", "10.0.0.1:6443", "old"] {
        assert_names(check(own.into(), "https://10.0.0.1:6443"), &["cannot move"]);
    }
    assert_names(check("api".into(), "https://10.0.0.1:6443"), &["ConfigMap kube-proxy"]);
    assert_names(check("10.0.0.11:443".into(), "https://10.0.0.11:443"), &[]);
    assert_eq!(endpoint_url(&json!({"controlPlaneEndpoint": "fd00::9"}), &master), "https://[fd00::9]:6443");
}

#[test]
fn settings_that_a_move_or_an_upgrade_would_lose_are_named() {
    let flags = ["--audit-policy-file=/in/the/image", "--encryption-provider-config=/etc/encryption.yaml"];
    let master = master("/".as_ref(), &flags);
    let cluster = json!({
        "apiServer": {"extraArgs": [{"name": "audit-policy-file", "value": "/in/the/image"}]},
        "scheduler": {"extraArgs": {"bind-address": "10.0.0.11"}},
        "etcd": {"local": {"extraArgs": {"listen-metrics-urls": "http://127.0.0.1:2381,http://10.0.0.1:2381"}}},
    });
    assert_names(
        checks::of_pods(&cluster, &master),
        &["--audit-policy-file is on no hostPath", "listen-metrics-urls"],
    );
    assert_names(checks::advice(&cluster, &master), &["--encryption-provider-config"]);
}

#[test]
fn this_machines_programs_must_be_within_the_skew() {
    let master = master("/".as_ref(), &[]);
    let check = |kubeadm: &str, kubelet: &str| {
        checks::of_versions(&master, Ok(kubeadm.into()), Ok(format!("Kubernetes {kubelet}\n")))
    };
    assert_names(check("v1.35.0\n", "v1.31.9"), &[]);
    assert_names(check("v1.33.4\n", "v1.35.0"), &["kubeadm v1.33.4", "kubelet v1.35.0"]);
    assert_names(
        checks::of_versions(&master, Ok("v1.34.0".into()), Err(Error("no kubelet".into()))),
        &["no kubelet"],
    );
}
