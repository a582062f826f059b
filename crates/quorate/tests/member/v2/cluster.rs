use quorate_harness::{Endpoint, Ports, eventually};
use serde_json::json;

use super::{ok, plan};

#[tokio::test]
async fn members_machines_and_stats_tell_the_truth() {
    // No election may come between the questions.
    let mut cluster = plan(3).flag("election-timeout", 5000).start().await;
    let [leader, follower, victim] = cluster.roles().await;
    let mut ids = Vec::new();
    for member in &cluster.members {
        ids.push(format!("{:x}", member.id().await));
    }
    let (leader, follower, leader_id, follower_id) =
        (&cluster[leader], &cluster[follower], &ids[leader], &ids[follower]);
    for _ in 0..5 {
        ok(follower, "PUT", "keys/k", "value=1").await;
    }

    let shown = json!({"id": leader_id, "name": leader.name, "peerURLs": [leader.peer_url], "clientURLs": [leader.endpoint.url()]});
    assert_eq!(ok(follower, "GET", "members/leader", "").await, shown);
    let listed = ok(follower, "GET", "members", "").await;
    assert!(listed["members"].as_array().is_some_and(|all| all.len() == 3 && all.contains(&shown)));
    let mut urls = Vec::from_iter(cluster.members.iter().map(|member| member.endpoint.url()));
    urls.sort();
    assert_eq!(ok(follower, "GET", "machines", "").await, urls.join(", "));

    let stats = ok(follower, "GET", "stats/self", "").await;
    assert_eq!(
        [&stats["id"], &stats["state"], &stats["leaderInfo"]["leader"]],
        [follower_id, "StateFollower", leader_id]
    );
    assert!(stats["recvAppendRequestCnt"].as_u64() >= Some(5), "{stats}");
    let stats = ok(leader, "GET", "stats/self", "").await;
    assert!(stats["state"] == "StateLeader" && stats["sendAppendRequestCnt"].as_u64() >= Some(5), "{stats}");
    assert_eq!(follower.endpoint.v2("GET", "stats/leader", "").await.status, 403);
    follower.endpoint.v2("GET", "keys/missing", "").await;
    let stats = ok(follower, "GET", "stats/store", "").await;
    assert_eq!([&stats["setsSuccess"], &stats["getsFail"], &stats["getsSuccess"]], [5, 1, 0]);

    let endpoint = leader.endpoint.clone();
    eventually("round trips to be counted", async || {
        let stats = endpoint.v2("GET", "stats/leader", "").await.body;
        let trips = &stats["followers"][follower_id];
        let counted = trips["counts"]["success"].as_u64() >= Some(5)
            && trips["latency"]["average"].as_f64() > Some(0.0);
        if counted { Ok(()) } else { Err(stats) }
    })
    .await;
    cluster[victim].kill();
    eventually("a failure to be counted", async || {
        endpoint.v2("PUT", "keys/k", "value=2").await;
        let stats = endpoint.v2("GET", "stats/leader", "").await.body;
        if stats["followers"][&ids[victim]]["counts"]["fail"].as_u64() > Some(0) {
            Ok(())
        } else {
            Err(stats)
        }
    })
    .await;
}

#[tokio::test]
async fn members_are_added_moved_and_removed() {
    let cluster = plan(1).start().await;
    let endpoint = &cluster[0].endpoint;
    let ports = Ports::reserve(2);
    let [first, second] = [0, 1].map(|at| Endpoint::plain(ports.get(at)).url());
    let body = |url: &str| json!({"peerURLs": [url]}).to_string();

    let added = endpoint.v2("POST", "members", &body(&first)).await;
    let id = added.body["id"].as_str().unwrap();
    let shown = |url| json!({"id": id, "name": "", "peerURLs": [url], "clientURLs": []});
    assert_eq!((added.status, &added.body), (201, &shown(&first)));
    let path = format!("members/{id}");
    for (method, path, body, status) in [
        ("PUT", &*path, body(&cluster[0].peer_url), 409),
        ("PUT", &path, body("nonsense"), 400),
        ("PUT", &path, "{}".into(), 400),
        ("PUT", &path, "a=form".into(), 415),
        ("PUT", "members/abc", body(&second), 404),
        ("DELETE", "members/xyz", String::new(), 404),
        ("DELETE", "members", String::new(), 405),
        ("PUT", &path, body(&second), 204),
    ] {
        let reply = endpoint.v2(method, path, &body).await;
        assert_eq!(reply.status, status, "{method} {path} {body}: {reply:?}");
    }
    let listed = async || ok(&cluster[0], "GET", "members", "").await["members"].as_array().unwrap().clone();
    assert!(listed().await.contains(&shown(&second)));
    assert_eq!(endpoint.v2("DELETE", &path, "").await.status, 204);
    assert_eq!(endpoint.v2("DELETE", &path, "").await.status, 410);
    assert_eq!(listed().await.len(), 1);
}
