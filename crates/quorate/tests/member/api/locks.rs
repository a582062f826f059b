//! The Lock service.

use bytes::Bytes;
use quorate_harness::{Client, Code, Status, eventually, request};
use quorate_proto::{
    etcdserverpb::{LeaseGrantRequest, LeaseRevokeRequest},
    v3lockpb::{LockRequest, LockResponse, UnlockRequest},
};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinHandle};

use crate::support::{assert_refused, keys, plan, single_member};

pub async fn grant(client: &Client, ids: impl IntoIterator<Item = i64>) {
    for id in ids {
        client.call(LeaseGrantRequest { id, ttl: 600 }).await;
    }
}

/// Waits until these are the keys below `name/`.
pub async fn queue_becomes(client: &Client, expected: &[&str]) {
    eventually("the queue", async || {
        let kvs = client.call(request::get_prefix("name/")).await.kvs;
        if keys(&kvs) == expected { Ok(()) } else { Err(kvs) }
    })
    .await
}

fn lock(lease: i64) -> LockRequest {
    LockRequest { name: "name".into(), lease }
}

fn start_waiting(client: &Client, lease: i64) -> JoinHandle<Result<LockResponse, Status>> {
    let client = client.clone();
    tokio::spawn(async move { client.try_call(lock(lease)).await })
}

async fn unlock(client: &Client, key: impl Into<Bytes>) -> i64 {
    client.call(UnlockRequest { key: key.into() }).await.header.unwrap().revision
}

#[tokio::test]
async fn contenders_on_different_members_exclude_each_other() {
    let cluster = plan(3).start().await;
    let clients = cluster.clients();
    grant(&clients[0], 1..=6).await;
    clients[0].put("count", "0").await;
    let count_ten = async |(lease, client): (i64, &Client)| {
        for _ in 0..10 {
            let key = client.call(lock(lease)).await.key;
            let count: u32 = client.value("count").await.unwrap().parse().unwrap();
            client.put("count", (count + 1).to_string()).await;
            unlock(client, key).await;
        }
    };
    futures_util::future::join_all((1..=6).zip(clients.iter().cycle()).map(count_ten)).await;
    assert_eq!(clients[0].value("count").await.unwrap(), "60");
}

#[tokio::test]
async fn turns_go_by_age_and_count_the_keys_that_clients_make_themselves() {
    let (_cluster, client) = single_member().await;
    grant(&client, [0xc, 0xb, -0xa]).await;
    client.call(request::put_leased("name/c", 0xc)).await;
    let second = start_waiting(&client, 0xb);
    queue_becomes(&client, &["name/b", "name/c"]).await;
    let third = start_waiting(&client, -0xa);
    queue_becomes(&client, &["name/-a", "name/b", "name/c"]).await;

    let released = client.call(LeaseRevokeRequest { id: 0xc }).await.header.unwrap().revision;
    let held = second.await.unwrap().unwrap();
    assert_eq!((&held.key[..], held.header.unwrap().revision), (&b"name/b"[..], released));
    assert_eq!(client.call(lock(0xb)).await, held, "the holder may ask again");
    let released = unlock(&client, held.key).await;
    assert_eq!(third.await.unwrap().unwrap().header.unwrap().revision, released);
}

#[tokio::test]
async fn a_caller_that_goes_away_leaves_the_queue() {
    let (cluster, client) = single_member().await;
    grant(&client, 1..=4).await;
    client.call(lock(1)).await;
    let over_grpc = start_waiting(&client, 2);
    let mut over_http = TcpStream::connect(("127.0.0.1", cluster[0].endpoint.port)).await.unwrap();
    let body = json!({"name": "bmFtZQ==", "lease": 3}).to_string();
    let post =
        format!("POST /v3/lock/lock HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    over_http.write_all(post.as_bytes()).await.unwrap();
    queue_becomes(&client, &["name/1", "name/2", "name/3"]).await;
    let patient = start_waiting(&client, 4);
    queue_becomes(&client, &["name/1", "name/2", "name/3", "name/4"]).await;

    over_grpc.abort();
    drop(over_http);
    queue_becomes(&client, &["name/1", "name/4"]).await;
    let released = unlock(&client, "name/1").await;
    assert_eq!(patient.await.unwrap().unwrap().header.unwrap().revision, released);
}

#[tokio::test]
async fn a_waiter_is_told_at_once_that_its_lease_has_ended() {
    let (_cluster, client) = single_member().await;
    grant(&client, 1..=2).await;
    client.call(lock(1)).await;
    let waiter = start_waiting(&client, 2);
    queue_becomes(&client, &["name/1", "name/2"]).await;
    client.call(LeaseRevokeRequest { id: 2 }).await;
    assert_refused(waiter.await.unwrap(), Code::Unknown, "mutex: session is expired");
    assert_refused(client.try_call(lock(2)).await, Code::Unknown, "etcdserver: requested lease not found");
}

#[tokio::test]
async fn a_waiter_outlasts_the_leader() {
    let mut cluster = plan(3).start().await;
    let [leader, follower, _] = cluster.roles().await;
    let client = cluster[follower].client();
    grant(&client, 1..=2).await;
    client.call(lock(1)).await;
    let waiter = start_waiting(&client, 2);
    queue_becomes(&client, &["name/1", "name/2"]).await;
    cluster[leader].kill();
    cluster.leader().await;
    let released = unlock(&client, "name/1").await;
    assert_eq!(waiter.await.unwrap().unwrap().header.unwrap().revision, released);
}

#[tokio::test]
async fn a_lock_without_a_lease_gets_one_of_a_minute() {
    let (_cluster, client) = single_member().await;
    let key = client.call(lock(0)).await.key;
    let lease = client.call(request::get_prefix("name/")).await.kvs[0].lease;
    assert_eq!(key, format!("name/{lease:x}"));
    assert_eq!(client.call(request::time_to_live(lease)).await.granted_ttl, 60);
}
