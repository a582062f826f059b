//! Folders that only some releases of etcd leave.

use std::fs;

use quorate_harness::{Member, eventually};
use quorate_proto::etcdserverpb::{MemberAddRequest, MemberRemoveRequest};

use super::*;
use crate::snapshots::{make_history, refusal};

fn remove_raft_snapshots(member: &Member) {
    let files = fs::read_dir(member.data_dir.join("member/snap")).unwrap().map(|entry| entry.unwrap().path());
    let snapshots = files.filter(|path| path.extension().is_some_and(|end| end == "snap"));
    assert!(snapshots.map(|path| fs::remove_file(path).unwrap()).count() > 0);
}

async fn wait_for_cluster_version(member: &Member, release: Release) {
    eventually("the cluster's version", async || {
        let version = member.endpoint.get("/version").await.json()["etcdcluster"].to_string();
        version.contains(release.number()).then_some(()).ok_or(version)
    })
    .await;
}

#[tokio::test]
async fn etcd_3_7_needs_no_raft_snapshots() {
    let plan = lazy(Release::V3_7.etcd(), 3).flag("snapshot-count", 40).flag("strict-reconfig-check", false);
    let mut cluster = plan.start().await;
    let [leader, follower, removed] = cluster.roles().await;
    let (client, id) = (cluster[leader].client(), cluster[removed].id().await);
    wait_for_cluster_version(&cluster[leader], Release::V3_7).await;
    cluster[removed].kill();
    client.call(MemberRemoveRequest { id }).await;
    for round in 0..45 {
        client.put("key", [round]).await;
    }
    // Unlike the removal, this comes after the snapshot.
    client
        .call(MemberAddRequest { peer_ur_ls: vec![cluster[removed].peer_url.clone()], is_learner: true })
        .await;
    let before = holdings(&client).await;
    for index in [leader, follower] {
        cluster[index].process().wait_for("saved snapshot to disk").await;
    }
    cluster.kill([leader, follower]);
    [leader, follower].into_iter().for_each(|index| remove_raft_snapshots(&cluster[index]));

    swap(&mut cluster, programs::quorate());
    cluster.start([leader, follower]).await;
    assert_eq!(holdings(&cluster[follower].client()).await, before);
    assert!(cluster[removed].spawn().finish().await.stderr.contains("removed"));
}

/// Its database may list members that are long gone, and has no v2 data.
#[tokio::test]
async fn etcd_3_5_does_need_its_raft_snapshots() {
    let mut cluster = lazy(Release::V3_5.etcd(), 1).flag("snapshot-count", 5).start().await;
    make_history(&cluster[0].client(), 1, 10).await;
    cluster[0].process().wait_for("saved snapshot").await;
    cluster[0].process().terminate().await;
    remove_raft_snapshots(&cluster[0]);
    swap(&mut cluster, programs::quorate());
    let message = refusal(&mut cluster[0]).await;
    assert!(message.contains(".snap") && message.contains("it is missing"), "{message}");
}

#[tokio::test]
async fn a_folder_that_every_release_has_run_on() {
    let mut cluster = programs::plan(Release::V3_4.etcd(), 1).lay_out();
    let mut before = None;
    for (seed, release) in (0..).zip(Release::ALL) {
        swap(&mut cluster, release.etcd());
        cluster[0].start().await;
        wait_for_cluster_version(&cluster[0], release).await;
        make_history(&cluster[0].client(), seed, 20).await;
        before = Some(holdings(&cluster[0].client()).await);
        cluster[0].process().terminate().await;
    }
    swap(&mut cluster, programs::quorate());
    cluster[0].start().await;
    assert_eq!(Some(holdings(&cluster[0].client()).await), before);
}

#[tokio::test]
async fn v2_users_and_roles_are_named_until_they_are_removed() {
    for snapshot_count in [2, 1000] {
        let plan = lazy(programs::etcd(), 1).flag("enable-v2", true).flag("snapshot-count", snapshot_count);
        let mut cluster = plan.start().await;
        let endpoint = cluster[0].endpoint.clone();
        let send = async |method, path, body| {
            let reply = endpoint.v2_as(Some("root:secret"), method, path, body).await;
            assert!(reply.status < 300, "{reply:?}");
        };
        send("PUT", "auth/users/root", r#"{"user": "root", "password": "secret"}"#).await;
        // This also makes the role `guest`.
        send("PUT", "auth/enable", "").await;
        send("DELETE", "auth/enable", "").await;
        make_history(&cluster[0].client(), 1, 10).await;
        cluster[0].kill();
        swap(&mut cluster, programs::quorate());
        let message = refusal(&mut cluster[0]).await;
        assert!(message.contains(r#"the role \"guest\", the user \"root\""#), "{message}");

        swap(&mut cluster, programs::etcd());
        cluster[0].start().await;
        send("DELETE", "auth/users/root", "").await;
        send("DELETE", "auth/roles/guest", "").await;
        make_history(&cluster[0].client(), 2, 10).await;
        let before = holdings(&cluster[0].client()).await;
        cluster[0].kill();
        swap(&mut cluster, programs::quorate());
        cluster[0].start().await;
        assert_eq!(holdings(&cluster[0].client()).await, before);
    }
}
