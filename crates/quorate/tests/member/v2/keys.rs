use quorate_harness::{Lines, Member, eventually};
use serde_json::{Value, json};

use super::{ok, plan};
use crate::support::{MIB, single_member};

async fn wait(member: &Member, key: &str, query: &str) -> Lines {
    member.endpoint.stream("GET", &format!("/v2/keys/{key}?wait=true&{query}"), "").await.unwrap()
}

async fn next(lines: &mut Lines) -> String {
    let event = lines.next().await.expect("an event");
    format!("{} {}", event["action"].as_str().unwrap(), event["node"]["key"].as_str().unwrap())
}

/// All keys as the cluster has them, without `ttl`, which runs.
async fn everything(member: &Member) -> (Value, Option<u64>) {
    let mut reply = member.endpoint.v2("GET", "keys?recursive=true&quorum=true", "").await;
    for node in reply.body["node"]["nodes"].as_array_mut().unwrap() {
        node.as_object_mut().unwrap().remove("ttl");
    }
    let index = reply.index();
    (reply.body, index)
}

#[tokio::test]
async fn it_is_off_unless_asked_for() {
    let (cluster, _) = single_member().await;
    for path in ["keys/a", "members", "machines", "stats/self", "auth/enable"] {
        assert_eq!(cluster[0].endpoint.v2("GET", path, "").await.status, 404);
    }
}

#[tokio::test]
async fn what_one_replica_writes_the_others_read_and_v3_does_not() {
    let cluster = plan(3).start().await;
    for writer in 0..3 {
        let mut waiting = wait(&cluster[(writer + 1) % 3], "my_key", "").await;
        let written = ok(&cluster[writer], "PUT", "keys/my_key", &format!("value={writer}")).await;
        assert_eq!((waiting.next().await, waiting.next().await), (Some(written.clone()), None));
        assert_eq!(ok(&cluster[(writer + 1) % 3], "GET", "keys/my_key", "").await["node"], written["node"]);
        let read = ok(&cluster[(writer + 2) % 3], "GET", "keys/my_key?quorum=true", "").await;
        assert_eq!(read["node"], written["node"]);
    }
    assert_eq!(cluster[0].client().put("/my_key", "v3").await, 2);
    assert_eq!(ok(&cluster[0], "GET", "keys/my_key", "").await["node"]["value"], "2");
}

#[tokio::test]
async fn a_stream_replays_and_goes_on_without_hidden_keys_or_refreshes() {
    let cluster = plan(1).start().await;
    let member = &cluster[0];
    let first = ok(member, "PUT", "keys/d/a", "value=1").await["node"]["modifiedIndex"].clone();
    ok(member, "PUT", "keys/d/_hidden", "value=1").await;
    let mut stream = wait(member, "d", &format!("recursive=true&stream=true&waitIndex={first}")).await;
    let mut hidden = wait(member, "d/_hidden", "").await;
    assert_eq!(ok(member, "GET", "stats/store", "").await["watchers"], 2);
    ok(member, "PUT", "keys/d/a", "refresh=true&ttl=600").await;
    ok(member, "PUT", "keys/dd", "value=1").await;
    ok(member, "PUT", "keys/d/e/f", "value=1").await;
    ok(member, "DELETE", "keys/d?recursive=true", "").await;
    for expected in ["set /d/a", "set /d/e/f", "delete /d"] {
        assert_eq!(next(&mut stream).await, expected);
    }
    assert_eq!(next(&mut hidden).await, "delete /d");

    drop(stream);
    eventually("the waits to be forgotten", async || {
        let stats = ok(member, "GET", "stats/store", "").await;
        if stats["watchers"] == 0 { Ok(()) } else { Err(stats) }
    })
    .await;
}

#[tokio::test]
async fn keys_expire_alike_on_all_members_after_the_leader_dies() {
    let mut cluster = plan(3).start().await;
    let [leader, one, other] = cluster.roles().await;
    ok(&cluster[leader], "PUT", "keys/d", "dir=true&ttl=600").await;
    ok(&cluster[leader], "PUT", "keys/d/inside", "value=1").await;
    let updated = ok(&cluster[leader], "PUT", "keys/d", "dir=true&prevExist=true&ttl=2").await;
    assert_eq!((&updated["node"]["ttl"], &updated["node"]["dir"]), (&json!(2), &json!(true)));
    cluster[leader].kill();

    let after = format!("waitIndex={}", updated["node"]["modifiedIndex"].as_u64().unwrap() + 1);
    let event = wait(&cluster[one], "d/inside", &after).await.next().await.unwrap();
    assert_eq!((&event["action"], &event["node"]["key"]), (&json!("expire"), &json!("/d")));
    assert_eq!(event["prevNode"]["expiration"], updated["node"]["expiration"]);
    cluster[leader].start().await;
    for member in [other, leader] {
        assert_eq!(wait(&cluster[member], "d", &after).await.next().await.as_ref(), Some(&event));
        assert_eq!(cluster[member].endpoint.v2("GET", "keys/d/inside", "").await.body["errorCode"], 100);
    }
}

