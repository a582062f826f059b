//! The size and depth of one request. In base64 `a2V5` is "key".

use prost::Message;
use quorate_harness::{
    Code, Rpc, eventually,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{LeaseKeepAliveRequest, RangeRequest, RequestOp, TxnRequest};
use serde_json::json;

use super::{
    Capped, assert_too_many,
    wire::{Http2, framed, rest_of, send},
};
use crate::support::{KIB, MIB, assert_refused, plan};

const TOO_MANY_OPERATIONS: &str = "etcdserver: too many operations in txn request";

#[tokio::test]
async fn writes_and_messages() {
    let member = Capped::start(plan(1)).await;
    let client = member.client();
    // The tags and lengths of the operation, its key and its value take 10 bytes.
    let put = |bytes| request::put("key", vec![0; bytes - "key".len() - 10]);
    client.call(put(1536 * KIB)).await;
    assert_refused(
        client.try_call(put(1536 * KIB + 1)).await,
        Code::InvalidArgument,
        "etcdserver: request is too large",
    );

    let get = |bytes: usize| request::get(&"k".repeat(bytes - 4));
    assert_eq!(get(2 * MIB).encoded_len(), 2 * MIB);
    client.call(get(2 * MIB)).await;
    let refusal = "grpc: received message larger than max (2097153 vs. 2097152)";
    assert_refused(client.try_call(get(2 * MIB + 1)).await, Code::ResourceExhausted, refusal);
    member.use_becomes("request_bytes", |used| used == 0).await;
}

#[tokio::test]
async fn the_inside_of_a_refused_message_is_not_taken_for_more_messages() {
    let member = Capped::start(plan(1)).await;
    let client = member.client();
    let (wanted, hidden) =
        (client.call(request::grant(600)).await.id, client.call(request::grant(600)).await.id);
    let seconds_left = async || client.call(request::time_to_live(hidden)).await.ttl;
    eventually("a lease to age", async || (seconds_left().await < 598).then_some(()).ok_or(())).await;

    let renewal = |id| framed(&LeaseKeepAliveRequest { id });
    let messages = [&renewal(wanted)[..], b"\0\x7f\0\0\0", &renewal(hidden)].concat();
    let connection = Http2::open(&member.endpoint).await;
    let mut call = connection.begin("/etcdserverpb.Lease/LeaseKeepAlive", &[]).await;
    call.request.send_data(messages.into(), true).unwrap();
    let mut answer = call.started().await.unwrap().into_body();
    while answer.data().await.is_some() {}
    assert_eq!(answer.trailers().await.unwrap().unwrap()["grpc-status"], "8");
    client.put("after", "any renewal").await;
    assert!(seconds_left().await < 598);
}

#[tokio::test]
async fn txns() {
    let member = Capped::start(plan(1)).await;
    let (client, memory) = (member.client(), member.measure_memory());
    let wide = |count| request::txn((0..count).map(|number| request::put(&format!("{number}"), "").op()));
    let deep = |depth| (1..depth).fold(wide(1), |inner, _| request::txn([inner.op()]));
    for (under, over) in [(wide(128), wide(129)), (deep(40), deep(41))] {
        assert!(client.call(under).await.succeeded);
        assert_refused(client.try_call(over).await, Code::InvalidArgument, TOO_MANY_OPERATIONS);
    }
    // Decoded, these two megabytes would take more than a hundred.
    let empty_operations = request::txn([RequestOp::default()]).encode_to_vec().repeat(1_000_000);
    assert_too_many(client.call_raw(TxnRequest::PATH, empty_operations.into()).await);
    assert_eq!(client.revision().await, 3);
    member.assert_grew_less_than(memory, 48 * MIB);
}

#[tokio::test]
async fn json_requests() {
    let member = Capped::start(plan(1).flag("max-request-bytes", 100 * KIB)).await;
    let put = |length| json!({"key": "a2V5", "value": "A".repeat(length)}).to_string();
    let longest_text = 2 * (100 + 512) * KIB;
    let padded = |length: usize| format!(r#"{{"key":"a2V5"{}}}"#, " ".repeat(length - 14));
    let nested = |depth: usize| {
        format!(r#"{{"key":"a2V5","unknown":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    let txn =
        |depth: usize| r#"{"success":[{"request_txn":"#.repeat(depth - 1) + "{}" + &"}]}".repeat(depth - 1);
    for (route, body, status, words) in [
        ("put", put(100 * KIB), 200, "revision"),
        ("put", put(200 * KIB), 400, "request is too large"),
        ("put", put(1000 * KIB), 429, "larger than max"),
        ("put", padded(longest_text), 200, "revision"),
        ("put", padded(longest_text + 1), 429, "larger than max"),
        ("put", nested(127), 200, "revision"),
        ("put", nested(128), 400, "recursion limit exceeded"),
        ("txn", txn(40), 200, "succeeded"),
        ("txn", txn(41), 400, TOO_MANY_OPERATIONS),
        ("txn", txn(1000), 400, "recursion limit exceeded"),
    ] {
        let reply = member.endpoint.post(&format!("/v3/kv/{route}"), body).await;
        assert!(reply.status == status && reply.body.contains(words), "not {status} {words}: {reply:?}");
    }
    assert_eq!(member.client().revision().await, 4);
}

#[tokio::test]
async fn headers() {
    let member = Capped::start(plan(1)).await;
    for (bytes, status) in [(63 * KIB, 200), (64 * KIB, 431)] {
        let padding = "x".repeat(bytes);
        let request = format!("GET /version HTTP/1.1\r\nconnection: close\r\npadding: {padding}\r\n\r\n");
        let answer = rest_of(send(&member.endpoint, request).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");

        let client = Http2::open(&member.endpoint).await;
        let mut call = client.begin(RangeRequest::PATH, &[("padding", &padding)]).await;
        call.request.send_data(framed(&request::get("key")), true).unwrap();
        assert_eq!(call.started().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn v2_paths_and_bodies() {
    let member = Capped::start(plan(1).flag("enable-v2", true)).await;
    let path = |levels| format!("keys{}", "/a".repeat(levels));
    // A POST adds a level.
    for (method, levels, code) in [
        ("POST", 127, None),
        ("POST", 128, Some(209)),
        ("PUT", 128, None),
        ("GET", 128, None),
        ("PUT", 129, Some(209)),
        ("GET", 129, Some(209)),
        ("DELETE", 20_000, Some(209)),
    ] {
        let reply = member.endpoint.v2(method, &path(levels), "value=deep").await;
        assert_eq!(reply.body["errorCode"].as_u64(), code, "{method} of {levels} levels: {reply:?}");
    }
    let listing = member.endpoint.get("/v2/keys?recursive=true").await.body;
    assert_eq!((listing.matches("\"nodes\":[").count(), listing.matches("\"deep\"").count()), (128, 2));

    for (bytes, code) in [(10 * MIB, None), (10 * MIB + 1, Some(210))] {
        let form = format!("value=small&unknown={}", "x".repeat(bytes - 20));
        assert_eq!(member.endpoint.v2("PUT", "keys/b", &form).await.body["errorCode"].as_u64(), code);
    }
}
