//! Requests that etcd once answered wrongly, named after its issues.

use quorate_harness::{
    Code,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::RangeRequest;
use tokio::time::sleep;

use super::{SECOND, scenario};
use crate::{
    host::Death,
    world::{World, until},
};

#[test]
fn etcd_14571_members_agree_on_whether_auth_is_on() {
    scenario(3, 5, async |world, _| {
        let [leader, follower, _] = world.roles().await;
        world.isolate(follower);
        let root = world.client(leader).enable_auth().await;
        world.leave_behind(follower, &root).await;
        world.network.heal();
        // A write that the snapshot overtakes has no known outcome.
        until("the snapshot", || world.host(follower).node().unwrap().auth().is_enabled()).await;
        // First as it has just learnt of auth from a snapshot, then from its own disk.
        for _ in 0..2 {
            let stranger = world.client(follower);
            for refusal in [
                stranger.try_call(request::put("k0", "")).await.unwrap_err(),
                stranger.try_call(request::get("k0")).await.unwrap_err(),
            ] {
                assert_eq!(refusal.message(), "etcdserver: user name is empty");
            }
            assert!(stranger.log_in("root").await.value("k0").await.is_some());
            world.host(follower).stop(Death::PowerCut);
            world.heal();
            world.all_ready().await;
        }
    });
}

#[test]
fn etcd_18667_a_txn_that_reads_a_compacted_revision_fails_whole_on_every_member() {
    scenario(3, 3, async |world, _| {
        let old = world.client(0).put("k", "old").await;
        let newest = world.client(0).put("k", "new").await;
        world.client(0).call(request::compact(newest)).await;
        let stale = RangeRequest { revision: old, ..request::get("k") }.op();
        for address in world.addresses() {
            for steps in [vec![stale.clone()], vec![request::put("k2", "").op(), stale.clone()]] {
                assert_eq!(
                    world.client(address).try_call(request::txn(steps)).await.unwrap_err().code(),
                    Code::OutOfRange
                );
            }
        }
        assert_eq!(world.agreed_revision().await, newest);
    });
}

async fn read_from_a_leader_that_was_paused(world: &World, seed: u64) {
    let [old_leader, follower, _] = world.roles().await;
    let (client, process) = (world.client(old_leader), world.host(old_leader).process().unwrap());
    client.put("k", "old").await;
    // This read's round may be confirmed just before the pause, and the answer be seen only after it.
    let (_, value) = tokio::join!(client.try_call(request::get("k")), async {
        sleep(SECOND * seed as u32 / 2000).await;
        process.set_paused(true);
        until("another member leads", || world.leader() != Some(old_leader)).await;
        world.client(follower).put("k", "new").await;
        let resume = async {
            sleep(SECOND / 10).await;
            process.set_paused(false);
        };
        tokio::join!(client.value("k"), resume).0
    });
    assert_eq!(value.as_deref(), Some("new"), "NotLinearizable");
}

#[test]
fn etcd_20418_no_read_is_stale_after_the_process_was_paused() {
    scenario(3, 30, read_from_a_leader_that_was_paused);
}
