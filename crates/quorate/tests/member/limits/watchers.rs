//! How many may watch, and how much their keys may hold.

use quorate_harness::{Watch, request};
use quorate_proto::etcdserverpb::WatchCreateRequest;

use super::{BUFFER_BYTES, Capped, TOO_MANY, small_buffers};
use crate::support::{MIB, plan};

fn watch_key(key: impl Into<Vec<u8>>) -> WatchCreateRequest {
    WatchCreateRequest { key: key.into().into(), ..Default::default() }
}

/// `Err` holds the reason for a refusal.
async fn add(stream: &mut Watch, create: WatchCreateRequest) -> Result<(), String> {
    stream.send(request::create_watch(create));
    let answer = stream.next().await;
    assert!(answer.created);
    if answer.canceled { Err(answer.cancel_reason) } else { Ok(()) }
}

#[tokio::test]
async fn watches_observers_and_v2_waits_count_together() {
    let member = Capped::start(plan(1).flag("max-watchers", 4).flag("enable-v2", true)).await;
    let client = member.client();
    let mut stream = client.watch(watch_key("key")).await;
    let _observer = client.observe("election").await;
    let wait = member.endpoint.stream("GET", "/v2/keys/a?wait=true", "").await.unwrap();
    assert_eq!(add(&mut stream, watch_key("fourth")).await, Ok(()));

    assert_eq!(add(&mut stream, watch_key("fifth")).await, Err(TOO_MANY.into()));
    let refusal = member.endpoint.v2("GET", "keys/a?wait=true", "").await;
    assert_eq!((refusal.status, refusal.body["message"].as_str()), (429, Some(TOO_MANY)));
    assert_eq!(member.endpoint.post("/v3/election/observe", "").await.status, 429);
    client.put("key", "the stream goes on").await;
    stream.events(1).await;

    stream.send(request::cancel_watch(0));
    assert!(stream.next().await.canceled);
    assert_eq!(add(&mut stream, watch_key("fifth")).await, Ok(()));
    drop((stream, wait));
    member.use_becomes("watchers", |used| used == 1).await;
}

#[tokio::test]
async fn their_keys_share_one_buffer() {
    let member = Capped::start(small_buffers(1)).await;
    let memory = member.measure_memory();
    let mut stream = member.client().watch(watch_key(vec![0; MIB])).await;
    for number in 1..BUFFER_BYTES / MIB {
        assert_eq!(add(&mut stream, watch_key(vec![number as u8; MIB])).await, Ok(()));
    }
    assert_eq!(add(&mut stream, watch_key("k")).await, Err(TOO_MANY.into()));
    for number in 100..200 {
        assert_eq!(add(&mut stream, watch_key(vec![number; MIB])).await, Err(TOO_MANY.into()));
    }
    member.assert_grew_less_than(memory, 64 * MIB);
}

#[tokio::test]
async fn a_hundred_thousand_are_within_the_defaults() {
    const COUNT: usize = 100_000;
    let member = Capped::start(plan(1)).await;
    let (client, memory) = (member.client(), member.measure_memory());
    let mut stream = client.watch(watch_key("0")).await;
    (1..COUNT).for_each(|number| stream.send(request::create_watch(watch_key(number.to_string()))));
    for _ in 1..COUNT {
        assert!(!stream.next().await.canceled);
    }
    client.put("99999", "").await;
    assert_eq!(stream.next().await.watch_id, 99_999);
    member.assert_grew_less_than(memory, 200 * MIB);
}
