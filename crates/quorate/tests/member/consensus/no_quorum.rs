//! What a member that is left alone refuses, and what it still does.

use quorate_harness::{Cluster, Code, Member, request};
use quorate_proto::etcdserverpb::RangeRequest;
use serde_json::json;

use crate::support::{assert_refused, plan, text};

const NO_LEADER: &str = "etcdserver: no leader";

#[tokio::test]
async fn a_member_left_alone_refuses_writes_and_serves_stale_reads() {
    // Side by side, since each case mostly waits for requests to time out.
    let leader_is_left = async {
        let mut cluster = plan(3).start().await;
        let [leader, first, second] = cluster.roles().await;
        lose_and_regain_quorum(&mut cluster, leader, [first, second]).await;
    };
    let follower_is_left = async {
        let mut cluster = plan(3).start().await;
        let [leader, first, second] = cluster.roles().await;
        lose_and_regain_quorum(&mut cluster, first, [second, leader]).await;
    };
    tokio::join!(leader_is_left, follower_is_left);
}

async fn lose_and_regain_quorum(cluster: &mut Cluster, survivor: usize, lost: [usize; 2]) {
    let client = cluster[survivor].client();
    client.put("kept", "before").await;
    let mut strict_watch = client.requiring_leader().watch(request::watch_prefix("watched")).await;
    let mut patient_watch = client.watch(request::watch_prefix("watched")).await;
    lost.into_iter().for_each(|member| cluster[member].kill());

    let member = &cluster[survivor];
    tokio::join!(assert_requests_time_out(member), async {
        assert_refused(strict_watch.try_next().await, Code::Unavailable, NO_LEADER);
        assert_leaderless(member).await;
        assert_alive_but_unready(member).await;
    });

    cluster.start([lost[0]]).await;
    cluster.leader().await;
    client.put("watched", "after").await;
    assert_eq!(text(&patient_watch.events(1).await[0].kv.as_ref().unwrap().value), "after");
}

async fn assert_requests_time_out(member: &Member) {
    let client = member.client();
    let (write, read) =
        tokio::join!(client.try_call(request::put("doubtful", "")), client.try_call(request::get("kept")));
    for status in [write.unwrap_err(), read.unwrap_err()] {
        assert_eq!(status.code(), Code::Unavailable, "{status:?}");
        // etcd too gives any of these, by when it notices that the leader is gone.
        let known = ["etcdserver: request timed out", "etcdserver: leader changed", NO_LEADER];
        assert!(known.iter().any(|message| status.message().starts_with(message)), "{status:?}");
    }
}

async fn assert_leaderless(member: &Member) {
    let client = member.client();
    let strict = client.requiring_leader();
    let stale_read = RangeRequest { serializable: true, ..request::get("kept") };
    assert_refused(strict.try_call(request::put("refused", "")).await, Code::Unavailable, NO_LEADER);
    assert_refused(strict.try_call(stale_read.clone()).await, Code::Unavailable, NO_LEADER);
    let new_watch =
        async { strict.open(request::create_watch(request::watch_prefix("k"))).await?.try_next().await };
    assert_refused(new_watch.await, Code::Unavailable, NO_LEADER);

    assert_eq!(text(&client.call(stale_read).await.kvs[0].value), "before");
    let status = member.status().await;
    assert_eq!((status.leader, status.errors), (0, vec![NO_LEADER.to_owned()]));
}

async fn assert_alive_but_unready(member: &Member) {
    let probes = &member.probes;
    assert_eq!(probes.get("/livez").await.status, 200);
    assert_eq!(probes.get("/health?serializable=true").await.status, 200);
    assert_eq!(probes.get("/readyz?exclude=linearizable_read").await.status, 200);

    let health = probes.get("/health").await;
    assert_eq!((health.status, health.json()), (503, json!({"health": "false", "reason": "RAFT NO LEADER"})));
    let ready = probes.get("/readyz").await;
    assert_eq!(ready.status, 503);
    assert!(ready.body.contains("[-]linearizable_read failed: "), "{ready:?}");
    assert!(ready.body.contains("[+]serializable_read ok\n"), "{ready:?}");
}
