//! Large answers cost little while they are sent, and clients that do not read them harm nobody else.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{SinkExt, StreamExt, future::join_all};
use quorate_harness::{
    Client, patiently,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{
    DeleteRangeRequest, PutRequest, RangeRequest, WatchCreateRequest, range_request::SortOrder,
    response_op::Response,
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    time::{sleep_until, timeout},
};
use tokio_tungstenite::{client_async, tungstenite::Message};

use super::{
    BUFFER_BYTES, Capped, TOO_MANY, assert_too_many, small_buffers,
    wire::{Http2, connect, send},
};
use crate::support::{KIB, MIB, noise, plan, text};

fn key(number: usize) -> String {
    format!("key/{number:06}")
}

async fn put_large(client: &Client, count: usize) {
    for number in 0..count {
        client.put(&key(number), vec![number as u8; MIB]).await;
    }
}

/// Keys of `key_bytes` without values.
async fn put_many(client: &Client, count: usize, key_bytes: usize) -> Vec<String> {
    let keys: Vec<_> = (0..count).map(|number| format!("{:x<key_bytes$}", key(number))).collect();
    join_all(
        keys.chunks(128)
            .map(|keys| client.call(request::txn(keys.iter().map(|key| request::put(key, "").op())))),
    )
    .await;
    keys
}

#[tokio::test]
async fn watchers_and_lists_that_are_never_read_cost_little_and_stop_nobody() {
    let member = Capped::start(plan(1)).await;
    let client = member.client();
    put_large(&client, 32).await;
    let (memory, stalled, mut unread) =
        (member.measure_memory(), Http2::open(&member.endpoint).await, Vec::new());
    let with_previous = WatchCreateRequest { prev_kv: true, ..request::watch_prefix("key/") };
    let overwrite =
        |number| PutRequest { prev_kv: true, ignore_value: true, ..request::put(&key(number), "") }.op();
    // Each of these is owed 32 MiB or more.
    for _ in 0..5 {
        unread.push(
            stalled.call(&request::create_watch(request::watch_prefix_from("key/", 1))).await.started().await,
        );
        unread.push(stalled.call(&request::create_watch(with_previous.clone())).await.started().await);
        unread.push(stalled.call(&request::get_prefix("key/")).await.started().await);
    }
    member.use_becomes("watchers", |used| used == 10).await;
    let mut reader = client.watch(WatchCreateRequest { fragment: true, ..with_previous }).await;
    unread.push(stalled.call(&request::txn((0..2).map(overwrite))).await.started().await);
    let delete = DeleteRangeRequest { prev_kv: true, ..request::delete_prefix("key/") };
    unread.push(stalled.call(&delete).await.started().await);
    assert!(unread.iter().all(Result::is_ok));

    for (number, event) in (0..2).chain(0..32).zip(reader.events(34).await) {
        assert_eq!(text(&event.kv.unwrap().key), key(number));
        assert!(event.prev_kv.unwrap().value == vec![number as u8; MIB]);
    }
    member.assert_grew_less_than(memory, 128 * MIB);
    assert!(!stalled.connection.is_finished(), "a connection is closed only when memory is short");
}

#[tokio::test]
async fn connections_that_do_not_read_are_closed_when_memory_is_short() {
    let mut member = Capped::start(small_buffers(1)).await;
    let client = member.client();
    let mut reader = client.watch(request::watch_prefix("key/")).await;
    let (mut stalled, mut unread) = (Vec::new(), Vec::new());
    for _ in 0..2 {
        let connection = Http2::open(&member.endpoint).await;
        for _ in 0..500 {
            unread.push(connection.call(&request::create_watch(request::watch_prefix("key/"))).await);
        }
        stalled.push(connection);
    }
    member.use_becomes("watchers", |used| used == 1001).await;
    let memory = member.measure_memory();

    // They are owed 4 GiB.
    for number in 0..4 {
        client.put(&key(number), noise(number, MIB)).await;
        assert!(reader.events(1).await[0].kv.as_ref().unwrap().value == noise(number, MIB));
    }
    for connection in stalled {
        patiently("a stalled connection to close", connection.connection).await.unwrap().ok();
    }
    member.cluster[0].process().wait_for("closing the connection of a client that does not read").await;
    member.use_becomes("watchers", |used| used == 1).await;
    member.use_becomes("unsent_response_bytes", |used| used == 0).await;
    member.assert_grew_less_than(memory, 80 * MIB);
    assert_eq!(client.call(request::get_prefix("key/")).await.kvs.len(), 4);
}

#[tokio::test]
async fn an_answer_cannot_stay_unread_for_more_than_ten_timeouts() {
    let member = Capped::start(plan(1).flag("client-timeout", "1s")).await;
    join_all([2, 8].map(async |kib| {
        member.client().put(&key(kib), noise(0, kib * KIB)).await;
        let (stalled, began) = (Http2::open(&member.endpoint).await, Instant::now());
        let _unread = stalled.call(&request::get(&key(kib))).await.started().await.unwrap();
        patiently("a stalled connection to close", stalled.connection).await.unwrap().ok();
        assert!(began.elapsed().as_secs_f64() > 9.9, "closed after {:?}", began.elapsed());
    }))
    .await;
}

#[tokio::test]
async fn a_slow_but_steady_reader_stays_while_memory_is_short() {
    let member = Capped::start(plan(1).flag("max-buffer-bytes", MIB)).await;
    put_large(&member.client(), 1).await;
    let slow = Http2::open(&member.endpoint).await;
    let mut body = slow.call(&request::get(&key(0))).await.started().await.unwrap().into_body();
    member.use_becomes("unsent_response_bytes", |used| used >= MIB).await;
    // The value is one piece, and stays through two checks.
    let (began, whole_time, mut bytes) = (Instant::now(), Duration::from_secs(12), 0);
    while let Some(data) = patiently("data", body.data()).await {
        let length = data.unwrap().len();
        body.flow_control().release_capacity(length).unwrap();
        bytes += length;
        sleep_until((began + whole_time.mul_f64(bytes as f64 / MIB as f64)).into()).await;
    }
    assert!(bytes > MIB);
}

#[tokio::test]
async fn many_lists_under_way_stay_within_the_buffer() {
    let member = Capped::start(small_buffers(1).flag("client-timeout", "10m")).await;
    let (client, mut peak) = (member.client(), 0);
    put_many(&client, 512, 2 * KIB).await;
    let list = RangeRequest { keys_only: true, ..request::get_prefix("key/") };
    let lists = join_all((0..80).map(async |_| assert_eq!(client.call(list.clone()).await.kvs.len(), 512)));
    let measure = async {
        loop {
            peak = peak.max(member.used("pending_response_bytes").await);
        }
    };
    tokio::select! {
        _ = lists => {}
        _ = measure => {}
    }
    assert!(peak < BUFFER_BYTES, "the lists kept {peak} bytes");
}

#[tokio::test]
async fn the_sorts_of_all_connections_share_the_buffer() {
    let member = Capped::start(small_buffers(1).flag("client-timeout", "10m")).await;
    put_many(&member.client(), 1024, 2 * KIB).await;
    let list = RangeRequest { keys_only: true, ..request::get_prefix("key/") };
    let sorted = RangeRequest { sort_order: SortOrder::Descend.into(), ..list.clone() };
    // The sort is put off until the list has been read, but counts from the start.
    let (both, mut unread) = (request::txn([list.op(), sorted.op()]), Vec::new());
    for quarters in 1..=4 {
        unread.push(Http2::open(&member.endpoint).await.call(&both).await.started().await.unwrap());
        member.use_becomes("pending_response_bytes", |used| used >= quarters * BUFFER_BYTES / 4).await;
    }
    assert_too_many(member.client().try_call(both).await);
}

#[tokio::test]
async fn an_unread_list_counts_its_keys_and_lets_go_of_its_request() {
    let member = Capped::start(plan(1)).await;
    put_large(&member.client(), 8).await;
    let list = RangeRequest { range_end: vec![b'z'; 100 * KIB].into(), ..request::get("key/") };
    let stalled = Http2::open(&member.endpoint).await;
    let _unread = stalled.call(&list).await.started().await.unwrap();
    member.use_becomes("pending_response_bytes", |used| used > 100 * KIB).await;
    member.use_becomes("request_bytes", |used| used == 0).await;
}

#[tokio::test]
async fn an_unread_json_answer_holds_only_its_first_pieces() {
    let member = Capped::start(plan(1)).await;
    put_many(&member.client(), 1536, 2 * KIB).await;
    let stalled = Http2::open(&member.endpoint).await;
    let all = json!({"key": "AA==", "range_end": "AA=="});
    let _unread = stalled.post("/v3/kv/range", all.to_string()).await.started().await.unwrap();
    // Its text takes 4 MiB.
    member.use_becomes("unsent_response_bytes", |used| (1..2 * MIB).contains(&used)).await;
}

#[tokio::test]
async fn a_short_v2_listing_does_not_wait_for_room() {
    let member = Capped::start(small_buffers(1).flag("enable-v2", true).flag("client-timeout", "10m")).await;
    for (path, bytes) in [("keys/short/a", 3 * KIB), ("keys/long/a", BUFFER_BYTES / 4)] {
        assert_eq!(
            member.endpoint.v2("PUT", path, &format!("value={}", "x".repeat(bytes))).await.status,
            201
        );
    }
    let stalled = Http2::open(&member.endpoint).await;
    let _unread = stalled.get("/v2/keys/long").await.started().await.unwrap();
    member.use_becomes("unsent_response_bytes", |used| used >= BUFFER_BYTES / 4).await;
    assert_eq!(stalled.get("/v2/keys/short?recursive=true").await.started().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_client_that_only_sends_is_not_read_either() {
    let member = Capped::start(plan(1)).await;
    let memory = member.measure_memory();
    let mut socket = send(&member.endpoint, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    // POST and http from HPACK's table, then the path and the content type. The refusal quotes the path.
    let path = [&[0x04, 0x7f, 0x80, 0x20][..], b"/", &[b'~'; 4222]].concat();
    let headers = [&[0x83, 0x86][..], &path, &[0x0f, 0x10, 16], b"application/grpc"].concat();
    let mut requests = 0;
    for stream in (1..60_000u32).step_by(2) {
        let whole_request =
            [&(headers.len() as u32).to_be_bytes()[1..], &[1, 5], &stream.to_be_bytes(), &headers].concat();
        let Ok(sent) = timeout(Duration::from_secs(2), socket.write_all(&whole_request)).await else { break };
        sent.unwrap();
        requests += 1;
    }
    assert!(requests < 30_000, "the member took 120 MiB of requests that it could not answer");
    member.client().put("key", "others go on").await;
    member.assert_grew_less_than(memory, 48 * MIB);
}

#[tokio::test]
async fn lists_keep_few_of_their_rows_and_too_many_lists_are_refused() {
    // The timeout keeps the stalled connection open.
    let member = Capped::start(small_buffers(1).flag("client-timeout", "10m")).await;
    let client = member.client();
    let keys = put_many(&client, 1024, 2 * KIB).await;
    let (memory, stalled) = (member.measure_memory(), Http2::open(&member.endpoint).await);
    let list = RangeRequest { keys_only: true, ..request::get_prefix("key/") };

    // Its rows add up to 256 MiB.
    let many_lists = request::txn((0..128).map(|_| list.clone().op()));
    let mut unread = vec![stalled.call(&many_lists).await.started().await.unwrap()];
    member.use_becomes("pending_response_bytes", |used| (1..MIB).contains(&used)).await;
    // A sort keeps all of its rows, and these fill the connection's share of the buffer.
    let sorted = RangeRequest { sort_order: SortOrder::Descend.into(), ..list.clone() };
    unread.push(stalled.call(&sorted).await.started().await.unwrap());
    member.use_becomes("pending_response_bytes", |used| used >= BUFFER_BYTES / 4).await;
    assert_eq!(stalled.call(&sorted).await.started().await.unwrap_err(), format!("8 {TOO_MANY}"));

    let limited = RangeRequest { limit: 1000, ..list.clone() };
    let last_few = RangeRequest { limit: 3, ..sorted };
    // The first list takes the room, so the others are found again when their turn comes.
    let answers = client.call(request::txn([list.op(), limited.op(), last_few.op()])).await.responses;
    let expected: [Vec<_>; 3] =
        [keys.iter().collect(), keys[..1000].iter().collect(), keys.iter().rev().take(3).collect()];
    assert_eq!(answers.len(), expected.len());
    for (answer, expected) in answers.into_iter().zip(expected) {
        let count = expected.len();
        let Some(Response::ResponseRange(range)) = answer.response else { panic!("not a range") };
        assert!(range.kvs.iter().map(|kv| text(&kv.key)).eq(expected));
        assert_eq!((range.count, range.more), (1024, count < 1024));
    }
    member.assert_grew_less_than(memory, 48 * MIB);
}

#[tokio::test]
async fn a_huge_revision_reaches_watchers_whole_and_in_fragments() {
    let member = Capped::start(plan(1).flag("max-request-bytes", 200 * KIB)).await;
    let client = member.client();
    let keys = put_many(&client, 3000, 300).await;
    let watch = |fragment| WatchCreateRequest { prev_kv: true, fragment, ..request::watch_prefix("key/") };
    let (mut whole, mut split) = (client.watch(watch(false)).await, client.watch(watch(true)).await);
    client.call(request::delete_prefix("key/")).await;
    let last_revision = client.put("key/after", "").await;

    let events = whole.next().await.events;
    assert!(events.iter().map(|event| text(&event.prev_kv.as_ref().unwrap().key)).eq(&keys));
    assert_eq!(whole.next().await.header.unwrap().revision, last_revision);
    let mut joined = Vec::new();
    while joined.len() < events.len() {
        let fragment = split.next().await;
        assert!(prost::Message::encoded_len(&fragment) < 200 * KIB);
        joined.extend(fragment.events);
        assert_eq!(fragment.fragment, joined.len() < events.len());
    }
    assert!(joined == events);
}

#[tokio::test]
async fn json_answers_are_sent_while_they_are_read() {
    let member = Capped::start(plan(1)).await;
    let client = member.client();
    put_large(&client, 5).await;
    let memory = member.measure_memory();
    let range = json!({"key": BASE64_STANDARD.encode("key/"), "range_end": BASE64_STANDARD.encode("key0")});
    let assert_values = |kvs: Vec<&Value>| {
        assert_eq!(kvs.len(), 5);
        for (number, kv) in kvs.into_iter().enumerate() {
            assert!(kv["value"] == BASE64_STANDARD.encode(vec![number as u8; MIB]), "value {number}");
        }
    };

    // Its text would take 850 MiB.
    let many_ranges = json!({"success": vec![json!({"request_range": range}); 128]});
    let _unread = member.endpoint.stream("POST", "/v3/kv/txn", many_ranges).await.unwrap();
    let answer = member.endpoint.post("/v3/kv/range", &range).await.json();
    assert_eq!(answer["count"], "5");
    assert_values(answer["kvs"].as_array().unwrap().iter().collect());

    let (mut socket, _) =
        client_async("ws://localhost/v3/watch", connect(&member.endpoint).await).await.unwrap();
    let create = json!({"create_request": {"key": range["key"], "range_end": range["range_end"], "start_revision": 1}});
    socket.send(Message::text(create.to_string())).await.unwrap();
    let history = patiently("history", socket.skip(1).next()).await.unwrap().unwrap();
    let history: Value = serde_json::from_str(history.to_text().unwrap()).unwrap();
    assert_values(history["result"]["events"].as_array().unwrap().iter().map(|event| &event["kv"]).collect());
    member.assert_grew_less_than(memory, 64 * MIB);
}

#[tokio::test]
async fn v2_listings_are_sent_while_they_are_made() {
    let member = Capped::start(plan(1).flag("enable-v2", true)).await;
    let value = "x".repeat(100 * KIB);
    for number in 0..40 {
        let path = format!("keys/{}/{number:02}?noValueOnSuccess=true", number / 10);
        assert_eq!(member.endpoint.v2("PUT", &path, &format!("value={value}")).await.status, 201);
    }
    let (stalled, mut unread) = (Http2::open(&member.endpoint).await, Vec::new());
    for _ in 0..4 {
        unread.push(stalled.get("/v2/keys?recursive=true").await.started().await.unwrap());
    }
    // Built whole, each would take 4 MiB.
    assert!(member.used("unsent_response_bytes").await < 4 * MIB);

    let listing = member.endpoint.v2("GET", "keys?recursive=true", "").await.body;
    let directories = listing["node"]["nodes"].as_array().unwrap();
    let nodes: Vec<_> =
        directories.iter().flat_map(|directory| directory["nodes"].as_array().unwrap()).collect();
    assert_eq!(nodes.len(), 40);
    for (number, node) in nodes.into_iter().enumerate() {
        assert!(node["key"] == format!("/{}/{number:02}", number / 10) && node["value"] == value);
    }
}
