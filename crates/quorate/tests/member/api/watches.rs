//! A watch gets each event once and in order, and no progress notice ahead of one.

use std::time::Duration;

use quorate_harness::{
    Watch, patiently,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{WatchCreateRequest, WatchResponse, watch_create_request::FilterType};
use tokio::time::timeout;

use crate::{
    load::Load,
    support::{KIB, describe, noise, plan, single_member, text},
};

#[tokio::test]
async fn history_runs_into_live_events_with_previous_values() {
    let (_cluster, client) = single_member().await;
    client.put("key/a", "1").await;
    client.put("other", "").await;
    client.put("key/a", "2").await;
    client.call(request::txn([request::put("key/b", "3").op(), request::delete("key/a").op()])).await;
    let mut watch =
        client.watch(WatchCreateRequest { prev_kv: true, ..request::watch_prefix_from("key/", 2) }).await;
    client.put("key/b", "4").await;

    let events = watch.events(5).await;
    assert_eq!(
        describe(&events),
        ["PUT key/a@2", "PUT key/a@4", "PUT key/b@5", "DELETE key/a@5", "PUT key/b@6"]
    );
    let previous: Vec<_> =
        events.iter().map(|event| event.prev_kv.as_ref().map(|kv| text(&kv.value))).collect();
    assert_eq!(previous, [None, Some("1"), None, Some("2"), Some("3")]);
}

#[tokio::test]
async fn filters_and_start_revisions_choose_the_events() {
    let (_cluster, client) = single_member().await;
    client.put("key", "before the watches").await;
    let without = |filter: FilterType| WatchCreateRequest {
        filters: vec![filter.into()],
        ..request::watch_prefix("key")
    };
    let mut deletes = client.watch(without(FilterType::Noput)).await;
    let mut puts = client.watch(without(FilterType::Nodelete)).await;
    let mut future = client.watch(request::watch_prefix_from("key", 5)).await;
    for _ in 0..2 {
        client.put("key", "").await;
        client.call(request::delete("key")).await;
    }
    assert_eq!(describe(&deletes.events(2).await), ["DELETE key@4", "DELETE key@6"]);
    assert_eq!(describe(&puts.events(2).await), ["PUT key@3", "PUT key@5"]);
    assert_eq!(describe(&future.events(2).await), ["PUT key@5", "DELETE key@6"]);
}

#[tokio::test]
async fn watches_on_one_stream_have_their_own_ids() {
    let (_cluster, client) = single_member().await;
    let create = |watch_id, prefix| {
        request::create_watch(WatchCreateRequest { watch_id, ..request::watch_prefix(prefix) })
    };
    let mut stream = client.open(create(1, "chosen")).await.unwrap();
    stream.send(create(0, "first"));
    stream.send(create(0, "second"));
    stream.send(create(1, "duplicate"));
    stream.send(request::create_watch(WatchCreateRequest {
        key: "z".into(),
        range_end: "a".into(),
        ..Default::default()
    }));
    stream.send(request::cancel_watch(77));
    stream.send(request::cancel_watch(1));
    for expected in [
        (1, true, false, ""),
        (0, true, false, ""),
        (2, true, false, ""),
        (-1, true, true, "mvcc: duplicate watch ID provided on the WatchStream"),
        (-1, true, true, "mvcc: watcher range is empty"),
        (1, false, true, ""),
    ] {
        let answer = stream.next().await;
        assert_eq!(
            (answer.watch_id, answer.created, answer.canceled, answer.cancel_reason.as_str()),
            expected
        );
    }

    client.put("chosen", "after its cancellation").await;
    client.put("second", "").await;
    let response = stream.next().await;
    assert_eq!((response.watch_id, describe(&response.events)), (2, vec!["PUT second@3".to_owned()]));
}

#[tokio::test]
async fn a_large_revision_is_split_only_on_request() {
    let cluster = plan(1).flag("max-request-bytes", 128 * KIB).start().await;
    let client = cluster[0].client();
    for number in 0..10 {
        client.put(&format!("key/{number}"), noise(number, 100 * KIB)).await;
    }
    let create = WatchCreateRequest { prev_kv: true, ..request::watch_prefix("key/") };
    let mut whole = client.watch(create.clone()).await;
    let mut split = client.watch(WatchCreateRequest { fragment: true, ..create }).await;
    client.call(request::delete_prefix("key/")).await;

    let whole = whole.next().await;
    assert_eq!((whole.fragment, whole.events.len()), (false, 10));
    let mut fragments = vec![split.next().await];
    while fragments.last().unwrap().fragment {
        fragments.push(split.next().await);
    }
    assert!(fragments.len() > 1);
    assert!(fragments.into_iter().flat_map(|fragment| fragment.events).eq(whole.events));
}

#[tokio::test]
async fn progress_never_overtakes_an_event() {
    let mut cluster = plan(3).start().await;
    let [leader, follower, _] = cluster.roles().await;
    let load = Load::start("load/", &[cluster[leader].client()]);
    load.advance(10).await;
    let mut watch = cluster[follower].client().watch(request::watch_prefix_from("load/", 1)).await;

    // Every revision makes one event here, so progress can name no revision but the last event's.
    let (mut last_event, mut progress_reports) = (1, 0);
    while progress_reports < 30 {
        let response = next_asking_for_progress(&mut watch).await;
        if response.events.is_empty() {
            assert_eq!((response.watch_id, response.header.unwrap().revision), (-1, last_event));
            progress_reports += 1;
        }
        for event in response.events {
            last_event += 1;
            assert_eq!(event.kv.unwrap().mod_revision, last_event);
        }
    }
    load.finish().await;
}

/// A request made while a watch is catching up may go unanswered, so this repeats it as kube-apiserver does.
async fn next_asking_for_progress(watch: &mut Watch) -> WatchResponse {
    patiently("progress", async {
        loop {
            watch.send(request::request_progress());
            if let Ok(response) = timeout(Duration::from_millis(100), watch.next()).await {
                return response;
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_quiet_watch_is_told_of_progress() {
    let cluster = plan(1).flag("watch-progress-notify-interval", "200ms").start().await;
    let client = cluster[0].client();
    let mut unnotified = client.watch(request::watch_prefix("quiet")).await;
    let create = WatchCreateRequest { progress_notify: true, watch_id: 7, ..request::watch_prefix("quiet") };
    let mut notified = client.watch(create).await;
    for _ in 0..2 {
        let revision = client.put("elsewhere", "").await;
        patiently("a notice of the new revision", async {
            loop {
                let notice = notified.next().await;
                assert_eq!((notice.watch_id, notice.events.len()), (7, 0));
                if notice.header.unwrap().revision == revision {
                    break;
                }
            }
        })
        .await;
    }
    client.put("quiet", "no more").await;
    assert_eq!(describe(&unnotified.next().await.events), ["PUT quiet@4"]);
}

#[tokio::test]
async fn compaction_cancels_only_watches_that_start_below_it() {
    let (_cluster, client) = single_member().await;
    client.put("key", "").await;
    client.put("key", "").await;
    client.call(request::delete("key")).await;
    client.call(request::compact(4)).await;

    let answer = client.watch(request::watch_prefix_from("key", 3)).await.next().await;
    assert_eq!((answer.created, answer.canceled, answer.compact_revision), (false, true, 4));
    let mut at_the_edge = client.watch(request::watch_prefix_from("key", 4)).await;
    assert_eq!(describe(&at_the_edge.events(1).await), ["DELETE key@4"]);
}

#[tokio::test]
async fn a_half_closed_stream_goes_on() {
    let (_cluster, client) = single_member().await;
    let mut watch = client.watch(request::watch_prefix("key")).await;
    watch.half_close();
    for _ in 0..5 {
        let revision = client.put("key", "").await;
        assert_eq!(describe(&watch.events(1).await), [format!("PUT key@{revision}")]);
    }
}

#[tokio::test]
async fn a_watcher_that_stops_reading_misses_nothing_and_holds_up_nobody() {
    // Far more than the flow-control windows and socket buffers hold.
    const WRITES: usize = 200;
    const VALUE_BYTES: usize = 100 * KIB;
    let (cluster, client) = single_member().await;
    let mut stalled = cluster[0].client().watch(request::watch_prefix("key")).await;
    let mut attentive = cluster[0].client().watch(request::watch_prefix("key")).await;
    let mut expected = Vec::new();
    for number in 0..WRITES {
        let value = noise(number, VALUE_BYTES);
        client.put("key", &value).await;
        expected.extend(attentive.events(1).await);
        assert!(expected[number].kv.as_ref().unwrap().value == value);
    }
    let events = stalled.events(WRITES).await;
    assert_eq!(describe(&events), describe(&expected));
    assert!(events == expected, "values differ");
}
