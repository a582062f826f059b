//! The JSON gateway. In base64 `a2V5` is "key", `b25l` "one" and `dHdv` "two".

use quorate_harness::Endpoint;
use serde_json::{Value, json};

use crate::support::{COMPACTED, single_member};

/// Checks that the header's revision is the one given, and returns the rest.
#[track_caller]
fn body_at(revision: i64, mut response: Value) -> Value {
    let header = response.as_object_mut().unwrap().remove("header").expect("a header");
    assert_eq!(header["revision"], revision.to_string());
    assert!(
        ["cluster_id", "member_id", "raft_term"].iter().all(|field| header[field].is_string()),
        "{header}"
    );
    response
}

async fn call(endpoint: &Endpoint, path: &str, request: Value) -> Value {
    let reply = endpoint.post(path, request).await;
    assert_eq!(reply.status, 200, "{path}: {reply:?}");
    reply.json()
}

#[tokio::test]
async fn keys() {
    let (cluster, _) = single_member().await;
    let post = async |path, request| call(&cluster[0].endpoint, path, request).await;
    let one =
        json!({"key": "a2V5", "value": "b25l", "create_revision": "2", "mod_revision": "2", "version": "1"});

    assert_eq!(body_at(2, post("/v3/kv/put", json!({"key": "a2V5", "value": "b25l"})).await), json!({}));
    let camel_case = json!({"key": "a2V5", "value": "dHdv", "prevKv": true, "unknown": 1});
    assert_eq!(body_at(3, post("/v3beta/kv/put", camel_case).await), json!({"prev_kv": one}));
    for revision in [json!(2), json!("2")] {
        let range = json!({"key": "a2V5", "revision": revision, "sort_order": "DESCEND"});
        assert_eq!(body_at(3, post("/v3/kv/range", range).await), json!({"kvs": [one], "count": "1"}));
    }

    let create_if_version = |version| {
        json!({
            "compare": [{"key": "a2V5", "target": "VERSION", "result": "EQUAL", "version": version}],
            "success": [{"request_put": {"key": "b25l"}}],
        })
    };
    assert_eq!(body_at(3, post("/v3/kv/txn", create_if_version(1)).await), json!({}));
    assert_eq!(
        body_at(4, post("/v3/kv/txn", create_if_version(2)).await),
        json!({"succeeded": true, "responses": [{"response_put": {"header": {"revision": "4"}}}]})
    );

    assert_eq!(body_at(5, post("/v3/kv/deleterange", json!({"key": "a2V5"})).await), json!({"deleted": "1"}));
    assert_eq!(body_at(5, post("/v3/kv/compaction", json!({"revision": 5})).await), json!({}));
    assert_eq!(body_at(5, post("/v3/kv/range", json!({"key": "a2V5"})).await), json!({}));
}

#[tokio::test]
async fn a_watch_goes_on_after_its_request_body_has_ended() {
    let (cluster, client) = single_member().await;
    let create = json!({"create_request": {"key": "a2V5"}});
    let mut lines = cluster[0].endpoint.stream("POST", "/v3/watch", create).await.unwrap();
    let mut next = async || lines.next().await.unwrap()["result"].take();
    assert_eq!(body_at(1, next().await), json!({"created": true}));

    client.put("key", "one").await;
    let kv =
        json!({"key": "a2V5", "value": "b25l", "create_revision": "2", "mod_revision": "2", "version": "1"});
    assert_eq!(body_at(2, next().await), json!({"events": [{"kv": kv}]}));
    call(&cluster[0].endpoint, "/v3/kv/deleterange", json!({"key": "a2V5"})).await;
    let delete = json!({"type": "DELETE", "kv": {"key": "a2V5", "mod_revision": "3"}});
    assert_eq!(body_at(3, next().await), json!({"events": [delete]}));
}

#[tokio::test]
async fn leases() {
    let (cluster, _) = single_member().await;
    let endpoint = &cluster[0].endpoint;
    let post = async |path, request| call(endpoint, path, request).await;
    let granted = json!({"ID": "7", "TTL": "600"});
    assert_eq!(body_at(1, post("/v3/lease/grant", json!({"ID": 7, "TTL": 600})).await), granted);
    post("/v3/kv/put", json!({"key": "a2V5", "lease": "7"})).await;

    for path in ["/v3/lease/leases", "/v3/kv/lease/leases"] {
        assert_eq!(body_at(2, post(path, json!({})).await), json!({"leases": [{"ID": "7"}]}));
    }
    for path in ["/v3/lease/timetolive", "/v3/kv/lease/timetolive"] {
        let state = post(path, json!({"ID": 7, "keys": true})).await;
        assert_eq!((&state["grantedTTL"], &state["keys"]), (&json!("600"), &json!(["a2V5"])));
    }

    let mut renewals = endpoint.stream("POST", "/v3/lease/keepalive", r#"{"ID":7} {"ID":8}"#).await.unwrap();
    for expected in [granted, json!({"ID": "8"})] {
        assert_eq!(body_at(2, renewals.next().await.unwrap()["result"].take()), expected);
    }
    assert_eq!(renewals.next().await, None);
    assert_eq!(body_at(3, post("/v3/lease/revoke", json!({"ID": 7})).await), json!({}));
}

#[tokio::test]
async fn status_and_member_list() {
    let (cluster, _) = single_member().await;
    let member = &cluster[0];
    let status = call(&member.endpoint, "/v3/maintenance/status", json!({})).await;
    let id = &status["header"]["member_id"];
    assert_eq!(&status["leader"], id);
    assert!(
        ["version", "dbSize", "raftIndex", "raftTerm"].iter().all(|field| status[field].is_string()),
        "{status}"
    );
    assert_eq!(
        call(&member.endpoint, "/v3/cluster/member/list", json!({})).await["members"],
        json!([{"ID": id, "name": member.name, "peerURLs": [member.peer_url], "clientURLs": [member.endpoint.url()]}])
    );
}

#[tokio::test]
async fn errors_carry_the_grpc_code_and_text() {
    let (cluster, client) = single_member().await;
    let endpoint = &cluster[0].endpoint;
    client.put("key", "one").await;
    call(endpoint, "/v3/kv/compaction", json!({"revision": 2})).await;

    for body in ["{", r#"{"key": "not base64!"}"#, r#"{"key": "a2V5", "lease": "seven"}"#] {
        let reply = endpoint.post("/v3/kv/put", body).await;
        assert_eq!((reply.status, &reply.json()["code"]), (400, &json!(3)), "{body}");
    }
    let misspelt =
        endpoint.post("/v3/kv/txn", json!({"compare": [{"key": "a2V5", "result": "GRATER"}]})).await;
    assert!(misspelt.status == 400 && misspelt.body.contains("GRATER"), "{misspelt:?}");
    assert_eq!(endpoint.post("/v3/kv/unknown", "{}").await.status, 404);
    assert!([405, 501].contains(&endpoint.get("/v3/kv/range").await.status));
    for (path, request, status, code, message) in [
        ("/v3/kv/put", json!({}), 400, 3, "etcdserver: key is not provided"),
        ("/v3/kv/range", json!({"key": "a2V5", "revision": 1}), 400, 11, COMPACTED),
        ("/v3/lease/revoke", json!({"ID": 7}), 404, 5, "etcdserver: requested lease not found"),
    ] {
        let reply = endpoint.post(path, request).await;
        // Clients of etcd 3.4 read `error`, and newer ones `message`.
        assert_eq!(
            (reply.status, reply.json()),
            (status, json!({"code": code, "message": message, "error": message}))
        );
    }
    assert_eq!(client.revision().await, 2);
}