#[tokio::test]
async fn keys_events_and_users_come_by_snapshot_and_survive_restarts() {
    let mut cluster =
        plan(3).flag("snapshot-count", 50).flag("snapshot-catchup-entries", 10).peer_proxies().start().await;
    let [leader, laggard, _] = cluster.roles().await;
    let mut stream = wait(&cluster[laggard], "queue", "recursive=true&stream=true").await;
    cluster[laggard].peer_proxy().cut();
    ok(&cluster[leader], "PUT", "keys/timed", "value=1&ttl=600").await;
    ok(&cluster[leader], "PUT", "auth/users/ann", r#"{"user":"ann","password":"secret"}"#).await;
    let mut events = Vec::new();
    for number in 0..300 {
        events.push(ok(&cluster[leader], "POST", "keys/queue", &format!("value={number}")).await);
    }
    let expected = everything(&cluster[leader]).await;
    cluster[laggard].peer_proxy().restore();
    cluster[laggard].process().wait_for("installed a snapshot").await;
    for event in &events {
        assert_eq!(stream.next().await.as_ref(), Some(event));
    }
    assert_eq!(everything(&cluster[laggard]).await, expected);

    cluster.kill_all();
    cluster.start_all().await;
    for member in &cluster.members {
        assert_eq!(everything(member).await, expected);
        assert_eq!(
            wait(member, "queue", "recursive=true&waitIndex=1").await.next().await.as_ref(),
            events.first()
        );
        assert_eq!(ok(member, "GET", "auth/users", "").await, json!({"users": [{"user": "ann"}]}));
        assert_eq!(ok(member, "GET", "stats/store", "").await["createSuccess"], 300);
    }
}

#[tokio::test]
async fn what_is_too_deep_or_too_large_is_refused() {
    let cluster = plan(1).start().await;
    let endpoint = &cluster[0].endpoint;
    let deepest = format!("keys{}", "/a".repeat(128));
    for (method, path, body, code) in [
        ("PUT", format!("{deepest}/a"), "value=1".to_owned(), 209),
        ("POST", deepest.clone(), "value=1".into(), 209),
        ("GET", format!("keys{}", "/a".repeat(20_000)), String::new(), 209),
        ("PUT", "keys/k".into(), format!("ttl={}", u64::MAX), 202),
        ("PUT", "keys/k".into(), format!("value={}", "v".repeat(10 * MIB - 5)), 210),
    ] {
        let reply = endpoint.v2(method, &path, &body).await;
        assert_eq!((reply.status, &reply.body["errorCode"]), (400, &json!(code)), "{reply:?}");
    }
    assert_eq!(ok(&cluster[0], "GET", "keys", "").await["node"], json!({"dir": true}));

    ok(&cluster[0], "PUT", &deepest, "value=bottom").await;
    assert!(endpoint.get("/v2/keys?recursive=true").await.body.contains(r#""value":"bottom""#));
    ok(&cluster[0], "DELETE", "keys/a?recursive=true", "").await;
    assert_eq!(ok(&cluster[0], "PUT", "keys/../..//x/./y/", "value=%ff").await["node"]["key"], "/x/y");
}

#[tokio::test]
async fn deprecation_stops_a_member_that_holds_v2_data_and_loses_none() {
    let mut cluster = plan(1).start().await;
    let member = &mut cluster[0];
    ok(member, "PUT", "keys/k", "value=kept").await;
    member.process().terminate().await;
    let flags = member.flags.clone();
    member.set_flag("enable-v2", false);
    member.set_flag("v2-deprecation", "write-only-drop-data");
    let refused = member.spawn().finish().await;
    assert!(!refused.status.success() && refused.stderr.contains("disallowed custom content in v2store"));
    member.flags = flags;
    member.start().await;
    assert_eq!(ok(member, "GET", "keys/k", "").await["node"]["value"], "kept");
}
