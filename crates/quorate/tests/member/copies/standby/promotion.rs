use quorate_harness::{Code, Endpoint, Gateway, Hold, Tollgate, patiently};
use quorate_proto::etcdserverpb::RangeRequest;

use super::*;
use crate::support::{MIB, describe, noise, quorate, server};

async fn gateway_to(clusters: [&Cluster; 2]) -> (Gateway, Client) {
    let gateway =
        Gateway::start(&server(), &clusters.map(Cluster::urls).concat(), &[], clusters[0].folder()).await;
    let client = Client::new(&Endpoint::plain(gateway.port));
    (gateway, client)
}

/// Returns the member that has served it, and the term.
async fn write_through(gateway: &Client) -> (u64, u64) {
    let header = eventually("a write", async || gateway.try_call(put("through", "gateway")).await)
        .await
        .header
        .unwrap();
    (header.member_id, header.raft_term)
}

#[tokio::test]
async fn the_two_can_change_places_and_back_and_a_gateway_follows() {
    let (mut old, mut new) = pair().await;
    let (_gateway, through) = gateway_to([&old, &new]).await;
    let (served_by, first_term) = write_through(&through).await;
    assert_eq!(served_by, old[0].id().await);
    quorate().on(&old).fail(&["promote"], "is not a standby").await;
    let lease = old[0].client().call(grant(600)).await.id;
    old[0].client().call(put_leased("leased", lease)).await;
    let (before, mut watch) =
        (old[0].client().holdings().await, old[0].client().watch(watch_prefix("any")).await);

    let said = quorate().on(&new).json(&["promote"]).await;
    assert_eq!(
        (&said["epoch"], &said["lossless"], &said["revision"]),
        (&1.into(), &true.into(), &before.revision.into())
    );
    assert_eq!(new[0].client().holdings().await, before);
    assert_eq!(watch.try_next().await.unwrap_err().code(), Code::Unavailable);
    let (served_by, second_term) = write_through(&through).await;
    assert!(served_by == new[0].id().await && second_term > first_term);
    assert_eq!(old[0].client().try_call(get("first")).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(old[0].client().call(RangeRequest { serializable: true, ..get("first") }).await.count, 1);
    assert_eq!(old[0].probes.get("/readyz").await.status, 503);
    quorate().on(&old).fail(&["promote", "--force"], "has been promoted in this one's place").await;
    let both = format!("--endpoints={}", [old.urls(), new.urls()].concat().join(","));
    quorate().fail(&["promote", "--force", &both], "are of two clusters").await;

    // Neither forgets, whatever its flags say.
    for cluster in [&mut old, &mut new] {
        cluster.kill_all();
        cluster.start_all().await;
    }
    wait_for_refusal(&old[0].client(), "has been promoted").await;
    new[0].client().put("on", "new").await;
    assert_eq!(quorate().on(&new).json(&["promote"]).await["was_primary"], true);

    old[0].kill();
    old[0].set_flag("standby-of", new[0].endpoint.url());
    old[0].start().await;
    old[0].client().wait_to_hold_as(&new[0].client()).await;
    assert!(!old[0].process().stderr().contains("taking a snapshot"));
    assert_eq!(quorate().on(&old).json(&["promote"]).await["epoch"], 2);
    let (served_by, third_term) = write_through(&through).await;
    assert!(served_by == old[0].id().await && third_term > second_term);
    new[0].client().wait_to_hold_as(&old[0].client()).await;
    wait_for_refusal(&new[0].client(), "is a standby").await;
}

#[tokio::test]
async fn a_forced_promotion_jumps_ahead_and_the_old_primary_gives_way_when_they_meet() {
    let (mut old, mut new) = pair().await;
    let (_gateway, through) = gateway_to([&old, &new]).await;
    let lease = old[0].client().call(grant(5)).await.id;
    let mut watch = new[0].client().watch(watch_prefix("leased")).await;
    old[0].client().call(put_leased("leased", lease)).await;
    watch.events(1).await;
    new[0].kill();
    let lost = old[0].client().put("lost", "write").await;
    old[0].kill();
    new[0].start().await;

    let tool = quorate().on(&new);
    tool.fail(&["promote"], "the source cannot be used").await;
    let said = tool.succeed(&["promote", "--force"]).await;
    assert!(
        said.contains(&format!("after revision {} may be lost", lost - 1)) && said.contains("not been told"),
        "{said}"
    );
    let client = new[0].client();
    assert!(client.revision().await > lost + 1_000_000);
    assert!(client.watch(watch_prefix_from("lost", lost + 1)).await.next().await.compact_revision > lost);
    let mut watch = client.watch(watch_prefix("leased")).await;
    assert_eq!(write_through(&through).await.0, new[0].id().await);
    assert!(describe(&watch.events(1).await)[0].starts_with("DELETE"));
    tool.wait_for_problem("standby", "has not been told").await;

    // While its successor is away the old primary takes writes, but none through the gateway.
    new[0].kill();
    old[0].start().await;
    old[0].client().put("lost", "too").await;
    for _ in 0..2 {
        assert!(through.try_call(put("through", "old")).await.is_err());
    }
    new[0].start().await;
    wait_for_refusal(&old[0].client(), "has been promoted").await;
    tool.status_when("no more to do", |status| status["standby"].is_null()).await;

    let last = old[0].status().await.header.unwrap().revision;
    old[0].kill();
    old[0].set_flag("standby-of", new[0].endpoint.url());
    old[0].start().await;
    old[0].client().wait_to_hold_as(&new[0].client()).await;
    assert_eq!(old[0].client().value("lost").await, None);
    let saved = std::fs::read(old[0].path(format!("replaced-0-{last}.db"))).unwrap();
    assert!(saved.windows(4).any(|window| window == b"lost"));
}

#[tokio::test]
async fn an_old_primary_that_comes_back_is_fenced_before_it_answers_anybody() {
    for is_restarted in [true, false] {
        let mut old = plan(1).start().await;
        old[0].process().wait_for("the cluster level has risen").await;
        old[0].client().put("key", "old").await;
        let new = standby_of(&old, 1).start().await;
        new[0].client().wait_to_hold_as(&old[0].client()).await;
        if is_restarted {
            old[0].kill()
        } else {
            old[0].process().pause()
        }
        quorate().on(&new).succeed(&["promote", "--force"]).await;
        new[0].client().put("key", "new").await;

        let client = old[0].client();
        if is_restarted {
            _ = old[0].spawn()
        } else {
            old[0].process().resume()
        }
        let is_fenced = async {
            loop {
                let (written, read) =
                    tokio::join!(client.try_call(put("lost", "")), client.try_call(get("key")));
                assert!(written.is_err() && read.is_err(), "{written:?} {read:?}");
                if written.is_err_and(|status| status.message().contains("has been promoted")) {
                    break;
                }
            }
        };
        patiently("the fence", is_fenced).await;
    }
}

#[tokio::test]
async fn force_loses_nothing_of_a_source_that_is_there_after_all() {
    let (old, new) = pair().await;
    let last = old[0].client().put("last", "write").await;
    let said = quorate().on(&new).json(&["promote", "--force"]).await;
    assert_eq!((&said["lossless"], &said["copied_revision"]), (&true.into(), &last.into()));
    assert!(old[0].client().try_call(put("after", "")).await.is_err());
}

#[tokio::test]
async fn of_two_standbys_only_one_is_promoted() {
    let (mut old, one) = pair().await;
    let other = standby_of(&old, 1).token("other").start().await;
    other[0].client().wait_to_hold_as(&old[0].client()).await;
    let tools = [&one, &other].map(|standby| quorate().on(standby));
    let (first, second) = tokio::join!(tools[0].run(&["promote"]), tools[1].run(&["promote"]));
    assert!(first.status.success() != second.status.success(), "{first:?} {second:?}");
    let loser = if first.status.success() { &other } else { &one };
    quorate().on(loser).wait_for_problem("standby", "another standby has taken over").await;
    assert!(loser[0].client().try_call(put("key", "")).await.is_err());

    old[0].kill();
    quorate().on(loser).fail(&["promote", "--force"], "has been promoted in this one's place").await;
    assert_eq!(quorate().on(loser).json(&["promote", "--force", "--overrule"]).await["epoch"], 2);
}

#[tokio::test]
async fn an_old_primary_that_follows_before_it_is_told_counts_as_told() {
    let (mut old, mut new) = pair().await;
    old[0].kill();
    quorate().on(&new).succeed(&["promote", "--force"]).await;
    new[0].kill();
    new[0].flags.remove("standby-of");
    new[0].start().await;
    old[0].set_flag("standby-of", new[0].endpoint.url());
    old[0].start().await;
    old[0].client().wait_to_hold_as(&new[0].client()).await;

    new[0].kill();
    new[0].set_flag("standby-of", old[0].endpoint.url());
    new[0].start().await;
    eventually("the old primary to count as told", async || {
        Some(quorate().on(&new).json(&["promote"]).await).filter(|said| said["source_told"] == true).ok_or(())
    })
    .await;
}

#[tokio::test]
async fn a_standby_without_room_leaves_the_source_unfenced() {
    let source = plan(1).start().await;
    source[0].client().put("large", noise(1, MIB)).await;
    let standby = standby_of(&source, 1).flag("quota-backend-bytes", MIB / 2).start().await;
    standby[0].client().wait_to_hold_as(&source[0].client()).await;
    quorate().on(&standby).fail(&["promote"], "has no room for writes").await;
    source[0].client().put("still", "writable").await;
}

#[tokio::test]
async fn no_number_of_failed_attempts_makes_a_standby_forget_its_fence() {
    let mut source = plan(1).start().await;
    let tollgate = Tollgate::start(&source[0].endpoint).await;
    let standby = standby_of(&source, 1).flag("standby-of", tollgate.endpoint.url()).start().await;
    source[0].client().put("key", "value").await;
    source[0].wait_to_know_of_standby().await;
    tollgate.hold(&["Fence"], Hold::Response);
    let _promote = quorate().on(&standby).spawn(&["promote"], &standby.folder().join("promote"));
    tollgate.caught().await;
    source[0].kill();
    tollgate.release();
    for _ in 0..70 {
        assert!(!quorate().on(&standby).run(&["promote"]).await.status.success());
    }
    source[0].start().await;
    eventually("the fence to be lifted", async || source[0].client().try_call(put("key", "again")).await)
        .await;
}

#[tokio::test]
async fn a_fenced_source_whose_standby_is_gone_for_good_can_be_forced() {
    let mut source = plan(1).start().await;
    let tollgate = Tollgate::start(&source[0].endpoint).await;
    let mut standby = standby_of(&source, 1).flag("standby-of", tollgate.endpoint.url()).start().await;
    source[0].client().put("key", "value").await;
    source[0].wait_to_know_of_standby().await;
    tollgate.hold(&["Fence"], Hold::Response);
    let _promote = quorate().on(&standby).spawn(&["promote"], &standby.folder().join("promote"));
    tollgate.caught().await;
    standby[0].kill();
    wait_for_refusal(&source[0].client(), "run `quorate promote --force` on this one").await;

    // Above the epoch that the standby may have taken.
    assert_eq!(quorate().on(&source).json(&["promote", "--force"]).await["epoch"], 2);
    source[0].client().put("key", "again").await;
    standby[0].start().await;
    standby[0].client().wait_to_hold_as(&source[0].client()).await;
}
