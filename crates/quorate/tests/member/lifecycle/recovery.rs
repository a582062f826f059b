//! `quorate recover`.

use quorate_harness::{Cluster, Member, Passage, READY_LINE, eventually, request::watch_prefix_from};
use quorate_proto::quoratepb::{RecoverRequest, SurveyRequest};

use crate::support::{plan, quorate, start_failure, wait_for_voters};

/// Returns its birth.
async fn wait_until_leaderless(member: &Member) -> u64 {
    eventually("no leader", async || {
        let survey = member.client().call(SurveyRequest {}).await;
        if survey.has_leader { Err(survey) } else { Ok(survey.birth) }
    })
    .await
}

/// Cuts the first member off from the others.
fn partition(cluster: &Cluster) {
    cluster[0].peer_proxy().cut();
    for member in &cluster.members[1..] {
        member.peer_proxy().set_passage(&cluster[0].peer_url, Passage::Reset);
    }
}

fn heal(cluster: &Cluster) {
    cluster.members.iter().for_each(|member| member.peer_proxy().restore());
}

async fn recover_from_the_first(cluster: &Cluster) {
    quorate().succeed(&["recover", &format!("--endpoints={}", cluster[0].endpoint.url())]).await;
}

#[tokio::test]
async fn it_goes_on_from_the_most_advanced_survivor_and_the_others_come_back_by_themselves() {
    let mut cluster = plan(5).start().await;
    let tool = quorate().on(&cluster);
    cluster[0].client().put("seen by", "all").await;
    cluster[0].kill();
    cluster.leader().await;
    let kept = cluster[1].client().put("missed by", "the first").await;
    // Otherwise it could pass that write on.
    cluster.kill(1..2);
    cluster.leader().await;
    let (lost, term) =
        (cluster[2].client().put("lost", "for good").await, cluster[2].status().await.raft_term);
    cluster.kill(2..5);
    (2..5).for_each(|index| cluster[index].wipe());
    (0..2).for_each(|index| _ = cluster[index].spawn());
    // One that comes back empty makes no majority.
    cluster[2].spawn();
    for index in 0..2 {
        eventually("its port", async || cluster[index].endpoint.request("GET", "/version", "").await).await;
    }
    let only_the_first = format!("--endpoints={}", cluster[0].endpoint.url());
    quorate().fail(&["recover", &only_the_first], "\"test-1\" has survived too").await;

    let said = quorate().json(&["recover", &format!("--endpoints={}", cluster.urls()[..2].join(","))]).await;
    assert_eq!(said["from"], "test-1");
    assert!(
        said["kept_revision"].as_i64().unwrap() <= kept
            && said["revision"].as_i64().unwrap() > lost + 1_000_000
    );
    let client = cluster[1].client();
    assert_eq!(
        (client.value("missed by").await.as_deref(), client.value("lost").await),
        (Some("the first"), None)
    );
    assert!(client.watch(watch_prefix_from("lost", lost + 1)).await.next().await.compact_revision > lost);
    assert!(cluster[1].status().await.raft_term > term);

    cluster[3].start().await;
    quorate().on(&cluster).succeed(&["member", "remove", "test-4"]).await;
    wait_for_voters(&client, &["test-0", "test-1", "test-2", "test-3"]).await;
    cluster[0].client().wait_to_hold_as(&client).await;
    assert!(cluster[0].path("damaged/identity").exists());
    tool.fail(&["recover"], "there is nothing to recover").await;
}

#[tokio::test]
async fn a_stopped_member_recovers_once_at_its_next_start() {
    let mut cluster = plan(3).start().await;
    let last = cluster[0].client().put("key", "value").await;
    let folder = format!("--data-dir={}", cluster[0].data_dir.display());
    quorate().fail(&["recover", &folder], "is locked by another").await;
    quorate()
        .fail(&["recover", &format!("--data-dir={}", cluster.folder().display())], "holds no member")
        .await;
    cluster.kill_all();
    quorate().succeed(&["recover", &folder]).await;
    cluster[0].start().await;
    let recovered = cluster[0].client().revision().await;
    assert!(recovered > last + 1_000_000);

    cluster[0].kill();
    cluster[2].wipe();
    cluster.start_all().await;
    wait_for_voters(&cluster[1].client(), &["test-0", "test-1", "test-2"]).await;
    assert_eq!(
        (cluster[1].client().revision().await, cluster[2].client().value("key").await),
        (recovered, Some("value".into()))
    );
}

#[tokio::test]
async fn the_leader_and_a_follower_survive() {
    let mut cluster = plan(5).start().await;
    let leader = cluster.leader().await;
    let follower = (leader + 1) % 5;
    (2..5).for_each(|step| cluster[(leader + step) % 5].kill());
    wait_until_leaderless(&cluster[follower]).await;
    quorate().on(&cluster).succeed(&["recover"]).await;
}

