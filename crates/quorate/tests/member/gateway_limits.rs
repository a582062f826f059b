//! What bounds the JSON gateway. In base64 `a2V5` is "key".

use serde_json::json;

use crate::support::{KIB, plan};

#[tokio::test]
async fn a_call_waits_for_a_stream_to_end_where_all_are_taken() {
    let cluster = plan(1).flag("max-concurrent-streams", 1).start().await;
    let (endpoint, client) = (cluster[0].endpoint.clone(), cluster[0].client());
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
async fn requests_that_are_too_long_or_too_deep_are_refused() {
    let cluster = plan(1).flag("max-request-bytes", 100 * KIB).start().await;
    let put = |length| json!({"key": "a2V5", "value": "A".repeat(length)}).to_string();
    let deep = r#"{"success":[{"request_txn":"#.repeat(1000) + "{}" + &"}]}".repeat(1000);
    for (route, body, status) in [
        ("put", put(100 * KIB), 200),
        ("put", put(200 * KIB), 400),
        ("put", put(1000 * KIB), 429),
        ("txn", deep, 400),
    ] {
        let reply = cluster[0].endpoint.post(&format!("/v3/kv/{route}"), body).await;
        assert_eq!(reply.status, status, "{reply:?}");
    }
    assert_eq!(cluster[0].client().revision().await, 2);
}
