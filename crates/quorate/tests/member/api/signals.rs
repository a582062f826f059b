//! The series and log lines that other tools read.

use quorate_harness::{eventually, request};
use quorate_proto::etcdserverpb::WatchRequest;

use crate::{
    support::{KIB, plan, sample},
    wire::{Http2, framed},
};

#[tokio::test]
async fn the_series_of_stock_templates_count_what_has_happened() {
    let cluster = plan(1).flag("enable-v2", true).start().await;
    let (member, client) = (&cluster[0], cluster[0].client());
    for key in ["a", "b", "c"] {
        client.put(key, "").await;
    }
    client.value("a").await;
    assert_eq!(member.endpoint.request("PUT", "/v2/keys/old?value=1", "").await.unwrap().status, 201);
    for path in ["/v2/keys/old", "/v2/keys/old", "/health", "/livez", "/livez", "/readyz"] {
        assert_eq!(member.endpoint.get(path).await.status, 200);
    }
    let page = member.probes.get("/metrics").await.body;
    for (series, expected) in [
        (
            r#"grpc_server_msg_received_total{grpc_method="Put",grpc_service="etcdserverpb.KV",grpc_type="unary"}"#,
            3.0,
        ),
        (
            r#"grpc_server_handled_total{grpc_code="Unavailable",grpc_method="Txn",grpc_service="etcdserverpb.KV",grpc_type="unary"}"#,
            0.0,
        ),
        ("etcd_debugging_mvcc_range_total", 1.0),
        (r#"etcd_debugging_store_reads_total{action="get"}"#, 2.0),
        (r#"etcd_debugging_store_writes_total{action="set"}"#, 1.0),
        ("etcd_debugging_store_expires_total", 0.0),
        ("etcd_server_health_success", 1.0),
        ("etcd_server_health_failures", 0.0),
        (r#"etcd_server_healthchecks_total{name="serializable_read",status="success",type="livez"}"#, 2.0),
        (r#"etcd_server_healthcheck{name="non_learner",type="readyz"}"#, 1.0),
    ] {
        assert_eq!(sample(&page, series), expected, "{series}");
    }
}

#[tokio::test]
async fn events_are_pending_only_while_their_watcher_does_not_read() {
    use quorate_harness::Rpc;

    let cluster = plan(1).start().await;
    let pending_is = async |holds: fn(f64) -> bool| {
        eventually("pending events", async || {
            let pending = sample(
                &cluster[0].probes.get("/metrics").await.body,
                "etcd_debugging_mvcc_pending_events_total",
            );
            holds(pending).then_some(()).ok_or(pending)
        })
        .await
    };
    let (client, connection) = (cluster[0].client(), Http2::open(&cluster[0].endpoint).await);
    for _ in 0..20 {
        client.put("key", vec![0; 100 * KIB]).await;
    }
    pending_is(|pending| pending == 0.0).await;
    let mut call = connection.begin(WatchRequest::PATH, &[]).await;
    let create = quorate_proto::etcdserverpb::WatchCreateRequest {
        key: "key".into(),
        start_revision: 1,
        ..Default::default()
    };
    call.request.send_data(framed(&request::create_watch(create)), false).unwrap();
    pending_is(|pending| pending == 20.0).await;
    connection.connection.abort();
    pending_is(|pending| pending == 0.0).await;
}

#[tokio::test]
async fn slow_requests_are_counted_and_logged_without_their_values() {
    let slow = plan(1)
        .flag("experimental-warning-apply-duration", "1ns")
        .flag("warning-unary-request-duration", "1ns");
    let mut cluster = slow.start().await;
    let (client, probes) = (cluster[0].client(), cluster[0].probes.clone());
    let applies = async || sample(&probes.get("/metrics").await.body, "etcd_server_slow_apply_total");
    let before = applies().await;
    client.put("key\n", "hidden").await;
    client.value("key\n").await;
    assert!(applies().await >= before + 2.0);
    for words in [
        r#""msg":"request stats""#,
        "/etcdserverpb.KV/Put",
        "apply request took too long",
        r#""key":"key\\n""#,
    ] {
        cluster[0].process().wait_for(words).await;
    }
    assert!(!cluster[0].process().stderr().contains("hidden"));
}

#[tokio::test]
async fn a_member_that_returns_logs_the_words_that_bitnami_waits_for() {
    let mut cluster = plan(3).start().await;
    cluster[2].kill();
    cluster[2].spawn().wait_for("established TCP streaming connection with remote peer").await;
}
