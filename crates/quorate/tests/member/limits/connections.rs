//! Connections, and the file descriptors that they leave to the member.

use futures_util::future::join_all;
use quorate_harness::{Client, Endpoint, request};
use quorate_proto::etcdserverpb::{DefragmentRequest, MemberListRequest};
use quorate_proto::health::HealthCheckRequest;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Capped, TOO_MANY, assert_too_many, wire::connect};
use crate::support::{MIB, noise, plan};

async fn connected(member: &Capped, count: usize) -> Vec<Client> {
    let clients: Vec<_> = (0..count).map(|_| member.client()).collect();
    join_all(clients.iter().map(|client| client.call(MemberListRequest::default()))).await;
    clients
}

#[tokio::test]
async fn one_too_many_is_told_so_and_may_still_probe() {
    let mut member = Capped::start(plan(1).flag("max-client-connections", 10)).await;
    let mut clients = connected(&member, 10).await;
    let surplus = member.client();
    assert_too_many(surplus.try_call(request::get("key")).await);
    let reply = member.endpoint.post("/v3/kv/range", json!({"key": "a2V5"})).await;
    assert_eq!((reply.status, &reply.json()["message"]), (429, &json!(TOO_MANY)));
    assert_eq!(member.endpoint.get("/readyz").await.status, 200);
    member.client().call(HealthCheckRequest::default()).await;
    member.cluster[0].process().wait_for("--max-client-connections").await;

    clients.pop();
    member.use_becomes("connections", |used| used == 9).await;
    // It was sent away, so it comes back on a new connection.
    surplus.put("key", "value").await;
}

#[tokio::test]
async fn a_flood_leaves_files_to_the_log_the_store_and_peers() {
    let cluster = plan(3).flag("client-timeout", "10m").lay_out();
    let mut member = Capped::start_laid_out(cluster, &["--nofile=320"]).await;
    // All descriptors but the member's reserve, and those for probes and refusals.
    let clients = connected(&member, 64).await;
    assert_too_many(member.client().try_call(request::get("key")).await);
    let (mut silent, peer_port) = (Vec::new(), peer_port(&member));
    for _ in 0..200 {
        silent.extend([
            connect(&member.endpoint).await,
            connect(&member.probes).await,
            connect(&peer_port).await,
        ]);
    }

    // Its only majority is now with a peer that it has to connect to again.
    member.cluster[1].kill();
    member.cluster[2].kill();
    member.cluster[1].start().await;
    // Rewriting the store makes new segments and a checkpoint.
    clients[0].put("key", noise(0, MIB)).await;
    let revision = clients[0].put("key", "small").await;
    clients[0].call(request::compact(revision)).await;
    clients[0].call(DefragmentRequest {}).await;
    for endpoint in [&member.probes, &member.endpoint] {
        assert_eq!(endpoint.get("/livez").await.status, 200);
    }
    assert_too_many(member.client().try_call(request::get("key")).await);
    let log = member.cluster[0].process().stderr();
    assert!(!log.contains("open files (os error") && !log.contains("cannot accept"), "{log}");
}

fn peer_port(member: &Capped) -> Endpoint {
    Endpoint::plain(member.peer_url.rsplit_once(':').unwrap().1.parse().unwrap())
}

/// Whether a whole answer comes.
async fn is_served(socket: &mut TcpStream, path: &str) -> bool {
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await.ok();
    while let Ok(byte) = socket.read_u8().await {
        if byte == b'}' {
            return true;
        }
    }
    false
}

async fn assert_keeps_the_newest(port: &Endpoint, path: &str, most: usize) {
    let mut strangers = Vec::new();
    for count in 1..=most + 1 {
        strangers.push(connect(port).await);
        assert!(is_served(&mut strangers[count - 1], path).await);
        assert_eq!(is_served(&mut strangers[0], path).await, count <= most);
    }
    assert!(is_served(&mut strangers[1], path).await);
}

#[tokio::test]
async fn the_peer_port_keeps_only_the_newest_strangers() {
    let member = Capped::start(plan(1)).await;
    assert_keeps_the_newest(&peer_port(&member), "/version", 32).await;
}

#[tokio::test]
async fn the_metrics_port_keeps_only_the_newest_connections() {
    let member = Capped::start(plan(1).flag("client-timeout", "10m")).await;
    assert_keeps_the_newest(&member.probes, "/health", 64).await;
}

#[tokio::test]
async fn only_the_newest_connections_beyond_the_limit_stay_to_be_told() {
    for count in [64, 65] {
        let member =
            Capped::start(plan(1).flag("max-client-connections", 1).flag("client-timeout", "10m")).await;
        let (_client, mut surplus) = (connected(&member, 1).await, Vec::new());
        for _ in 0..count {
            surplus.push(connect(&member.endpoint).await);
        }
        // Newest first: its answer shows that all have been accepted.
        for (number, socket) in surplus.iter_mut().enumerate().rev() {
            assert_eq!(is_served(socket, "/version").await, count - number <= 64, "{number} of {count}");
        }
    }
}
