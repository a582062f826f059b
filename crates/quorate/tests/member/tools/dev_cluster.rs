//! `quorate dev`: a local cluster from one command.

use std::{net::TcpStream, process::Command};

use quorate_harness::{Client, Endpoint, Ports, Process};
use quorate_proto::etcdserverpb::MemberListRequest;

use crate::support::server;

#[tokio::test]
async fn it_prints_its_endpoints_and_stops_its_members_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let ports = Ports::reserve(6);
    let mut command = Command::new(server());
    command
        .args(["dev", "--size", "3", "--port", &ports.get(0).to_string(), "--data-dir"])
        .arg(folder.path().join("data"));
    let mut dev = Process::spawn_group(&mut command, &folder.path().join("dev"));

    let endpoints = [0, 2, 4].map(|index| Endpoint::plain(ports.get(index)));
    let line = format!("ETCDCTL_ENDPOINTS={}\n", endpoints.each_ref().map(Endpoint::url).join(","));
    dev.wait_for("ETCDCTL_ENDPOINTS=").await;
    let clients = endpoints.each_ref().map(Client::new);
    clients[0].put("key", "value").await;
    for client in &clients {
        assert_eq!(client.value("key").await.as_deref(), Some("value"));
    }
    let members = clients[0].call(MemberListRequest { linearizable: true }).await.members;
    let mut peer_urls: Vec<_> = members.into_iter().flat_map(|member| member.peer_ur_ls).collect();
    peer_urls.sort();
    assert_eq!(peer_urls, [1, 3, 5].map(|index| Endpoint::plain(ports.get(index)).url()));

    let finished = dev.terminate().await;
    assert!(finished.status.success() && finished.stdout.contains(&line), "{finished:?}");
    for port in (0..6).map(|index| ports.get(index)) {
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err(), "port {port} is still served");
    }
}
