//! Members whose folders differ end up with one state, which has all that etcd acknowledged.

use quorate_harness::{READY_LINE, eventually};
use quorate_proto::etcdserverpb::{MemberAddRequest, MemberRemoveRequest};

use super::*;

/// Returns the keys that were acknowledged, each with its revision.
async fn write_until_it_fails(client: Client, writer: usize) -> Vec<(String, i64)> {
    let mut written = Vec::new();
    loop {
        let key = format!("load/{writer}/{}", written.len());
        match client.try_call(put(&key, "value")).await {
            Ok(answer) => written.push((key, answer.header.unwrap().revision)),
            Err(_) => return written,
        }
    }
}

#[tokio::test]
async fn all_killed_under_load() {
    for (etcd, size) in every_etcd().zip([3, 5, 3, 3]) {
        let mut cluster = lazy(etcd, size).flag("snapshot-count", 150).start().await;
        let (clients, before) = (cluster.clients(), holdings(&cluster[0].client()).await);
        let writers = clients.iter().cycle().take(12).enumerate();
        let writers: Vec<_> =
            writers.map(|(at, client)| tokio::spawn(write_until_it_fails(client.clone(), at))).collect();
        eventually("some load", async || (clients[0].revision().await > 500).then_some(()).ok_or(())).await;
        cluster.kill_all();
        let mut written = Vec::new();
        for writer in writers {
            written.extend(writer.await.unwrap());
        }

        swap(&mut cluster, programs::quorate());
        cluster.start_all().await;
        let after = holdings(&cluster[0].client()).await;
        assert_eq!((after.0.cluster_id, &after.1), (before.0.cluster_id, &before.1));
        for (key, revision) in &written {
            assert!(
                after.0.keys.iter().any(|found| found.key == key && found.mod_revision == *revision),
                "{key}"
            );
        }
        for client in cluster.clients() {
            assert_eq!(holdings(&client).await, after);
        }
        // Each has a vote.
        let leader = cluster.leader().await;
        cluster[leader].kill();
        cluster[(leader + 1) % usize::from(size)].client().put("after", "the leader's death").await;
    }
}

#[tokio::test]
async fn a_member_that_was_behind_waits_for_one_that_was_not() {
    let mut cluster = lazy(programs::etcd(), 3).start().await;
    let [leader, current, behind] = cluster.roles().await;
    cluster[behind].kill();
    cluster[leader].client().put("key", "which one member lacks").await;
    let before = holdings(&cluster[leader].client()).await;
    cluster.kill([leader, current]);

    swap(&mut cluster, programs::quorate());
    cluster[behind].spawn().wait_for("waiting for a majority").await;
    cluster[behind].kill();
    cluster.start([behind, current]).await;
    assert_eq!(holdings(&cluster[behind].client()).await, before);
    cluster[behind].client().put("key", "later").await;
    cluster[leader].start().await;
    assert_eq!(cluster[leader].client().value("key").await.as_deref(), Some("later"));
}

#[tokio::test]
async fn swapped_one_by_one_it_starts_when_the_last_etcd_has_stopped() {
    for etcd in every_etcd() {
        swap_one_by_one(etcd).await;
    }
}

async fn swap_one_by_one(etcd: PathBuf) {
    let mut cluster = lazy(etcd, 3).start().await;
    let [leader, second, first] = cluster.roles().await;
    swap(&mut cluster, programs::quorate());
    cluster[first].kill();
    cluster[first].spawn();
    cluster[leader].client().put("key", "while one waits").await;
    cluster[second].kill();
    let complaint = format!("etcd still runs at {}", cluster[leader].peer_url);
    cluster[second].spawn().wait_for(&complaint).await;
    assert!(!cluster[first].path("identity").exists());

    cluster[leader].kill();
    cluster[first].process().wait_for(READY_LINE).await;
    assert_eq!(cluster[first].client().value("key").await.as_deref(), Some("while one waits"));
}

