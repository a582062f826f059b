//! `quorate gateway start`: one address, whatever becomes of the members behind it.

use std::process::Command;

use quorate_harness::{
    Authority, Client, Cluster, Credentials, Endpoint, Gateway, Passage, Process, eventually, request,
};
use quorate_proto::etcdserverpb::{MemberAddRequest, MemberRemoveRequest};
use serde_json::json;

use crate::support::{plan, seed_of, server};

async fn secure_cluster(size: u16, authority: &Authority) -> (Cluster, Credentials) {
    let credentials = authority.issue("client");
    let mut cluster = plan(size).https(&credentials).lay_out();
    cluster.certify(authority);
    cluster.start_all().await;
    (cluster, credentials)
}

async fn start(cluster: &Cluster, members: &[usize], flags: &[String]) -> Gateway {
    let urls: Vec<String> = members.iter().map(|index| cluster[*index].endpoint.url()).collect();
    Gateway::start(&server(), &urls, flags, cluster.folder()).await
}

/// Writes until that works, and returns the index of the member that served.
async fn served_by(client: &Client, ids: &[u64]) -> usize {
    let put = eventually("a write", async || client.try_call(request::put("key", "value")).await).await;
    ids.iter().position(|id| *id == put.header.unwrap().member_id).unwrap()
}

async fn ids_of(cluster: &Cluster) -> Vec<u64> {
    let mut ids = Vec::new();
    for member in &cluster.members {
        ids.push(member.id().await);
    }
    ids
}

async fn assert_leaves_a_frozen_member(cluster: &mut Cluster, client: &Client) {
    let ids = ids_of(cluster).await;
    let frozen = served_by(client, &ids).await;
    let mut watch = client.watch(request::watch_prefix("quiet")).await;
    cluster[frozen].process().pause();
    assert!(watch.try_next().await.is_err());
    assert_ne!(served_by(client, &ids).await, frozen);
}

#[tokio::test]
async fn it_finds_the_members_and_leaves_a_frozen_one() {
    let authority = Authority::new("ours");
    let (mut cluster, credentials) = secure_cluster(3, &authority).await;
    let mut gateway = start(&cluster, &[0], &Gateway::flags_for(&credentials)).await;
    for member in &cluster.members {
        gateway.wait_for_member(member).await;
    }
    assert_leaves_a_frozen_member(
        &mut cluster,
        &Client::new(&Endpoint::mutual_tls(gateway.port, &credentials)),
    )
    .await;
    assert!(Client::new(&Endpoint::plain(gateway.port)).try_call(request::get("key")).await.is_err());
}

#[tokio::test]
async fn it_leaves_a_frozen_member_without_a_certificate_too() {
    let authority = Authority::new("ours");
    let (mut cluster, credentials) = secure_cluster(3, &authority).await;
    let gateway = start(&cluster, &[0, 1, 2], &[]).await;
    assert_leaves_a_frozen_member(
        &mut cluster,
        &Client::new(&Endpoint::mutual_tls(gateway.port, &credentials)),
    )
    .await;
}

#[tokio::test]
async fn it_leaves_a_member_that_is_cut_off_though_auth_hides_the_others() {
    let mut cluster = plan(3).peer_proxies().start().await;
    let ids = ids_of(&cluster).await;
    cluster[0].client().enable_auth().await;
    let token = cluster[0].client().token_of("root").await;
    let gateway = start(&cluster, &[0, 1, 2], &[]).await;
    let client = Client::new(&Endpoint::plain(gateway.port)).with_token(&token);
    let cut_off = served_by(&client, &ids).await;
    for other in (0..3).filter(|other| *other != cut_off) {
        for (caller, callee) in [(cut_off, other), (other, cut_off)] {
            cluster[callee].peer_proxy().set_passage(&cluster[caller].peer_url, Passage::Reset);
        }
    }
    assert_ne!(served_by(&client, &ids).await, cut_off);
    assert!(cluster[cut_off].is_running());
}

#[tokio::test]
async fn it_outlasts_the_only_member_that_it_was_given() {
    let mut cluster = seed_of(2).await;
    let mut gateway = start(&cluster, &[0], &[]).await;
    let client = Client::new(&Endpoint::plain(gateway.port));
    client.call(MemberAddRequest { peer_ur_ls: vec![cluster[1].peer_url.clone()], is_learner: false }).await;
    cluster[1].start().await;
    gateway.wait_for_member(&cluster[1]).await;
    let ids = ids_of(&cluster).await;
    cluster[1].client().call(MemberRemoveRequest { id: ids[0] }).await;
    cluster[0].process().finish().await;
    assert_eq!(served_by(&client, &ids).await, 1);
    assert!(gateway.process.terminate().await.status.success());
}

#[tokio::test]
async fn it_makes_the_tls_for_plain_clients() {
    let authority = Authority::new("ours");
    let (cluster, credentials) = secure_cluster(1, &authority).await;
    let mut flags = [Gateway::flags_for(&credentials), vec!["--originate-tls".into()]].concat();
    let gateway = start(&cluster, &[0], &flags).await;
    let plain = Endpoint::plain(gateway.port);
    Client::new(&plain).put("key", "one").await;
    assert_eq!(plain.post("/v3/kv/range", json!({"key": "a2V5"})).await.json()["kvs"][0]["value"], "b25l");

    let socket = cluster.folder().join("gateway.sock");
    flags.push(format!("--listen-addr=unix://{}", socket.display()));
    let _gateway = start(&cluster, &[0], &flags).await;
    assert_eq!(Client::unix(socket).value("key").await.as_deref(), Some("one"));
}

#[tokio::test]
async fn flags_that_cannot_work_are_refused() {
    let (authority, folder) = (Authority::new("ours"), tempfile::tempdir().unwrap());
    let certificate = Gateway::flags_for(&authority.issue("client")).join(" ");
    for (flags, complaint) in [
        ("--endpoints=127.0.0.1:1 --listen-addr=127.0.0.1:1", "the gateway's own address"),
        ("--endpoints=localhost:1 --listen-addr=:1", "the gateway's own address"),
        ("--endpoints=127.0.0.1", "invalid --endpoints"),
        ("--endpoints=", "invalid --endpoints"),
        ("--endpoints=127.0.0.1:1,https://127.0.0.1:2", "the same scheme"),
        ("--endpoints=127.0.0.1:1 --originate-tls", "--cert-file"),
        (
            &format!("--endpoints=127.0.0.1:1 --listen-addr=0.0.0.0:0 --originate-tls {certificate}"),
            "loopback",
        ),
    ] {
        let mut command = Command::new(server());
        command.args(["gateway", "start"]).args(flags.split(' '));
        let finished = Process::spawn(&mut command, &folder.path().join("gateway")).finish().await;
        assert!(!finished.status.success() && finished.stderr.contains(complaint), "{flags}: {finished:?}");
    }
}
