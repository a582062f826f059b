//! `quorate status`, `history`, `trace` and `top`.

use futures_util::future::join_all;
use quorate_harness::{Authority, Cluster, Tool, auth::password_of, eventually, request::*};
use quorate_proto::{authpb::permission::Type, etcdserverpb::RangeRequest, quoratepb::TraceRequest};
use serde_json::{Value, json};

use crate::support::{MIB, noise, plan, quorate, single_member};

/// It knows one endpoint.
fn tool_at(cluster: &Cluster, index: usize) -> Tool {
    quorate().with("ETCDCTL_ENDPOINTS", cluster[index].endpoint.url())
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn status_shows_all_members_and_their_clients_from_any_one() {
    let authority = Authority::new("ours");
    let mut cluster = plan(3).flag("election-timeout", 1000).https(&authority.issue("app")).lay_out();
    cluster.certify(&authority);
    cluster.start_all().await;
    let [leader, one, other] = cluster.roles().await;
    let (tool, client) = (tool_at(&cluster, one).showing(&authority.issue("admin")), cluster[other].client());
    client.put("key", "x").await;
    let is_busy = |it: &Value| {
        it["certificate"] == "app" && it["member"] == cluster[other].name && it["calls_per_second"] != 0.0
    };
    let status = eventually("a rate", async || {
        client.value("key").await;
        Some(tool.json(&["status"]).await)
            .filter(|it| it["clients"].as_array().unwrap().iter().any(is_busy))
            .ok_or(())
    })
    .await;
    let member = |status: &Value, index: usize| {
        status["members"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == format!("test-{index}"))
            .unwrap()
            .clone()
    };
    assert_eq!(
        [leader, one, other].map(|at| member(&status, at)["role"].clone()),
        ["leader", "follower", "follower"]
    );
    assert_eq!((&status["tolerated_failures"], &status["keys"]), (&json!(1), &json!(1)));
    let follower = member(&status, other);
    assert!(
        follower["sync_ms"].as_f64() > Some(0.0) && follower["free_bytes"].as_u64() > Some(0),
        "{follower}"
    );
    assert!(follower["peer_ms"][&cluster[leader].name].as_f64() > Some(0.0), "{follower}");
    assert!(follower["certificates_expire"]["--peer-cert-file"].as_str().unwrap().starts_with("4096-"));

    cluster[other].kill();
    let status = tool.json(&["status"]).await;
    assert_eq!(
        (&member(&status, other)["role"], &status["tolerated_failures"]),
        (&json!("silent"), &json!(0))
    );
    assert!(tool.succeed(&["status"]).await.contains("writes stop if a member fails"));
    cluster[leader].kill();
    tool.fail(&["status"], "too few members answer").await;
}

#[tokio::test]
async fn history_and_trace_name_the_member_and_the_leader_of_each_request() {
    let mut cluster = plan(3).flag("election-timeout", 1000).start().await;
    let [leader, follower, other] = cluster.roles().await;
    let (tool, names) =
        (tool_at(&cluster, other), Vec::from_iter(cluster.members.iter().map(|it| it.name.clone())));
    let trace = tool.trace(&["--prefix", "/a/"]).await;
    cluster[follower].client().put("/b/unseen", "x").await;
    let _watch = cluster[leader].client().watch(watch_prefix("/a/watched")).await;
    let first = cluster[follower].client().put("/a/key", "one").await;
    cluster[leader].client().call(delete("/a/key")).await;
    cluster[follower].client().call(get("/a/agreed")).await;
    cluster[follower].client().call(RangeRequest { serializable: true, ..get("/a/stale") }).await;
    for (method, key, member, route, leader) in [
        ("Put", "/a/key", follower, "forwarded", Some(leader)),
        ("DeleteRange", "/a/key", leader, "local", Some(leader)),
        ("Range", "/a/agreed", follower, "forwarded", Some(leader)),
        ("Range", "/a/stale", follower, "local", None),
        ("Watch", "/a/watched", leader, "local", None),
    ] {
        let seen = trace.find(method, key).await;
        let way =
            json!([seen["member"], seen["route"], seen["leader"], seen["quorum_ms"] != 0.0, seen["error"]]);
        assert_eq!(
            way,
            json!([names[member], route, leader.map(|at| &names[at]), leader.is_some(), null]),
            "{seen}"
        );
    }
    assert_eq!(trace.so_far().len(), 5);
    cluster[leader].client().call(delete("/a/absent")).await;
    assert_eq!(trace.find("Put", "/a/key").await["revision"], first);
    assert_eq!(trace.find("DeleteRange", "/a/absent").await["revision"], Value::Null);

    cluster[leader].kill();
    let next = cluster.leader().await;
    let lease = cluster[other].client().call(grant(2)).await.id;
    cluster[other].client().call(put_leased("/a/key", lease)).await;
    eventually("an expiry", async || cluster[other].client().value("/a/key").await.map_or(Ok(()), Err)).await;
    let history = tool.json(&["history", "/a/key"]).await;
    assert_eq!(column(&history, "revision"), Value::from_iter(first..first + 4));
    assert_eq!(column(&history, "change"), json!(["create", "delete", "create", "expire"]));
    assert_eq!(column(&history, "member"), json!([names[follower], names[leader], names[other], null]));
    assert_eq!(column(&history, "leader"), json!([leader, leader, next, next].map(|at| &names[at])));
    assert_eq!(history[0]["client"], trace.find("Put", "/a/key").await["client"]);
    assert!(
        history[0]["client"].as_str().unwrap().starts_with("127.0.0.1:") && history[3]["client"].is_null()
    );
    assert!(history[0]["time"].as_str() < history[3]["time"].as_str());

    cluster[follower].kill();
    let (began, refusal) =
        (std::time::Instant::now(), cluster[other].client().try_call(put("/a/late", "x")).await.unwrap_err());
    let (took_ms, late) = (began.elapsed().as_secs_f64() * 1e3, trace.find("Put", "/a/late").await);
    let spent_ms: f64 =
        ["receive_ms", "quorum_ms", "local_ms"].iter().map(|part| late[part].as_f64().unwrap()).sum();
    assert!(late["error"] == refusal.message() && spent_ms <= took_ms, "{late}");
}

#[tokio::test]
async fn history_has_just_the_revisions_that_can_be_read_and_keys_stay_text() {
    let (cluster, client) = single_member().await;
    let (tool, key) = (tool_at(&cluster, 0), "/\x1b[2J\n/key");
    join_all((0..600).map(|_| client.put(key, "x"))).await;
    let revisions = async || column(&tool.json(&["history", key]).await, "revision");
    assert_eq!(revisions().await, Value::from_iter(2..602));
    let later = client.put("other", "x").await;
    client.call(compact(500)).await;
    assert_eq!(revisions().await, Value::from_iter(500..602));
    client.call(compact(later)).await;
    assert_eq!(revisions().await, json!([601]));
    assert!(tool.succeed(&["top", "--seconds=1"]).await.contains("/\\u{1b}[2J\\n/ "));

    client.put("/\u{9b}2J/key", "x").await;
    assert!(tool.succeed(&["top", "--seconds=1", "-w", "json"]).await.contains("/\\u009b2J/"));

    client.call(delete(key)).await;
    client.call(compact(client.put("other", "x").await)).await;
    assert_eq!(revisions().await, json!([]));
    assert!(tool.succeed(&["history", key]).await.starts_with("/\\u{1b}[2J\\n/key has not existed since"));
    tool.fail(&["trace", "--prefix", &"x".repeat(600)], "a prefix may have").await;
}

#[tokio::test]
async fn a_user_sees_nothing_of_a_key_that_they_may_not_read() {
    let (cluster, client) = single_member().await;
    let root = client.enable_auth().await;
    root.add_user("alice").await;
    root.grant_prefix("alice", Type::Readwrite, "/open/").await;
    let alice = client.log_in("alice").await;
    let [as_root, as_alice] = ["root", "alice"]
        .map(|user| tool_at(&cluster, 0).with("ETCDCTL_USER", format!("{user}:{}", password_of(user))));
    // It has a connection of its own, and reads no event.
    let _stuck = cluster[0].client().log_in("root").await.watch(watch_prefix("/registry/secrets/")).await;
    for number in 0..24 {
        root.put("/registry/secrets/a/hidden", noise(number, MIB)).await;
    }
    let traces = [as_root.trace(&[]).await, as_alice.trace(&[]).await];
    let write = async {
        loop {
            root.call(txn([put("/registry/secrets/a/small", "x").op(), put("/open/key", "x").op()])).await;
            root.call(get_prefix("/registry/secrets/b")).await;
            root.put(&format!("/open/{}hidden", "x".repeat(600)), "x").await;
            root.call(RangeRequest { range_end: "/a-hidden".into(), ..get("/open/z") }).await;
            alice.put("/open/hers", "x").await;
        }
    };
    let (all, hers) = tokio::select! {
        both = async { tokio::join!(as_root.json(&["top"]), as_alice.json(&["top"])) } => both,
        () = write => unreachable!(),
    };
    assert_eq!(column(&all["largest"], "group"), json!(["secrets", "/open/"]));
    assert!(column(&all["busiest"], "group").as_array().unwrap().contains(&json!("secrets")), "{all}");
    assert_eq!(all["slowest_watchers"][0]["keys"]["key"], "/registry/secrets/");
    assert!(all["slowest_watchers"][0]["lag_revisions"].as_i64() > Some(1), "{all}");
    assert_eq!(
        [column(&hers["largest"], "group"), column(&hers["busiest"], "group")],
        [0; 2].map(|_| json!(["/open/"]))
    );

    traces[0].find("Txn", "/registry/secrets/a/small").await;
    assert_eq!(traces[1].find("Txn", "/open/key").await["response_bytes"], 0);
    assert_eq!(traces[1].find("Put", "/open/hers").await["user"], "alice");
    assert_eq!(as_alice.json(&["history", "/open/hers"]).await[0]["user"], "alice");
    assert_eq!(as_root.json(&["status"]).await["clients"][0]["users"], json!(["alice", "root"]));
    let status = as_alice.json(&["status"]).await;
    assert_eq!(status["clients"], json!([]));
    let seen = json!([hers, traces[1].so_far(), status, as_alice.succeed(&["doctor"]).await]).to_string();
    assert!(!seen.contains("secrets") && !seen.contains("hidden"), "{seen}");
    as_alice.fail(&["history", "/registry/secrets/a/hidden"], "permission denied").await;
    for command in [&["status"][..], &["trace"], &["top"], &["history", "/open/hers"]] {
        tool_at(&cluster, 0).fail(command, "give --user").await;
    }
}

#[tokio::test]
async fn a_cursor_does_not_tell_whether_a_prefix_matches_hidden_keys() {
    let (_cluster, client) = single_member().await;
    let root = client.enable_auth().await;
    root.add_user("alice").await;
    let (alice, key) = (client.log_in("alice").await, format!("/hidden/{}", "x".repeat(500)));
    let start = alice.call(TraceRequest::default()).await.cursors;
    // More than one answer holds.
    for _ in 0..12 {
        join_all((0..100).map(|_| root.call(get(&key)))).await;
        alice.call(TraceRequest::default()).await;
    }
    let guess = async |prefix: &'static str| {
        alice.call(TraceRequest { prefix: prefix.into(), cursors: start.clone() }).await
    };
    let (right, wrong) = (guess("/hid").await, guess("/hix").await);
    assert!(right == wrong && right.cursors != start, "{right:?} {wrong:?}");
}