#[tokio::test]
async fn an_empty_member_neither_counts_nor_founds() {
    let mut cluster = lazy(programs::etcd(), 3).start().await;
    cluster[0].client().put("key", "etcd's").await;
    cluster.kill_all();
    cluster[1].wipe();
    swap(&mut cluster, programs::quorate());
    cluster[0].spawn();
    cluster[1].spawn().wait_for("waiting for the other members").await;
    cluster[0].process().wait_for("waiting for a majority").await;
    cluster[2].start().await;
    cluster[1].process().wait_for(READY_LINE).await;
    assert_eq!(cluster[1].client().value("key").await.as_deref(), Some("etcd's"));
}

#[tokio::test]
async fn a_member_on_which_etcd_was_put_back_does_not_join_a_takeover_from_before() {
    let mut cluster = lazy(programs::etcd(), 3).start().await;
    let [founder, backer, third] = cluster.roles().await;
    cluster[backer].kill();
    cluster[founder].client().put("key", "before").await;
    cluster.kill([founder, third]);
    swap(&mut cluster, programs::quorate());
    // It can back the founder, and then fails to set up its own files.
    let obstacle = cluster[backer].path("unfinished");
    std::fs::create_dir(&obstacle).unwrap();
    cluster[founder].spawn();
    assert!(cluster[backer].spawn().finish().await.stderr.contains("joining the member that has taken over"));
    std::fs::remove_dir(obstacle).unwrap();

    cluster[founder].kill();
    [backer, third].into_iter().for_each(|index| cluster[index].server = programs::etcd());
    cluster.start([backer, third]).await;
    cluster[backer].client().put("key", "acknowledged since").await;
    cluster.kill([backer, third]);
    swap(&mut cluster, programs::quorate());
    cluster[founder].spawn().wait_for("opened the data folder").await;
    for index in [backer, third] {
        cluster[index].spawn().wait_for("without this one's backing").await;
    }
    cluster[founder].kill();
    cluster[backer].process().wait_for(READY_LINE).await;
    assert_eq!(cluster[backer].client().value("key").await.as_deref(), Some("acknowledged since"));
}

#[tokio::test]
async fn a_lone_survivor_can_be_forced() {
    let mut cluster = lazy(programs::etcd(), 3).start().await;
    let leader = cluster.leader().await;
    cluster[leader].client().put("key", "etcd's").await;
    cluster.kill_all();
    swap(&mut cluster, programs::quorate());
    cluster[leader].set_flag("force-new-cluster", true);
    cluster[leader].start().await;
    let (after, members) = holdings(&cluster[leader].client()).await;
    assert_eq!((after.keys.len(), members.len()), (1, 1));
}

#[tokio::test]
async fn changes_of_members_from_before_and_after_a_raft_snapshot() {
    for (etcd, snapshot_count) in every_etcd().flat_map(|etcd| [(etcd.clone(), 5), (etcd, 1000)]) {
        let plan = lazy(etcd, 3).flag("snapshot-count", snapshot_count).flag("strict-reconfig-check", false);
        let mut cluster = plan.start().await;
        let [leader, follower, removed] = cluster.roles().await;
        let (client, id) = (cluster[leader].client(), cluster[removed].id().await);
        cluster[removed].kill();
        client.call(MemberRemoveRequest { id }).await;
        let learner =
            MemberAddRequest { peer_ur_ls: vec![cluster[removed].peer_url.clone()], is_learner: true };
        client.call(learner).await;
        for round in 0..20 {
            client.put("key", [round]).await;
        }
        let before = holdings(&client).await;
        cluster.kill([leader, follower]);

        swap(&mut cluster, programs::quorate());
        cluster.start([leader, follower]).await;
        assert_eq!(holdings(&cluster[follower].client()).await, before);
        assert!(cluster[removed].spawn().finish().await.stderr.contains("removed"));
    }
}
