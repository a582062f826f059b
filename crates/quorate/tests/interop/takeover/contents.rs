//! All that etcd held is there, whether it was in the database or only in the log.

use std::fs;

use quorate_proto::{authpb::permission::Type, etcdserverpb::*};

use super::*;
use crate::snapshots::{contents, make_history, restored, save};

#[tokio::test]
async fn history_and_leases_of_a_killed_or_stopped_member() {
    for etcd in every_etcd() {
        for is_killed in [true, false] {
            let mut cluster = lazy(etcd.clone(), 1).start().await;
            let client = cluster[0].client();
            make_history(&client, 1, 60).await;
            client.call(CompactionRequest { revision: 20, physical: true }).await;
            make_history(&client, 2, 60).await;
            let revoked = client.call(grant(100)).await.id;
            client.call(put_leased("gone", revoked)).await;
            client.call(LeaseRevokeRequest { id: revoked }).await;
            client.try_call(put_leased("refused", revoked)).await.unwrap_err();
            client.call(put_leased("kept", client.call(grant(200)).await.id)).await;
            let last = client.put("k-last", "only in the log").await;
            let history = async |client: &Client| {
                let (mut watch, mut events) = (client.watch(watch_prefix_from("k", 21)).await, Vec::new());
                loop {
                    events.extend(watch.next().await.events);
                    if events.last().is_some_and(|event| event.kv.as_ref().unwrap().mod_revision == last) {
                        return events;
                    }
                }
            };
            let (before, events, status) =
                (holdings(&client).await, history(&client).await, cluster[0].status().await);
            match is_killed {
                true => cluster[0].kill(),
                false => drop(cluster[0].process().terminate().await),
            }
            let files = contents(&cluster[0].data_dir.join("member"));
            let database = fs::read(cluster[0].data_dir.join("member/snap/db")).unwrap();
            assert_eq!(database.windows(15).any(|bytes| bytes == b"only in the log"), !is_killed);

            swap(&mut cluster, programs::quorate());
            for _restart in 0..2 {
                cluster[0].start().await;
                let (client, now) = (cluster[0].client(), cluster[0].status().await);
                assert_eq!(holdings(&client).await, before);
                assert_eq!(history(&client).await, events);
                assert!(client.try_call(RangeRequest { revision: 19, ..get("k") }).await.is_err());
                assert!(now.raft_term > status.raft_term && now.leader == status.leader);
                cluster[0].kill();
            }
            assert!(contents(&cluster[0].path("before-quorate")).into_values().eq(files.into_values()));
        }
    }
}

#[tokio::test]
async fn users_and_what_they_were_denied() {
    for etcd in every_etcd() {
        let mut cluster = lazy(etcd, 1).flag("bcrypt-cost", 4).start().await;
        let nobody = cluster[0].client();
        nobody.add_user("ann").await;
        nobody.grant_prefix("ann", Type::Readwrite, "hers/").await;
        let (root, ann) = (nobody.enable_auth().await, nobody.log_in("ann").await);
        ann.put("hers/key", "allowed").await;
        ann.try_call(put("his/key", "denied")).await.unwrap_err();
        ann.try_call(AuthRoleAddRequest { name: "denied".into() }).await.unwrap_err();
        root.add_user("bob").await;
        root.put("last", "write").await;
        let (before, roles) = (holdings(&root).await, root.call(AuthRoleListRequest {}).await.roles);
        cluster[0].kill();

        swap(&mut cluster, programs::quorate());
        cluster[0].start().await;
        let nobody = cluster[0].client();
        let (root, ann) = (nobody.log_in("root").await, nobody.log_in("ann").await);
        assert_eq!((holdings(&root).await, root.call(AuthRoleListRequest {}).await.roles), (before, roles));
        ann.put("hers/key", "still allowed").await;
        for refused in [&nobody, &ann, &nobody.log_in("bob").await] {
            refused.try_call(put("his/key", "denied")).await.unwrap_err();
        }
    }
}

#[tokio::test]
async fn a_log_of_several_files_in_a_folder_of_its_own() {
    let mut cluster = lazy(programs::etcd(), 1).flag("snapshot-count", 25).lay_out();
    let wal_dir = cluster.folder().join("log");
    cluster[0].set_flag("wal-dir", wal_dir.display());
    cluster[0].start().await;
    let client = cluster[0].client();
    for round in 0..70 {
        client.put("large", vec![round; 1 << 20]).await;
    }
    let before = holdings(&client).await;
    cluster[0].kill();
    let files = contents(&wal_dir);
    assert_eq!(files.keys().filter(|path| path.extension().unwrap() == "wal").count(), 2);

    swap(&mut cluster, programs::quorate());
    cluster[0].start().await;
    assert!(holdings(&cluster[0].client()).await == before);
    assert!(contents(&wal_dir.join("before-quorate")).into_values().eq(files.into_values()));
}

#[tokio::test]
async fn there_and_back_by_snapshot_and_there_again() {
    let mut first = lazy(programs::etcd(), 1).start().await;
    first[0].client().put("a", "etcd's").await;
    first[0].kill();
    swap(&mut first, programs::quorate());
    first[0].start().await;
    first[0].client().put("b", "quorate's").await;

    let mut second = restored(programs::etcd(), 1, &save(&first[0]).await, &[]).await;
    second[0].start().await;
    second[0].client().put("c", "etcd's again").await;
    let before = holdings(&second[0].client()).await;
    second[0].kill();
    swap(&mut second, programs::quorate());
    second[0].start().await;
    assert_eq!(before.0.keys.len(), 3);
    assert_eq!(holdings(&second[0].client()).await, before);
}
