//! A member that finds damage serves none of it, and takes a new copy from the others by itself.

use std::{fs, path::Path};

use quorate_harness::{Cluster, Code, Member, READY_LINE, request};
use quorate_proto::etcdserverpb::DefragmentRequest;

use crate::support::{MIB, assert_votes_as, listed_id, noise, plan, start_failure};

const SEGMENT: &str = "store/0000000000000000.seg";
const LOG: &str = "wal/0000000000000000.wal";
const SET_ASIDE: &str = "set the old files aside";

/// Every member has the key "precious" in a checkpoint.
async fn with_data(size: u16) -> Cluster {
    let cluster = plan(size).flag("snapshot-count", 1).start().await;
    cluster[0].client().put("precious", "value").await;
    cluster[0].client().put("other", "value").await;
    for client in cluster.clients() {
        client.revision().await;
        client.call(DefragmentRequest {}).await;
    }
    cluster
}

/// In place, so that a process which has the file open sees it.
fn flip(path: &Path, at: u64) {
    use std::os::unix::fs::FileExt;
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
}

fn flip_in_key(member: &Member, file: &str) {
    let path = member.path(file);
    flip(&path, fs::read(&path).unwrap().windows(8).position(|bytes| bytes == b"precious").unwrap() as u64);
}

async fn assert_repaired(cluster: &mut Cluster, index: usize, id: u64) {
    cluster[index].process().wait_for(SET_ASIDE).await;
    assert_votes_as(cluster, index, id).await;
    assert_eq!(cluster[index].client().value("precious").await.as_deref(), Some("value"));
}

#[tokio::test]
async fn damage_to_any_file_is_repaired_at_start() {
    let mut cluster = with_data(3).await;
    let id = listed_id(&cluster, 2).await;
    for file in ["identity", "store/manifest", SEGMENT, LOG] {
        for remove in [false, true] {
            cluster[2].client().call(DefragmentRequest {}).await;
            cluster[2].kill();
            let path = cluster[2].path(file);
            if remove {
                fs::remove_file(&path).unwrap()
            } else {
                flip(&path, 20)
            }
            cluster[2].start().await;
            let log = cluster[2].process().stderr();
            assert!(log.contains(SET_ASIDE) && log.contains("is damaged"), "{file}: {log}");
        }
    }
    assert_repaired(&mut cluster, 2, id).await;
}

#[tokio::test]
async fn damage_that_a_read_meets_is_not_served() {
    let mut cluster = with_data(3).await;
    let [leader, ..] = cluster.roles().await;
    let id = listed_id(&cluster, leader).await;
    // The newest records are read from memory.
    for seed in 0..4 {
        cluster[leader].client().put("filler", noise(seed, MIB)).await;
    }
    flip_in_key(&cluster[leader], SEGMENT);
    match cluster[leader].client().try_call(request::get("precious")).await {
        // On a slow machine the scrub may have come first, and the repair be over.
        Ok(range) => assert_eq!(range.kvs[0].key, "precious"),
        Err(status) => assert!(
            matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Cancelled),
            "{status:?}"
        ),
    }
    assert_repaired(&mut cluster, leader, id).await;
    let kept = fs::read(cluster[leader].path("damaged").join(SEGMENT)).unwrap();
    assert!(kept.windows(8).any(|bytes| bytes == b"qrecious"));
}

#[tokio::test]
async fn the_scrub_finds_damage_that_nobody_reads() {
    let mut cluster = with_data(3).await;
    let id = listed_id(&cluster, 2).await;
    // The first pass comes some seconds after a start.
    cluster[2].kill();
    cluster[2].start().await;
    flip_in_key(&cluster[2], LOG);
    assert_repaired(&mut cluster, 2, id).await;
}

#[tokio::test]
async fn a_lone_member_names_the_file_and_the_way_back_and_moves_nothing() {
    let mut cluster = with_data(1).await;
    for file in ["identity", "store/manifest", SEGMENT, LOG] {
        cluster[0].kill();
        let path = cluster[0].path(file);
        flip(&path, 20);
        for _ in 0..2 {
            let message = start_failure(&mut cluster[0]).await;
            assert!(
                message.contains(path.to_str().unwrap()) && message.contains("quorate restore"),
                "{message}"
            );
        }
        flip(&path, 20);
        cluster[0].start().await;
        assert_eq!(cluster[0].client().value("precious").await.as_deref(), Some("value"));
    }
}

#[tokio::test]
async fn the_files_stay_until_a_majority_runs_without_them() {
    let mut cluster = with_data(3).await;
    let id = listed_id(&cluster, 2).await;
    cluster[1].kill();
    cluster[2].kill();
    flip_in_key(&cluster[2], SEGMENT);
    cluster[2].spawn().wait_for("waiting for a majority of sound members").await;
    assert!(cluster[2].path(SEGMENT).exists() && !cluster[2].process().stderr().contains(READY_LINE));
    cluster[1].start().await;
    assert_repaired(&mut cluster, 2, id).await;
}

#[tokio::test]
async fn the_scrub_notices_a_file_that_was_removed_under_the_member() {
    let remove = async |file| {
        let mut cluster = with_data(1).await;
        cluster[0].kill();
        cluster[0].start().await;
        fs::remove_file(cluster[0].path(file)).unwrap();
        let log = cluster[0].process().finish().await.stderr;
        assert!(log.contains(file) && log.contains("it is missing"), "{log}");
    };
    tokio::join!(remove("identity"), remove(SEGMENT), remove(LOG));
}

#[tokio::test]
async fn a_damaged_member_cannot_be_forced() {
    let mut cluster = with_data(3).await;
    cluster.kill_all();
    flip(&cluster[0].path("store/manifest"), 20);
    cluster[0].set_flag("force-new-cluster", true);
    for _ in 0..2 {
        let message = start_failure(&mut cluster[0]).await;
        assert!(
            message.contains("manifest") && message.contains("take off --force-new-cluster"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_fault_that_all_members_meet_and_that_passes_needs_no_operator() {
    let mut cluster = with_data(3).await;
    cluster.kill_all();
    for member in &mut cluster.members {
        member.set_flag("wal-dir", member.data_dir.join("not mounted yet").display());
        member.spawn().wait_for("cannot be trusted").await;
        member.flags.remove("wal-dir");
    }
    cluster.kill_all();
    cluster.start_all().await;
    assert_eq!(cluster[0].client().value("precious").await.as_deref(), Some("value"));
}
