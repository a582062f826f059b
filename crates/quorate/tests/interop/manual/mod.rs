//! The commands of the how-to pages, as they are written there.

mod reader;

use std::fs;

use quorate_harness::{Authority, eventually};

use self::reader::Reader;

const FIRST_MACHINE: &str = "--listen-client-urls=http://10.0.0.1:2379 --advertise-client-urls=http://10.0.0.1:2379 \
                             --listen-peer-urls=http://10.0.0.1:2380 --initial-advertise-peer-urls=http://10.0.0.1:2380 \
                             --initial-cluster=default=http://10.0.0.1:2380";
const ON_FIRST: &str = "etcdctl --endpoints=10.0.0.1:2379";

async fn wait_for_output(reader: &mut Reader, command: &str, text: &str) {
    eventually(text, async || {
        Some(reader.run(&format!("{command} || true")).await).filter(|it| it.contains(text)).ok_or(())
    })
    .await;
}

#[tokio::test]
async fn coming_from_etcd_and_going_back() {
    let mut reader = Reader::open("from-etcd.md");
    let etcd = |folder: &str| format!("etcd --data-dir=/var/lib/{folder} {FIRST_MACHINE}");
    reader.run("export ETCDCTL_ENDPOINTS=10.0.0.1:2379").await;
    reader.run(&etcd("etcd")).await;
    for key in ["on-etcd", "on-quorate"] {
        reader.run(&format!("etcdctl put {key} yes")).await;
        for line in reader.next_block() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["systemctl", "stop", "etcd", ..] => reader.stop_oldest_server().await,
                ["systemctl", "start", "etcd", ..] => drop(reader.run(&etcd("etcd")).await),
                _ => drop(reader.run(&line).await),
            }
        }
    }
    assert!(reader.run("command etcd --version").await.contains("quorate"));
    fs::remove_file(reader.path("bin/etcd")).unwrap();
    reader.run(&etcd("etcd-back")).await;
    assert_eq!(reader.run("etcdctl get --prefix on- --print-value-only").await, "yes\nyes\n");
    reader.finish();
}

#[tokio::test]
async fn backup_and_restore() {
    let mut reader = Reader::open("backup.md");
    reader.follow_block().await;
    reader.run(&format!("{ON_FIRST} put key saved")).await;
    wait_for_output(&mut reader, "quorate status --endpoints=10.0.0.1:2379", "copied to revision 2").await;
    let printed = reader.follow_block().await;
    assert!(printed.contains("to 2, from") && printed.contains("Every object is sound"), "{printed}");
    reader.stop_oldest_server().await;
    reader.follow_block().await;
    assert_eq!(reader.run(&format!("{ON_FIRST} get key")).await, "key\nsaved\n");
    assert!(reader.follow_block().await.contains("Restored 1 keys"));
    reader.finish();
}

#[tokio::test]
async fn standby() {
    let mut reader = Reader::open("standby.md");
    reader.run(&format!("quorate --data-dir=/var/lib/quorate {FIRST_MACHINE}")).await;
    reader.run(&format!("{ON_FIRST} put key copied")).await;
    reader.follow_block().await;
    let printed = reader.follow_block().await;
    assert!(printed.contains("standby, epoch 0") && printed.contains("Promoted to epoch 1"), "{printed}");
    assert!(reader.follow_block().await.contains("already been promoted"));
    reader.run("etcdctl --endpoints=10.0.0.2:2379 put key back").await;
    reader.stop_oldest_server().await;
    reader.follow_block().await;
    wait_for_output(&mut reader, &format!("{ON_FIRST} get key"), "back").await;
    reader.finish();
}

#[tokio::test]
async fn moving_a_store() {
    let (mut reader, authority) = (Reader::open("moving-a-store.md"), Authority::new("etcd-ca"));
    let (pki, hosts) = (
        reader.path("etc/kubernetes/pki"),
        ["10.0.0.1", "10.0.0.2", "127.0.0.1"].map(|host| reader.localise(host)),
    );
    fs::copy(authority.certificate(), pki.join("etcd/ca.crt")).unwrap();
    for name in ["etcd/server", "etcd/peer", "apiserver-etcd-client"] {
        let issued = authority.issue_for(&name.replace('/', "-"), "tests", &hosts);
        fs::copy(issued.certificate, pki.join(format!("{name}.crt"))).unwrap();
        fs::copy(issued.key, pki.join(format!("{name}.key"))).unwrap();
    }
    let files = ["trusted-ca-file=ca.crt", "cert-file=server.crt", "key-file=server.key"];
    let files = files.map(|file| format!("--{}", file.replace('=', "=/etc/kubernetes/pki/etcd/"))).join(" ");
    let urls = FIRST_MACHINE.replace("client-urls=http", "client-urls=https");
    reader.run(&format!("etcd --data-dir=/var/lib/etcd --client-cert-auth {files} {urls}")).await;
    reader.follow_block().await;
    reader.follow_block().await;
    reader.follow_block().await;
    reader.stop_oldest_server().await;
    assert_eq!(reader.run("etcdctl --endpoints=https://10.0.0.2:2379 get moved").await, "moved\nyes\n");
    reader.finish();
}
