//! History goes, and its space returns, with no defragmentation.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use quorate_harness::{Code, Member, eventually, request};
use quorate_proto::etcdserverpb::RangeRequest;

use crate::support::{COMPACTED, MIB, assert_refused, noise, plan, single_member};

#[tokio::test]
async fn space_returns_by_itself_after_compaction() {
    // More than one segment of history.
    const WRITTEN: usize = 72 * MIB;
    let (mut cluster, client) = single_member().await;
    client.put("kept", "value").await;
    let value = noise(0, MIB);
    for number in 0..WRITTEN / MIB {
        client.put(&format!("bulk/{number}"), &value).await;
    }
    wait_for_sizes(&cluster[0], "the store to grow", |bytes| bytes > WRITTEN * 3 / 4).await;

    client.call(request::delete_prefix("bulk/")).await;
    // The events at the compacted revision stay watchable, so it must be later than the delete.
    let revision = client.put("later", "").await;
    client.call(request::compact(revision)).await;
    wait_for_sizes(&cluster[0], "the store to shrink", |bytes| bytes < WRITTEN / 4).await;

    cluster[0].kill();
    cluster[0].start().await;
    let client = cluster[0].client();
    assert_eq!(client.value("kept").await.as_deref(), Some("value"));
    assert_eq!(client.call(request::get_prefix("bulk/")).await.count, 0);
    let before = RangeRequest { revision: revision - 1, ..request::get("kept") };
    assert_refused(client.try_call(before).await, Code::OutOfRange, COMPACTED);
}

#[tokio::test]
async fn periodic_auto_compaction_drops_old_revisions() {
    let cluster = plan(3)
        .flag("auto-compaction-mode", "periodic")
        .flag("auto-compaction-retention", "1s")
        .start()
        .await;
    let old = cluster[0].client().put("key", "old").await;
    cluster[0].client().put("key", "new").await;
    for client in cluster.clients() {
        let read_old = async || client.try_call(RangeRequest { revision: old, ..request::get("key") }).await;
        let refusal =
            eventually("a compaction", async || read_old().await.err().ok_or("the old value")).await;
        assert_eq!((refusal.code(), refusal.message()), (Code::OutOfRange, COMPACTED));
        assert_eq!(client.value("key").await.as_deref(), Some("new"));
    }
}

/// Both what the member reports and what the file system does.
async fn wait_for_sizes(member: &Member, what: &str, wanted: impl Fn(usize) -> bool) {
    eventually(what, async || {
        let sizes = [member.status().await.db_size as usize, disk_use(&member.path("store"))];
        sizes.into_iter().all(&wanted).then_some(()).ok_or(sizes)
    })
    .await
}

fn disk_use(path: &Path) -> usize {
    // Files may vanish while they are being counted.
    let own = fs::metadata(path).map_or(0, |metadata| metadata.blocks() as usize * 512);
    own + fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| disk_use(&entry.path()))
        .sum::<usize>()
}
