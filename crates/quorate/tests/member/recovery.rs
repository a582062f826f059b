//! `quorate recover`.

use quorate_harness::{eventually, request::watch_prefix_from};

use crate::support::{plan, quorate, wait_for_voters};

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
    assert!(cluster[0].data_dir.join("damaged/identity").exists());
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
