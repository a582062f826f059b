//! Losing the leader, or a link to it, costs clients time and no error.

use std::time::Duration;

use quorate_harness::PATIENCE;
use tokio::time::sleep;

use crate::{load::Load, support::plan};

#[tokio::test]
async fn writes_in_flight_take_effect_once_when_the_leader_is_killed() {
    let mut cluster = plan(3).start().await;
    let [leader, first, second] = cluster.roles().await;
    let load = Load::start("load/", &[cluster[first].client(), cluster[second].client()]);
    load.advance(10).await;
    cluster[leader].kill();
    load.advance(10).await;
    cluster[leader].start().await;
    load.advance(10).await;

    let outcome = load.finish().await;
    for client in cluster.clients() {
        outcome.assert_exactly_once(&client).await;
    }
}

#[tokio::test]
async fn writes_in_flight_take_effect_once_when_a_followers_link_breaks() {
    let mut cluster = plan(3).peer_proxies().start().await;
    let [leader, follower, _] = cluster.roles().await;
    let load = Load::start("load/", &[cluster[follower].client()]);
    // A proxy carries only what peers dial, so the follower's calls to the leader pass through the leader's.
    // The longest cut outlasts the follower's election timer.
    let cuts = [(follower, 50), (leader, 50), (follower, 1200), (leader, 10), (leader, 200), (follower, 10)];
    let mut connections_cut = 0;
    for (member, milliseconds) in cuts {
        load.advance(5).await;
        connections_cut += cluster[member].peer_proxy().cut();
        sleep(Duration::from_millis(milliseconds)).await;
        cluster[member].peer_proxy().restore();
    }
    load.advance(5).await;
    assert!(connections_cut >= cuts.len(), "the peers bypassed their advertised URLs");

    let outcome = load.finish().await;
    for client in cluster.clients() {
        outcome.assert_exactly_once(&client).await;
    }
}

#[tokio::test]
async fn a_leader_hands_over_on_sigterm() {
    // The test gives up before any election timer can fire.
    let election_timeout = PATIENCE + Duration::from_secs(5);
    let mut cluster = plan(3).flag("election-timeout", election_timeout.as_millis()).start().await;
    let [leader, first, second] = cluster.roles().await;
    let survivors = [cluster[first].client(), cluster[second].client()];
    let load = Load::start("load/", &survivors);
    load.advance(10).await;

    assert_eq!(cluster[leader].process().terminate().await.status.code(), Some(0));
    load.advance(10).await;
    assert_ne!(cluster.leader().await, leader);
    load.finish().await.assert_exactly_once(&survivors[0]).await;
}

#[tokio::test]
async fn a_leader_whose_peer_port_is_blocked_is_not_ready_and_resigns() {
    let mut cluster = plan(3).peer_proxies().start().await;
    let [leader, follower, _] = cluster.roles().await;
    cluster[leader].peer_proxy().cut();
    assert_eq!(cluster[leader].probes.get("/readyz").await.status, 503);
    let client = cluster[follower].client();
    quorate_harness::eventually("a new leader", async || {
        client.try_call(quorate_harness::request::put("key", "value")).await
    })
    .await;
}

#[tokio::test]
async fn a_follower_whose_peer_port_is_blocked_is_not_ready_at_once() {
    // With timers so long that it goes on trusting its leader.
    let mut cluster = plan(3).flag("election-timeout", 20_000).peer_proxies().start().await;
    let [_, follower, _] = cluster.roles().await;
    assert_eq!(cluster[follower].probes.get("/readyz").await.status, 200);
    cluster[follower].peer_proxy().cut();
    assert_eq!(cluster[follower].probes.get("/readyz").await.status, 503);
}

#[tokio::test]
async fn flapping_connections_cause_no_storm_of_elections() {
    // No timer fires, so any election comes from the news of a closed connection.
    let mut cluster = plan(3).flag("election-timeout", 50_000).peer_proxies().start().await;
    let [leader, follower, _] = cluster.roles().await;
    let (first_term, pause) = (cluster[leader].status().await.raft_term, Duration::from_millis(20));
    for member in (0..3).cycle().take(30) {
        cluster[member].peer_proxy().cut();
        sleep(pause).await;
        cluster[member].peer_proxy().restore();
        sleep(pause).await;
    }
    cluster[follower].client().put("key", "value").await;
    assert_eq!(cluster[follower].status().await.raft_term, first_term, "a reset is no sign of death");

    // A refusal is, but only a few times in a row, though it follows the lead from member to member.
    for _ in 0..60 {
        let leader = cluster.leader().await;
        cluster[leader].peer_proxy().close_port();
        for member in 0..3 {
            cluster[member].peer_proxy().cut();
        }
        sleep(pause).await;
        (0..3).for_each(|member| cluster[member].peer_proxy().restore());
        sleep(pause).await;
    }
    cluster[follower].client().put("key", "value").await;
    let elections = cluster[follower].status().await.raft_term - first_term;
    assert!(elections <= 25, "{elections} elections in 60 flaps");
}

#[tokio::test]
async fn followers_that_restart_in_turn_do_not_depose_the_leader() {
    // So long that no pause of a busy machine causes an election.
    let mut cluster = plan(3).flag("election-timeout", 5000).start().await;
    let [leader, first, second] = cluster.roles().await;
    let term = cluster[leader].status().await.raft_term;
    for follower in [first, second, first] {
        cluster[follower].kill();
        cluster[follower].start().await;
    }
    assert_eq!((cluster.leader().await, cluster[leader].status().await.raft_term), (leader, term));
}
