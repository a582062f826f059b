//! Watches that etcd once got wrong, named after its issues.

use futures_util::future::join_all;
use quorate_harness::{Watch, request};
use quorate_proto::etcdserverpb::{CompactionRequest, DefragmentRequest, WatchCreateRequest};
use tokio::time::{sleep, timeout};

use super::{SECOND, lost_copies::LONG_LOG, revisions, scenario, try_seed};
use crate::host::Death;

/// Reads, asking for progress all the while, and expects exactly these revisions with no notice ahead of them.
async fn expect_events(watch: &mut Watch, wanted: std::ops::RangeInclusive<i64>) {
    let mut next = *wanted.start();
    while next <= *wanted.end() {
        watch.send(request::request_progress());
        let response = watch.next().await;
        assert!(!response.canceled, "{response:?}");
        if response.events.is_empty() {
            assert_eq!(response.header.unwrap().revision, next - 1, "a notice names the last event");
            sleep(SECOND / 100).await;
        }
        for revision in revisions(&response.events) {
            assert_eq!(revision, next);
            next += 1;
        }
    }
    while let Ok(response) = timeout(SECOND / 2, watch.next()).await {
        assert_eq!((response.events.len(), response.header.unwrap().revision), (0, *wanted.end()));
    }
}

fn with_notices(start_revision: i64) -> WatchCreateRequest {
    WatchCreateRequest { progress_notify: true, ..request::watch_prefix_from("k", start_revision) }
}

#[test]
fn etcd_15220_no_progress_notice_comes_ahead_of_events() {
    scenario(1, 10, async |world, _| {
        let client = world.client(0);
        let write = async || {
            for _ in 0..30 {
                client.put("k", [0; 3000]).await;
            }
        };
        write().await;
        let mut watch = client.watch(with_notices(2)).await;
        tokio::join!(expect_events(&mut watch, 2..=61), write());
    });
}

/// The history takes three responses, and the request for progress arrives together with that for the watch.
pub(super) fn progress_is_asked_during_a_long_history(planted: Option<&'static str>) -> Result<(), String> {
    try_seed(LONG_LOG, 1, 0, planted, &async |world, _| {
        let client = world.client(0);
        for _ in 0..21 {
            join_all((0..100).map(|_| client.put("k", ""))).await;
        }
        let (last, mut watch) = (client.revision().await, client.watch(request::watch_prefix("idle")).await);
        watch.send(request::create_watch(request::watch_prefix_from("k", 2)));
        watch.send(request::request_progress());
        assert!(watch.next().await.created);
        let mut seen = 1;
        while let [.., newest] = revisions(&watch.next().await.events)[..] {
            seen = newest;
        }
        assert!(seen == last, "WatchProgress: a notice came after revision {seen} of {last}");
    })
}

#[test]
fn a_request_for_progress_waits_for_the_whole_history() {
    progress_is_asked_during_a_long_history(None).unwrap();
}

#[test]
fn etcd_15271_a_watch_does_not_go_back_in_time_after_a_partition() {
    scenario(3, 10, async |world, _| {
        let [leader, follower, _] = world.roles().await;
        let seen = world.leave_behind(follower, &world.client(leader)).await;
        // The client has seen all that elsewhere, and resumes on the member that has not.
        let mut watch = world.client(follower).watch(with_notices(seen + 1)).await;
        world.network.heal();
        world.client(leader).put("k", "").await;
        expect_events(&mut watch, seen + 1..=seen + 1).await;
    });
}

#[test]
fn etcd_17247_no_event_is_repeated_when_the_member_is_sent_a_snapshot() {
    scenario(3, 10, async |world, _| {
        let [leader, follower, _] = world.roles().await;
        let mut watch = world.client(follower).watch(with_notices(2)).await;
        let first = world.client(follower).put("k", "").await;
        let last = world.leave_behind(follower, &world.client(leader)).await;
        world.network.heal();
        // Catches up first, since a write that the snapshot overtakes has no known outcome.
        world.client(follower).revision().await;
        world.client(follower).put("k", "").await;
        expect_events(&mut watch, first..=last + 1).await;
    });
}

#[test]
fn etcd_17529_a_starved_stream_loses_no_event() {
    scenario(1, 2, async |world, _| {
        let (client, mut watch) = (world.client(0), world.client(0).watch(with_notices(2)).await);
        // Far more than the windows between the member and the client hold.
        for _ in 0..100 {
            client.put("k", vec![0; 60_000]).await;
        }
        sleep(10 * SECOND).await;
        expect_events(&mut watch, 2..=101).await;
    });
}

#[test]
fn etcd_18089_compacting_at_a_delete_does_not_drop_it_for_a_watch_that_lags() {
    scenario(3, 5, async |world, _| {
        let [leader, follower, _] = world.roles().await;
        let client = world.client(leader);
        let revision = world.client(follower).put("k", "").await + 1;
        let mut watch = world.client(follower).watch(with_notices(revision)).await;
        world.isolate(follower);
        client.call(request::delete("k")).await;
        client.call(CompactionRequest { revision, physical: true }).await;
        client.call(DefragmentRequest {}).await;
        let last = world.leave_behind(follower, &client).await;
        world.network.heal();
        expect_events(&mut watch, revision..=last).await;
    });
}

#[test]
fn etcd_19179_a_watch_opened_at_the_compaction_revision_gets_its_delete() {
    scenario(1, 3, async |world, _| {
        let client = world.client(0);
        client.put("k", "").await;
        let revision = client.call(request::delete("k")).await.header.unwrap().revision;
        client.call(CompactionRequest { revision, physical: true }).await;
        client.call(DefragmentRequest {}).await;
        for _ in 0..2 {
            let mut watch = world.client(0).watch(with_notices(revision)).await;
            expect_events(&mut watch, revision..=revision).await;
            world.host(0).stop(Death::PowerCut);
            world.agreed_revision().await;
        }
    });
}

#[test]
fn etcd_20221_a_watch_on_a_future_revision_gets_no_earlier_event_or_notice() {
    scenario(3, 5, async |world, _| {
        let [leader, follower, _] = world.roles().await;
        let mut watch = world.client(follower).watch(with_notices(24)).await;
        // Old events come once through the log, and once in a snapshot.
        world.client(follower).put("k", "").await;
        assert_eq!(world.leave_behind(follower, &world.client(leader)).await, 22);
        assert_eq!(world.agreed_revision().await, 22);
        watch.send(request::request_progress());
        assert!(timeout(3 * SECOND, watch.next()).await.is_err());
        for _ in 23..=25 {
            world.client(leader).put("k", "").await;
        }
        expect_events(&mut watch, 24..=25).await;
    });
}
