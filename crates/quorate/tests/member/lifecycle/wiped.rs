//! Members that come back with an empty disk, on flags that say too little.

use quorate_harness::{Cluster, READY_LINE};
use quorate_proto::etcdserverpb::MemberAddRequest;

use crate::support::{assert_votes_as, listed_id, plan, seed_of, start_failure};

const FOUNDING: &str = "founding a new cluster";

async fn join(cluster: &mut Cluster, index: usize) {
    let add = MemberAddRequest { peer_ur_ls: vec![cluster[index].peer_url.clone()], is_learner: false };
    quorate_harness::eventually("the addition", async || cluster[0].client().try_call(add.clone()).await)
        .await;
    cluster[index].start().await;
}

/// As kubeadm builds it: the first member's flags name only itself.
async fn grown_from_one() -> (Cluster, u64) {
    let mut cluster = seed_of(3).await;
    cluster[0].client().put("key", "old").await;
    join(&mut cluster, 1).await;
    join(&mut cluster, 2).await;
    let id = listed_id(&cluster, 0).await;
    (cluster, id)
}

async fn assert_is_back(cluster: &mut Cluster, id: u64) {
    assert_votes_as(cluster, 0, id).await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("old"));
}

#[tokio::test]
async fn the_first_member_rejoins_though_its_flags_name_only_itself() {
    let (mut cluster, id) = grown_from_one().await;
    cluster[0].kill();
    cluster[0].wipe();
    cluster[0].set_flag("election-timeout", 1000);
    cluster[0].spawn().wait_for("joining a cluster that is already founded").await;
    assert_is_back(&mut cluster, id).await;
}

#[tokio::test]
async fn if_its_cluster_calls_late_it_gives_up_the_empty_one_that_it_founded() {
    let (mut cluster, id) = grown_from_one().await;
    cluster.kill_all();
    cluster[0].wipe();
    cluster[0].start().await;
    cluster.start([1, 2]).await;
    cluster[0].process().wait_for("set the old files aside").await;
    assert_is_back(&mut cluster, id).await;
}

#[tokio::test]
async fn if_that_one_has_taken_writes_it_stops_and_leaves_the_choice_to_the_operator() {
    let (mut cluster, _) = grown_from_one().await;
    cluster.kill_all();
    cluster[0].wipe();
    cluster[0].start().await;
    cluster[0].client().put("key", "new").await;
    cluster.start([1, 2]).await;
    let stopped = cluster[0].process().finish().await;
    for message in [stopped.stderr, start_failure(&mut cluster[0]).await] {
        assert!(
            message.contains("belongs to an older one") && message.contains("--force-new-cluster"),
            "{message}"
        );
    }
    cluster[0].set_flag("force-new-cluster", true);
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("new"));
    assert_eq!(cluster[1].client().value("key").await.as_deref(), Some("old"));
}

#[tokio::test]
async fn a_wiped_majority_founds_nothing_over_a_survivor_whether_or_not_its_flags_name_it() {
    for is_named in [true, false] {
        let mut cluster = plan(3).flag("election-timeout", 1000).lay_out();
        if is_named {
            cluster.start_all().await;
        } else {
            let founders =
                [0, 1].map(|index| format!("{}={}", cluster[index].name, cluster[index].peer_url)).join(",");
            [0, 1].into_iter().for_each(|index| cluster[index].set_flag("initial-cluster", &founders));
            cluster[2].set_flag("initial-cluster-state", "existing");
            cluster.start([0, 1]).await;
            join(&mut cluster, 2).await;
        }
        cluster[2].client().put("key", "old").await;
        for index in [0, 1] {
            cluster[index].kill();
            cluster[index].wipe();
        }
        cluster[2].process().wait_for("lost the leader").await;
        [0, 1].into_iter().for_each(|index| _ = cluster[index].spawn());
        for index in [0, 1] {
            cluster[index].process().wait_for("opened the data folder").await;
            let log = cluster[index].process().stderr();
            assert!(!log.contains(FOUNDING) && !log.contains(READY_LINE), "{log}");
        }
        cluster.kill_all();
        cluster[2].set_flag("force-new-cluster", true);
        cluster[2].start().await;
        assert_eq!(cluster[2].client().value("key").await.as_deref(), Some("old"));
    }
}
