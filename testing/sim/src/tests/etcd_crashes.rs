//! Crashes that once left etcd inconsistent, named after its issues. Each seed crashes one disk operation later.

use quorate_harness::{Client, request};
use quorate_proto::etcdserverpb::{CompactionRequest, DefragmentRequest};
use tokio::time::{sleep, timeout};

use super::{SECOND, scenario};
use crate::{host::Death, world::World};

fn death(seed: u64) -> Death {
    [Death::Kill, Death::PowerCut][seed as usize % 2]
}

/// Ends with a delete, and returns its revision.
async fn churn(client: &Client) -> i64 {
    for round in 0..12 {
        client.put(&format!("k{}", round % 3), [round; 1500]).await;
    }
    client.call(request::delete("k0")).await.header.unwrap().revision
}

/// Returns whether the crash came about.
async fn crash_during(world: &World, seed: u64, work: impl Future) -> bool {
    world.host(0).stop_at_disk_operation(seed / 2, death(seed));
    timeout(SECOND, work).await.ok();
    sleep(2 * SECOND).await;
    world.host(0).process().is_none()
}

/// Tries each disk operation of `work` on a lone member, and shows that none was left out.
fn crash_at_every_operation(compact_first: bool, work: impl AsyncFn(&Client, i64)) {
    const SEEDS: u64 = 120;
    scenario(1, SEEDS, async |world, seed| {
        let client = world.client(0);
        let deleted_at = churn(&client).await;
        if compact_first {
            client.call(request::compact(deleted_at)).await;
        }
        let crashed = crash_during(world, seed, work(&client, deleted_at)).await;
        assert!(if seed == 0 { crashed } else { seed < SEEDS - 1 || !crashed }, "seed {seed}");
        assert_eq!(world.agreed_revision().await, deleted_at);
        let client = world.client(0);
        let left = client.call(request::get_prefix("k")).await.kvs;
        assert_eq!(
            Vec::from_iter(left.iter().map(|kv| (&kv.key[..], kv.value[0]))),
            [(&b"k1"[..], 10), (b"k2", 11)]
        );
        assert_eq!(client.put("k0", "").await, deleted_at + 1);
    });
}

#[test]
fn etcd_13766_a_crash_while_applying_leaves_no_member_with_another_revision() {
    scenario(3, 60, async |world, seed| {
        let [_, follower, other] = world.roles().await;
        world.host(follower).stop_at_disk_operation(seed / 2, death(seed));
        let last = churn(&world.client(other)).await;
        sleep(SECOND).await;
        assert!(world.host(follower).process().is_none());
        assert_eq!(world.agreed_revision().await, last);
    });
}

#[test]
fn etcd_14685_a_crash_while_defragmenting_keeps_the_revision() {
    crash_at_every_operation(true, async |client, _| drop(client.try_call(DefragmentRequest {}).await));
}

#[test]
fn etcd_17780_a_crash_while_compacting_keeps_the_revision() {
    crash_at_every_operation(false, async |client, revision| {
        drop(client.try_call(CompactionRequest { revision, physical: true }).await)
    });
}

#[test]
fn etcd_14370_a_single_member_acknowledges_only_what_is_durable() {
    scenario(1, 10, async |world, _| {
        for round in 0..5 {
            let revision = world.client(0).put("k", [round; 2000]).await;
            world.host(0).stop(Death::PowerCut);
            assert_eq!(world.agreed_revision().await, revision);
        }
    });
}

#[test]
fn etcd_18055_two_snapshots_in_quick_succession_install_cleanly() {
    scenario(3, 32, async |world, seed| {
        let [leader, follower, _] = world.roles().await;
        let (client, host) = (world.client(leader), world.host(follower));
        world.leave_behind(follower, &client).await;
        world.network.heal();
        // The first is caught at some point between its first chunk and its checkpoint.
        let (before, process) = (host.disk().changes(), host.process().unwrap());
        while host.disk().changes() <= before + seed % 8 {
            sleep(SECOND / 1000).await;
        }
        process.set_disk_stalled(true);
        let last = world.leave_behind(follower, &client).await;
        world.network.heal();
        sleep(SECOND / 4).await;
        process.set_disk_stalled(false);
        if seed % 2 == 1 {
            sleep(SECOND * seed as u32 / 1000).await;
            host.stop(Death::PowerCut);
        }
        assert_eq!(world.agreed_revision().await, last);
        host.stop(Death::PowerCut);
        assert_eq!(world.agreed_revision().await, last);
    });
}
