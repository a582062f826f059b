//! Folders that are not taken over, or not again.

use std::fs;

use quorate_harness::Member;

use super::*;
use crate::snapshots::{contents, refusal};

fn remove_quorates_data(member: &Member) {
    fs::remove_file(member.path("identity")).unwrap();
    ["store", "wal"].into_iter().for_each(|name| fs::remove_dir_all(member.path(name)).unwrap());
}

#[tokio::test]
async fn v2_keys_are_named_until_they_are_deleted() {
    for snapshot_count in [2, 1000] {
        let plan = lazy(programs::etcd(), 1).flag("enable-v2", true).flag("snapshot-count", snapshot_count);
        let mut cluster = plan.start().await;
        assert_eq!(cluster[0].endpoint.v2("PUT", "keys/service/leader", "value=1").await.status, 201);
        for round in 0..10 {
            cluster[0].client().put("key", [round]).await;
        }
        cluster[0].kill();
        swap(&mut cluster, programs::quorate());
        let message = refusal(&mut cluster[0]).await;
        assert!(message.contains("v2 store") && message.contains("/service"), "{message}");

        swap(&mut cluster, programs::etcd());
        cluster[0].start().await;
        assert_eq!(cluster[0].endpoint.v2("DELETE", "keys/service?recursive=true", "").await.status, 200);
        cluster[0].kill();
        swap(&mut cluster, programs::quorate());
        cluster[0].start().await;
        assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("\t"));
    }
}

#[tokio::test]
async fn a_folder_that_etcd_is_running_on() {
    let running = lazy(programs::etcd(), 1).start().await;
    let mut other = lazy(programs::quorate(), 1).lay_out();
    other[0].set_flag("data-dir", running[0].data_dir.display());
    let finished = other[0].spawn().finish().await;
    assert!(finished.stderr.contains("is in use; stop etcd"), "{finished:?}");
}

#[tokio::test]
async fn a_damaged_log() {
    let mut cluster = lazy(programs::etcd(), 1).start().await;
    cluster[0].client().put("key", "a value to spoil").await;
    cluster[0].kill();
    let files = contents(&cluster[0].data_dir);
    let (path, mut log) =
        files.into_iter().find(|(path, _)| path.extension().is_some_and(|end| end == "wal")).unwrap();
    let at = log.windows(5).position(|bytes| bytes == b"spoil").unwrap();
    log[at] ^= 1;
    fs::write(&path, log).unwrap();
    swap(&mut cluster, programs::quorate());
    let message = refusal(&mut cluster[0]).await;
    assert!(message.contains(path.to_str().unwrap()) && message.contains("damaged"), "{message}");
}

#[tokio::test]
async fn stale_files_are_taken_only_after_going_back_to_them() {
    let mut cluster = lazy(programs::etcd(), 1).start().await;
    cluster[0].client().put("key", "etcd's").await;
    cluster[0].kill();
    swap(&mut cluster, programs::quorate());
    cluster[0].start().await;
    cluster[0].client().put("key", "quorate's").await;
    cluster[0].kill();

    remove_quorates_data(&cluster[0]);
    assert!(refusal(&mut cluster[0]).await.contains("restore a backup"));

    let old = cluster.folder().join("old");
    for round in ["first", "second"] {
        fs::rename(cluster[0].path("before-quorate"), &old).unwrap();
        fs::remove_dir_all(cluster[0].path("")).unwrap();
        fs::rename(&old, cluster[0].path("")).unwrap();
        swap(&mut cluster, programs::etcd());
        cluster[0].start().await;
        assert_ne!(cluster[0].client().value("key").await.unwrap(), "quorate's");
        cluster[0].client().put("key", round).await;
        cluster[0].kill();
        swap(&mut cluster, programs::quorate());
        cluster[0].start().await;
        assert_eq!(cluster[0].client().value("key").await.as_deref(), Some(round));
        cluster[0].kill();
    }
}

#[tokio::test]
async fn a_member_that_loses_its_own_data_gets_the_clusters() {
    let mut cluster = lazy(programs::etcd(), 3).start().await;
    cluster[0].client().put("key", "etcd's").await;
    cluster.kill_all();
    swap(&mut cluster, programs::quorate());
    cluster.start_all().await;
    cluster[0].client().put("key", "quorate's").await;
    cluster[0].kill();
    remove_quorates_data(&cluster[0]);
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("quorate's"));
}
