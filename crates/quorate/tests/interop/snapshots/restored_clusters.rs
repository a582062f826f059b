//! Raft on top of a restored state.

use quorate_harness::eventually;
use quorate_proto::etcdserverpb::MemberAddRequest;

use super::*;

#[tokio::test]
async fn late_and_wiped_members_get_the_restored_state() {
    let (file, source) = small_snapshot("restored").await;
    let mut cluster = restored(programs::quorate(), 3, &file, &[]).await;
    cluster.start([0, 1]).await;
    cluster[0].client().put("later", "value").await;
    cluster[2].start().await;
    cluster[0].kill();
    cluster[0].wipe();
    cluster[0].start().await;
    cluster[1].kill();
    for index in [0, 2] {
        let client = cluster[index].client();
        assert_eq!(client.value("key").await.as_deref(), Some("restored"));
        assert_eq!(client.value("later").await.as_deref(), Some("value"));
    }
    assert!(cluster[0].status().await.raft_term > source[0].status().await.raft_term);
}

#[tokio::test]
async fn a_wiped_first_member_gives_up_the_empty_cluster_that_it_founded() {
    let (file, _source) = small_snapshot("restored").await;
    let mut cluster = plan(programs::quorate(), 3).flag("initial-cluster-state", "existing").lay_out();
    let alone = format!("{}={}", cluster[0].name, cluster[0].peer_url);
    cluster[0].set_flag("initial-cluster", alone);
    cluster[0].set_flag("initial-cluster-state", "new");
    restore(&file, &cluster[0], &[]).await;
    cluster[0].start().await;
    for index in [1, 2] {
        let add = MemberAddRequest { peer_ur_ls: vec![cluster[index].peer_url.clone()], is_learner: false };
        eventually("the addition", async || cluster[0].client().try_call(add.clone()).await).await;
        cluster[index].start().await;
    }
    cluster.kill_all();
    cluster[0].wipe();
    cluster[0].start().await;
    cluster.start([1, 2]).await;
    cluster[0].process().wait_for("set the old files aside").await;
    eventually("the restored state", async || cluster[0].client().try_call(get("key")).await).await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("restored"));
}

#[tokio::test]
async fn a_member_that_was_not_restored_joins_those_that_were() {
    let (file, _source) = small_snapshot("restored").await;
    let mut cluster = restored(programs::quorate(), 3, &file, &[]).await;
    cluster[0].wipe();
    cluster.start_all().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("restored"));
}

#[tokio::test]
async fn members_restored_from_different_snapshots_refuse_each_other() {
    let ((one, _first), (other, _second)) = tokio::join!(small_snapshot("one"), small_snapshot("two"));
    let mut cluster = restored(programs::quorate(), 3, &one, &[]).await;
    cluster[2].wipe();
    restore(&other, &cluster[2], &[]).await;
    cluster[2].spawn();
    cluster.start([0, 1]).await;
    cluster[2].process().wait_for("not restored from the same snapshot").await;
    assert!(!cluster[2].path("identity").exists());
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("one"));
}

#[tokio::test]
async fn a_restored_member_can_be_forced_to_go_on_alone() {
    let (file, _source) = small_snapshot("restored").await;
    let mut cluster = plan(programs::quorate(), 3).flag("force-new-cluster", true).lay_out();
    restore(&file, &cluster[0], &[]).await;
    cluster[0].start().await;
    assert_eq!(cluster[0].client().put("key", "alone").await, 3);
}

#[tokio::test]
async fn ids_are_the_restores_and_newer_data_outlives_restarts() {
    let (file, _source) = small_snapshot("restored").await;
    let mut cluster = plan(programs::etcd(), 1).lay_out();
    let wal_dir = cluster[0].data_dir.with_extension("log");
    cluster[0].set_flag("wal-dir", wal_dir.display());
    let mut ids = Vec::new();
    for server in [programs::etcd(), programs::quorate()] {
        for dir in [&cluster[0].data_dir, &wal_dir] {
            std::fs::remove_dir_all(dir).ok();
        }
        restore(&file, &cluster[0], &["--initial-cluster-token=only-the-restore-knows"]).await;
        cluster[0].server = server;
        cluster[0].start().await;
        let header = cluster[0].status().await.header.unwrap();
        ids.push((header.cluster_id, header.member_id));
        cluster[0].client().put("key", "newer").await;
        cluster[0].kill();
    }
    assert_eq!(ids[0], ids[1]);

    // As after copying the folder.
    let member = cluster[0].data_dir.join("member");
    std::fs::rename(&member, member.with_extension("moved")).unwrap();
    std::fs::rename(member.with_extension("moved"), &member).unwrap();
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("newer"));
}
