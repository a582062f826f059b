//! Accidents with data folders, which must never let members drift apart in silence.

use std::{fs, path::Path, process::Command};

use quorate_harness::Process;
use tokio::net::TcpListener;

use crate::support::{plan, single_member, start_failure};

/// Changes the last place in the member's only log file that holds `text`.
fn tamper_with_log(data_dir: &Path, text: &[u8], change: impl FnOnce(&mut [u8], usize)) {
    let path = data_dir.join("member/wal/0000000000000000.wal");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(text.len()).rposition(|window| window == text).unwrap();
    change(&mut bytes, at);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn an_acknowledged_write_that_rots_or_vanishes_from_the_log_stops_the_start() {
    let flip: fn(&mut [u8], usize) = |bytes, at| bytes[at] ^= 1;
    let erase: fn(&mut [u8], usize) = |bytes, at| bytes[at..].fill(0);
    for change in [flip, erase] {
        let (mut cluster, client) = single_member().await;
        client.put("precious", [1; 2000]).await;
        cluster[0].kill();
        tamper_with_log(&cluster[0].data_dir, b"precious", change);
        // A supervisor tries again.
        for _ in 0..3 {
            let message = start_failure(&mut cluster[0]).await;
            assert!(message.contains("wal") && message.contains("damaged"), "{message}");
        }
    }
}

#[tokio::test]
async fn a_copy_of_another_members_folder_is_refused() {
    let mut cluster = plan(3).start().await;
    cluster.kill_all();
    cluster[1].wipe();
    Process::output(Command::new("cp").arg("-r").arg(&cluster[0].data_dir).arg(&cluster[1].data_dir)).await;
    let message = start_failure(&mut cluster[1]).await;
    assert!(message.contains(&cluster[0].name) && message.contains(&cluster[1].name), "{message}");
}

#[tokio::test]
async fn a_wiped_majority_does_not_found_a_cluster_past_a_peer_that_is_merely_silent() {
    let mut cluster = plan(3).lay_out();
    let _silent = TcpListener::bind(cluster[2].peer_url.strip_prefix("http://").unwrap()).await.unwrap();
    cluster[0].spawn();
    cluster[1].spawn();
    for index in [0, 1] {
        cluster[index].process().wait_for("does not answer").await;
        assert!(!cluster[index].process().stderr().contains("founding a new cluster"));
    }
}

#[tokio::test]
async fn the_survivor_of_a_cluster_that_was_founded_anew_keeps_its_data_and_says_so() {
    let mut cluster = plan(3).start().await;
    cluster[2].client().put("key", "old").await;
    cluster.kill_all();
    [0, 1].into_iter().for_each(|index| cluster[index].wipe());
    cluster.start([0, 1]).await;
    cluster[0].client().put("key", "new").await;

    let message = start_failure(&mut cluster[2]).await;
    assert!(message.contains("only copy"), "{message}");
    cluster[2].set_flag("force-new-cluster", true);
    cluster[2].start().await;
    assert_eq!(cluster[2].client().value("key").await.as_deref(), Some("old"));
}

#[tokio::test]
async fn a_forgotten_force_flag_does_not_split_off_a_wiped_member() {
    let mut cluster = plan(3).start().await;
    cluster[1].client().put("key", "value").await;
    cluster[0].kill();
    cluster[0].wipe();
    cluster[0].set_flag("force-new-cluster", true);
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("value"));
}

#[tokio::test]
async fn a_process_with_a_live_members_flags_gets_no_seat() {
    let mut cluster = plan(3).start().await;
    let [leader, follower, _] = cluster.roles().await;
    let mut other = plan(1).lay_out();
    start_as(&mut other[0], &cluster[follower]).await;
    other[0].process().wait_for("does not find this member at its listed peer URLs").await;
    cluster[follower].client().put("it still", "takes part").await;
    assert!(!cluster[leader].process().stderr().contains("add the learner"));
}

async fn start_as(impostor: &mut quorate_harness::Member, member: &quorate_harness::Member) {
    for flag in ["name", "initial-cluster", "initial-advertise-peer-urls"] {
        impostor.set_flag(flag, &member.flags[flag]);
    }
    impostor.spawn().wait_for("opened the data folder").await;
}

#[tokio::test]
async fn one_that_has_its_certificate_too_leaves_no_seat_behind() {
    let authority = quorate_harness::Authority::new("cluster");
    let [mut cluster, mut other] = [3, 1].map(|size| plan(size).https(&authority.issue("client")).lay_out());
    [&mut cluster, &mut other].into_iter().for_each(|each| each.certify(&authority));
    cluster.start_all().await;
    let [leader, follower, _] = cluster.roles().await;
    start_as(&mut other[0], &cluster[follower]).await;
    // It is given one only while the member itself is silent.
    cluster[follower].process().pause();
    cluster[leader].process().wait_for("add the learner").await;
    other[0].kill();
    cluster[follower].process().resume();
    cluster[leader].process().wait_for("remove the learner").await;
    cluster[follower].client().put("it still", "takes part").await;
}
