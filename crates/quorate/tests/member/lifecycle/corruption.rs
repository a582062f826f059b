//! A member whose history differs from the others' is found out, though all its checksums match.

use std::fs;

use quorate_harness::{
    Cluster, Plan, eventually,
    request::{self, compact},
};
use quorate_proto::etcdserverpb::PutRequest;
use serde_json::json;

use crate::support::{assert_votes_as, plan};

const FILE_HEADER_BYTES: usize = 16;
const RECORD_HEADER_BYTES: usize = 14;

/// Member 0 is stopped, and has another value for the first key.
async fn with_one_altered(plan: Plan) -> (Cluster, u64) {
    let mut cluster = plan.flag("snapshot-count", 1).start().await;
    let (client, id) = (cluster[0].client(), cluster[0].id().await);
    client.put("key", "right").await;
    client.put("other", "value").await;
    // Waits for the checkpoint, so that the log is not replayed over the change.
    cluster[0].endpoint.post("/v3/maintenance/defragment", "{}").await;
    cluster[0].kill();

    let path = cluster[0].path("store/0000000000000000.seg");
    let mut segment = fs::read(&path).unwrap();
    let record = &mut segment[FILE_HEADER_BYTES..];
    let length = RECORD_HEADER_BYTES + usize::from(record[4] + record[12]);
    let value = record.windows(5).position(|bytes| bytes == b"right").unwrap();
    record[value..][..5].copy_from_slice(b"wrong");
    let checksum = crc32c::crc32c(&record[4..length]);
    record[..4].copy_from_slice(&checksum.to_le_bytes());
    fs::write(&path, segment).unwrap();
    (cluster, id)
}

async fn expect_alarm(cluster: &Cluster, id: u64) {
    let expected = json!([{"memberID": id.to_string(), "alarm": "CORRUPT"}]);
    eventually("the alarm", async || {
        let answer = cluster[1].endpoint.post("/v3/maintenance/alarm", "{}").await.json();
        if answer["alarms"] == expected { Ok(()) } else { Err(answer) }
    })
    .await
}

#[tokio::test]
async fn the_periodic_check_names_it() {
    let (mut cluster, id) = with_one_altered(plan(3).flag("experimental-corrupt-check-time", "100ms")).await;
    cluster[0].start().await;
    expect_alarm(&cluster, id).await;
}

#[tokio::test]
async fn the_check_after_a_compaction_names_it() {
    let plan =
        plan(3).flag("feature-gates", "CompactHashCheck=true").flag("compact-hash-check-time", "100ms");
    let (mut cluster, id) = with_one_altered(plan).await;
    cluster[0].start().await;
    cluster[0].client().call(compact(3)).await;
    expect_alarm(&cluster, id).await;
}

#[tokio::test]
async fn the_initial_check_keeps_it_from_starting_until_it_is_wiped() {
    let plan = plan(3).flag("election-timeout", 2000).flag("experimental-initial-corrupt-check", true);
    let (mut cluster, _) = with_one_altered(plan).await;
    let finished = cluster[0].spawn().finish().await;
    assert!(finished.stderr.contains("found data inconsistency with peers"), "{finished:?}");
    cluster[0].wipe();
    cluster[0].start().await;
    cluster[0].kill();
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("right"));
}

async fn expect_repair(cluster: &mut Cluster, id: u64) {
    cluster[0].process().wait_for("differs from that of a majority").await;
    cluster[0].process().wait_for("set the old files aside").await;
    assert_votes_as(cluster, 0, id).await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("right"));
}

#[tokio::test]
async fn with_no_flag_it_repairs_itself_once_it_applies_a_write_differently() {
    let (mut cluster, id) = with_one_altered(plan(3)).await;
    cluster[0].start().await;
    cluster[1].client().call(PutRequest { ignore_value: true, ..request::put("key", "") }).await;
    expect_repair(&mut cluster, id).await;
}

#[tokio::test]
async fn with_no_flag_it_repairs_itself_after_a_compaction() {
    let (mut cluster, id) = with_one_altered(plan(3)).await;
    cluster[0].start().await;
    cluster[1].client().call(compact(3)).await;
    expect_repair(&mut cluster, id).await;
}

#[tokio::test]
async fn two_that_differ_with_no_third_to_ask_stop_all_writes() {
    let (mut cluster, _) = with_one_altered(plan(3)).await;
    cluster[0].start().await;
    cluster[2].kill();
    cluster[1].client().call(PutRequest { ignore_value: true, ..request::put("key", "") }).await;
    eventually("writes to stop", async || {
        match cluster[1].client().try_call(request::put("other", "")).await {
            Err(status) if status.message() == "etcdserver: corrupt cluster" => Ok(()),
            other => Err(other),
        }
    })
    .await;
}
