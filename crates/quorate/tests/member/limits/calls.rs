//! Calls in progress, and those that wait for the cluster. In base64 `a2V5` is "key".

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use quorate_harness::{Rpc, request};
use quorate_proto::{
    etcdserverpb::{HashRequest, RangeRequest, SnapshotRequest},
    health::HealthCheckRequest,
};
use serde_json::json;

use super::{
    Capped, TOO_MANY, assert_too_many,
    wire::{Http2, framed},
};
use crate::support::{KIB, MIB, noise, plan};

#[tokio::test]
async fn all_connections_share_the_calls_and_probes_have_their_own() {
    let member = Capped::start(plan(1).flag("max-client-calls", 20).flag("enable-v2", true)).await;
    let (client, watch) =
        (member.client(), async || member.client().watch(request::watch_prefix("key")).await);
    let _watches = join_all((0..19).map(|_| watch())).await;
    client.put("key", "value").await;

    member.use_becomes("calls", |used| used == 19).await;
    let raw = Http2::open(&member.endpoint).await;
    let mut counts_twice = raw.begin(RangeRequest::PATH, &[("padding", &"x".repeat(8 * KIB))]).await;
    counts_twice.request.send_data(framed(&request::get("key")), true).unwrap();
    assert_eq!(counts_twice.started().await.unwrap_err(), format!("8 {TOO_MANY}"));

    let last = watch().await;
    assert_too_many(client.try_call(request::get("key")).await);
    assert_eq!(member.endpoint.post("/v3/kv/range", json!({"key": "a2V5"})).await.status, 429);
    assert_eq!(member.endpoint.v2("GET", "keys/a", "").await.body["message"], TOO_MANY);
    client.call(HealthCheckRequest::default()).await;
    for path in ["/health", "/livez", "/readyz", "/metrics"] {
        assert_eq!(member.endpoint.get(path).await.status, 200, "{path}");
    }
    drop(last);
    member.use_becomes("calls", |used| used == 19).await;
    client.call(request::get("key")).await;
}

#[tokio::test]
async fn a_connection_may_take_a_quarter_of_the_probes() {
    let member = Capped::start(plan(1)).await;
    let mut unread = Vec::new();
    // So long a path counts as eight calls.
    let path = format!("/metrics?{}", "x".repeat(56 * KIB));
    for quarters in 1..=4 {
        let client = Http2::open(&member.probes).await;
        for _ in 0..256 / 8 {
            unread.push(client.get(&path).await.started().await.unwrap());
        }
        assert_eq!(client.get("/livez").await.started().await.unwrap().status(), 429);
        if quarters == 1 {
            assert_eq!(member.probes.get("/livez").await.status, 200);
        }
    }
    assert!(unread.iter().all(|response| response.status() == 200));
    assert_eq!(member.probes.get("/livez").await.status, 429);
    member.client().put("key", "clients go on").await;
}

#[tokio::test]
async fn a_connection_may_take_half_of_the_calls_and_each_lasts_until_it_is_read() {
    let member = Capped::start(plan(1).flag("max-client-calls", 20)).await;
    member.client().put("key", noise(0, 2 * KIB)).await;
    member.use_becomes("calls", |used| used == 0).await;
    let mut unread = Vec::new();
    for _ in 0..2 {
        let client = Http2::open(&member.endpoint).await;
        for _ in 0..10 {
            unread.push(client.call(&request::get("key")).await.started().await.unwrap());
        }
        assert_eq!(
            client.call(&request::get("key")).await.started().await.unwrap_err(),
            format!("8 {TOO_MANY}")
        );
    }
    assert_too_many(member.client().try_call(request::get("key")).await);
    drop(unread);
    member.use_becomes("calls", |used| used == 0).await;
}

#[tokio::test]
async fn a_grpc_call_waits_for_a_stream_of_its_own_connection_to_end() {
    let member = Capped::start(plan(1).flag("max-concurrent-streams", 2)).await;
    let (client, other) = (member.client(), member.client());
    let _first = client.watch(request::watch_prefix("key")).await;
    assert_eq!(client.put("other", "").await, 2);
    let second = client.watch(request::watch_prefix("key")).await;
    let waiting = tokio::spawn(async move { client.put("key", "").await });
    for revision in 3..10 {
        assert_eq!(other.put("other", "").await, revision);
    }
    drop(second);
    assert_eq!(waiting.await.unwrap(), 10);
}

#[tokio::test]
async fn a_json_call_waits_for_a_stream_to_end_where_all_are_taken() {
    let member = Capped::start(plan(1).flag("max-concurrent-streams", 1)).await;
    let (endpoint, client) = (member.endpoint.clone(), member.client());
    let create = json!({"create_request": {"key": "a2V5"}});
    let mut watch = endpoint.stream("POST", "/v3/watch", create).await.unwrap();
    watch.next().await.unwrap();
    let waiting = tokio::spawn(async move { endpoint.post("/v3/kv/put", json!({"key": "a2V5"})).await });
    for revision in 2..10 {
        assert_eq!(client.put("other", "").await, revision);
    }
    drop(watch);
    assert_eq!(waiting.await.unwrap().json()["header"]["revision"], "10");
}

#[tokio::test]
async fn writes_and_reads_that_wait_for_a_majority() {
    const QUEUE_BYTES: usize = 200 * KIB;
    // A request waits two election timeouts and five seconds, which must outlast the filling of the queues.
    let mut member =
        Capped::start(plan(2).flag("max-buffer-bytes", QUEUE_BYTES).flag("election-timeout", 3000)).await;
    member.cluster[1].kill();
    let (client, memory) = (member.client(), member.measure_memory());

    // Each weighs 2 KiB beyond its bytes, so 100 reads fit, and 40 of these writes.
    let read = async || client.try_call(request::get("key")).await.map(drop);
    let write = async || client.try_call(request::put("key", vec![0; 3 * KIB - 30])).await.map(drop);
    let mut reads: FuturesUnordered<_> = (0..101).map(|_| read()).collect();
    let mut writes: FuturesUnordered<_> = (0..41).map(|_| write()).collect();
    assert_too_many(reads.next().await.unwrap());
    assert_too_many(writes.next().await.unwrap());
    assert_eq!(member.used("waiting_read_bytes").await, QUEUE_BYTES);
    assert_eq!(member.used("queued_write_bytes").await.div_ceil(5 * KIB), 40);
    join_all((0..300).map(|_| write())).await.into_iter().for_each(assert_too_many);
    client.call(RangeRequest { serializable: true, ..request::get("key") }).await;
    member.assert_grew_less_than(memory, 48 * MIB);

    drop((reads, writes));
    member.use_becomes("waiting_read_bytes", |used| used == 0).await;
    member.use_becomes("queued_write_bytes", |used| used == 0).await;
}

#[tokio::test]
async fn snapshots_under_way() {
    let member = Capped::start(plan(1)).await;
    for number in 0..4 {
        member.client().put(&format!("{number}"), noise(number, MIB)).await;
    }
    let (client, mut unread) = (Http2::open(&member.endpoint).await, Vec::new());
    for _ in 0..8 {
        unread.push(client.call(&SnapshotRequest {}).await.started().await.unwrap());
    }
    assert_too_many(member.client().try_call(HashRequest {}).await);
    unread.pop();
    member.use_becomes("snapshots", |used| used == 7).await;
    member.client().call(HashRequest {}).await;
}