#[tokio::test]
async fn a_lost_majority_that_returns_together_rejoins() {
    let mut cluster = plan(3).start().await;
    for round in ["first", "second", "third"] {
        cluster.kill(1..3);
        recover_from_the_first(&cluster).await;
        cluster[0].client().put("key", round).await;
        cluster.start(1..3).await;
        for index in 1..3 {
            assert_eq!(cluster[index].client().value("key").await.as_deref(), Some(round));
        }
        wait_for_voters(&cluster[0].client(), &["test-0", "test-1", "test-2"]).await;
    }
}

#[tokio::test]
async fn a_survivor_that_was_out_of_reach_rejoins_without_a_restart() {
    let mut cluster = plan(3).peer_proxies().start().await;
    cluster[2].kill();
    partition(&cluster);
    recover_from_the_first(&cluster).await;
    heal(&cluster);
    quorate().on(&cluster).succeed(&["member", "remove", "test-2"]).await;
    wait_for_voters(&cluster[0].client(), &["test-0", "test-1"]).await;
}

#[tokio::test]
async fn members_are_changed_through_an_endpoint_that_has_a_leader() {
    let cluster = plan(3).peer_proxies().start().await;
    partition(&cluster);
    wait_until_leaderless(&cluster[0]).await;
    cluster[1].client().put("the others", "go on").await;
    let endpoints = [0, 0, 0, 0, 1].map(|index| cluster[index].endpoint.url().to_string()).join(",");
    quorate().succeed(&["member", "remove", "test-0", "--endpoints", &endpoints]).await;
    wait_for_voters(&cluster[1].client(), &["test-1", "test-2"]).await;
}

#[tokio::test]
async fn members_that_have_taken_writes_since_neither_give_them_up_nor_start_beside_the_recovery() {
    let mut cluster = plan(3).flag("snapshot-count", 1).peer_proxies().start().await;
    partition(&cluster);
    recover_from_the_first(&cluster).await;
    eventually("a leader", async || {
        let survey = cluster[1].client().call(SurveyRequest {}).await;
        if survey.has_leader { Ok(()) } else { Err(survey) }
    })
    .await;
    cluster[1].client().put("acknowledged", "since").await;
    cluster[2].client().revision().await;
    cluster.kill(1..3);
    heal(&cluster);
    for index in 1..3 {
        let message = start_failure(&mut cluster[index]).await;
        assert!(message.contains("acknowledged writes that the recovery lacks"), "{message}");
    }
    cluster[0].kill();
    cluster.start(1..3).await;
    assert_eq!(cluster[2].client().value("acknowledged").await.as_deref(), Some("since"));
}

#[tokio::test]
async fn one_that_has_not_got_its_vote_back_makes_no_majority() {
    // With certificates, a member is believed though it cannot be called.
    let authority = quorate_harness::Authority::new("cluster");
    let client = authority.issue("client");
    let mut cluster = plan(3).peer_proxies().https(&client).lay_out();
    cluster.certify(&authority);
    cluster.start_all().await;
    let [leader, survivor, wiped] = cluster.roles().await;
    cluster[wiped].kill();
    cluster[wiped].wipe();
    // It can ask for a seat, and be sent nothing.
    cluster[wiped].peer_proxy().cut();
    cluster[wiped].spawn();
    cluster[leader].process().wait_for("add the learner").await;
    cluster[leader].client().put("key", "value").await;
    cluster[leader].kill();
    heal(&cluster);
    let files = [("cacert", &client.authority), ("cert", &client.certificate), ("key", &client.key)];
    let [cacert, cert, key] = files.map(|(flag, file)| format!("--{flag}={}", file.display()));
    let endpoints = format!("--endpoints={}", cluster[survivor].endpoint.url());
    quorate().succeed(&["recover", &endpoints, &cacert, &cert, &key]).await;
    cluster[wiped].process().wait_for(READY_LINE).await;
    assert_eq!(cluster[wiped].client().value("key").await.as_deref(), Some("value"));
}

#[tokio::test]
async fn two_recoveries_at_once_make_one_cluster() {
    let mut cluster = plan(4).start().await;
    cluster.kill(2..4);
    wait_until_leaderless(&cluster[1]).await;
    let birth = wait_until_leaderless(&cluster[0]).await;
    let is_refused = async |index: usize| {
        let answer = cluster[index].client().try_call(RecoverRequest { birth }).await;
        answer.is_err_and(|status| status.message().contains("another recovery"))
    };
    if tokio::join!(is_refused(0), is_refused(1)) == (true, true) {
        assert!(!is_refused(0).await);
    }
    eventually("one cluster", async || {
        let mut births = Vec::new();
        for client in &cluster.clients()[..2] {
            births.extend(client.try_call(SurveyRequest {}).await.map(|survey| survey.birth));
        }
        if matches!(births[..], [one, other] if one == other && one != birth) { Ok(()) } else { Err(births) }
    })
    .await;
}