#[tokio::test]
async fn a_trace_outlasts_the_member_that_it_asks() {
    let mut cluster = plan(3).start().await;
    cluster.kill(1..2);
    cluster.leader().await;
    let urls = [0, 1].map(|index| cluster[index].endpoint.url()).join(",");
    let trace = quorate().with("ETCDCTL_ENDPOINTS", urls).trace(&[]).await;
    cluster[1].start().await;
    cluster[0].kill();
    eventually("a traced read", async || {
        cluster[2].client().call(RangeRequest { serializable: true, ..get("later") }).await;
        trace.so_far().iter().any(|request| request["key"] == "later").then_some(()).ok_or(())
    })
    .await;
}

#[tokio::test]
async fn commands_connect_as_etcdctl_does() {
    let authority = Authority::new("ours");
    let mut cluster = plan(1).https(&authority.issue("client")).lay_out();
    cluster.certify(&authority);
    cluster.start_all().await;
    let admin = authority.issue("admin");
    let tool = quorate().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url().replace("https://", ""));
    let tool = ["CACERT", "USER", "DISCOVERY_SRV", "DIAL_TIMEOUT", "INSECURE_TRANSPORT", "WRITE_OUT"]
        .iter()
        .fold(tool, |tool, name| tool.with(&format!("ETCDCTL_{name}"), ""))
        .with("ETCDCTL_PASSWORD", "of nobody")
        .with("ETCDCTL_CERT", admin.certificate.display())
        .with("ETCDCTL_KEY", admin.key.display());
    tool.fail(&["status"], "unknown authority").await;
    let tool = tool.with("ETCDCTL_INSECURE_SKIP_TLS_VERIFY", "1");
    let flags = ["--debug", "--hex=false", "--keepalive-time", "2s", "--keepalive-timeout=6s", "-w", "table"];
    assert!(tool.succeed(&[&["status"], &flags[..]].concat()).await.contains("ROLE"));
    assert!(tool.clone().with("ETCDCTL_WRITE_OUT", "json").succeed(&["status"]).await.starts_with('{'));
    tool.fail(&["status", "--dial-timeout=0", "--command-timeout=soon"], "invalid --command-timeout").await;
    tool.fail(&["--command-timeout", "1s", "status"], "a command comes before its flags").await;

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let tool = tool.with("ETCDCTL_ENDPOINTS", silent.local_addr().unwrap());
    tool.fail(&["status", "--dial-timeout=100ms", "--command-timeout=200ms"], "no answer within 300ms").await;
}
