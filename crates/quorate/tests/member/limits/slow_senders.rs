//! Requests that take long to arrive, and many large ones that arrive at once.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all};
use quorate_harness::{Authority, Rpc, patiently, request};
use quorate_proto::etcdserverpb::{PutRequest, WatchRequest};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::sleep};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

use super::{
    BUFFER_BYTES, Capped, TOO_MANY, assert_too_many, small_buffers,
    wire::{Http2, connect, framed, head, rest_of, send},
};
use crate::support::{KIB, MIB, plan};

const TIMEOUT: Duration = Duration::from_secs(5);
const TOO_SLOW: &str = "the request took more than 5s to arrive; send it faster, or raise --client-timeout";

/// A client that is just under a time limit has not been cut off yet.
async fn no_sooner_than<T>(limit: Duration, cut_off: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let outcome = cut_off.await;
    assert!(began.elapsed() >= limit, "cut off after {:?}", began.elapsed());
    outcome
}

/// Sends the start of a message of one MiB.
async fn unfinished_websocket(member: &Capped, bytes: usize) -> WebSocketStream<TcpStream> {
    let (mut socket, _) =
        client_async("ws://localhost/v3/watch", connect(&member.endpoint).await).await.unwrap();
    let frame = [&[0x81, 0xff][..], &(MIB as u64).to_be_bytes(), &[0; 4], &vec![b' '; bytes]].concat();
    socket.get_mut().write_all(&frame).await.ok();
    socket
}

async fn close_reason(mut socket: WebSocketStream<TcpStream>) -> String {
    match patiently("a close frame", socket.next()).await {
        Some(Ok(Message::Close(Some(frame)))) => format!("{} {}", frame.code, frame.reason),
        other => panic!("{other:?} is no close frame"),
    }
}

#[tokio::test]
async fn silence_and_slow_requests_are_cut_off_but_quiet_streams_are_not() {
    let member = Capped::start(plan(1).flag("client-timeout", "5s").flag("enable-v2", true)).await;
    let (client, idle) = (member.client(), Http2::open(&member.endpoint).await);
    let mut quiet = client.watch(request::watch_prefix("key")).await;

    let http = [
        (String::new(), ""),
        ("PRI * ".into(), ""),
        ("GET /version HTTP/1.1\r\nhost: local".into(), ""),
        (head("POST", "/v3/kv/put", 20), TOO_SLOW),
        (head("POST", "/v3/watch", 20) + "{", TOO_SLOW),
        (head("PUT", "/v2/keys/a", 20) + "value=", TOO_SLOW),
    ];
    let http = http.map(async |(start, words)| {
        let answer =
            no_sooner_than(TIMEOUT, async { rest_of(send(&member.endpoint, &start).await).await }).await;
        assert!(answer.contains(words) && answer.contains(" 408 ") != words.is_empty(), "{start}: {answer}");
    });
    let grpc =
        [(PutRequest::PATH, 0), (PutRequest::PATH, 3), (PutRequest::PATH, 8)].map(async |(path, bytes)| {
            let client = Http2::open(&member.endpoint).await;
            let refusal = no_sooner_than(TIMEOUT, async {
                let mut call = client.begin(path, &[]).await;
                call.request.send_data(framed(&request::put("key", "value")).slice(..bytes), false).unwrap();
                call.started().await
            });
            assert_eq!(refusal.await.unwrap_err(), format!("4 {TOO_SLOW}"));
        });
    let stream = no_sooner_than(TIMEOUT, async {
        let client = Http2::open(&member.endpoint).await;
        let mut call = client.begin(WatchRequest::PATH, &[]).await;
        call.request.send_data(vec![0, 0].into(), false).unwrap();
        let mut body = call.started().await.unwrap().into_body();
        assert_eq!(patiently("trailers", body.trailers()).await.unwrap().unwrap()["grpc-message"], TOO_SLOW);
    });
    let websocket = no_sooner_than(TIMEOUT, async {
        assert_eq!(
            close_reason(unfinished_websocket(&member, 100 * KIB).await).await,
            format!("1013 {TOO_SLOW}")
        );
    });
    tokio::join!(join_all(http), join_all(grpc), stream, websocket);

    idle.call(&request::put("key", "value")).await.started().await.unwrap();
    assert_eq!(quiet.events(1).await[0].kv.as_ref().unwrap().mod_revision, 2);
}

#[tokio::test]
async fn each_wait_has_the_whole_timeout_and_an_idle_http1_connection_no_more() {
    // The pauses add up to more than the timeout, yet each leaves a busy machine ten seconds to spare.
    let (timeout, pause) = (Duration::from_secs(14), Duration::from_secs(4));
    let member = Capped::start(plan(1).flag("client-timeout", "14s")).await;
    let version = "GET /version HTTP/1.1\r\n\r\n";
    let idle = no_sooner_than(timeout, async { rest_of(send(&member.endpoint, version).await).await });
    let slow = async {
        let (mut socket, body) = (connect(&member.endpoint).await, r#"{"key":"a2V5"}"#);
        for part in [version, version, &head("POST", "/v3/kv/put", body.len()), body] {
            sleep(pause).await;
            socket.write_all(part.as_bytes()).await.unwrap();
        }
        rest_of(socket).await
    };
    let (idle, slow) = tokio::join!(idle, slow);
    assert_eq!([&idle, &slow].map(|text| text.matches("200 OK").count()), [1, 3], "{idle}{slow}");
}

#[tokio::test]
async fn a_handshake_has_ten_seconds() {
    let authority = Authority::new("ours");
    let mut cluster = plan(1).https(&authority.issue("client")).lay_out();
    cluster[0].set_credentials(&authority.issue("member"));
    let mut member = Capped::start_laid_out(cluster, &[]).await;
    let start_of_a_hello = [0x16, 3, 1];
    let stalled = async { rest_of(send(&member.endpoint, start_of_a_hello).await).await };
    let client = member.client();
    tokio::join!(no_sooner_than(Duration::from_secs(10), stalled), client.put("key", "value"));
    member.cluster[0].process().wait_for("the handshake took more than 10s").await;
}

#[tokio::test]
async fn requests_on_their_way_share_one_buffer() {
    let plan = small_buffers(1).flag("enable-v2", true).flag("client-timeout", "10m");
    let member = Capped::start(plan).await;
    let (client, memory) = (member.client(), member.measure_memory());
    let grpc = Http2::open(&member.endpoint).await;
    let all_but_the_end = framed(&request::put("key", vec![0; MIB])).slice(..5 + MIB);
    let begin_put = async || {
        let mut call = grpc.begin(PutRequest::PATH, &[]).await;
        call.request.send_data(all_but_the_end.clone(), false).unwrap();
        call
    };
    // Every way in takes from it.
    let json = send(&member.endpoint, head("POST", "/v3/kv/put", 2 * MIB) + "{" + &" ".repeat(MIB - 1)).await;
    let v2 = send(&member.endpoint, head("PUT", "/v2/keys/a", 2 * MIB) + &"x".repeat(MIB)).await;
    let websocket = unfinished_websocket(&member, MIB - 14).await;
    let calls = join_all((0..4).map(|_| begin_put())).await;
    member.use_becomes("request_bytes", |used| used == BUFFER_BYTES - MIB).await;
    client.put("fits", vec![0; MIB - 100]).await;
    assert_too_many(client.try_call(request::put("does not", vec![0; MIB])).await);

    member.use_becomes("request_bytes", |used| used == BUFFER_BYTES - MIB).await;
    let last = begin_put().await;
    member.use_becomes("request_bytes", |used| used == BUFFER_BYTES).await;
    for _ in 0..3 {
        for call in join_all((0..50).map(|_| begin_put())).await {
            assert_eq!(call.started().await.unwrap_err(), format!("8 {TOO_MANY}"));
        }
    }
    assert_eq!(close_reason(unfinished_websocket(&member, 5 * KIB).await).await, format!("1013 {TOO_MANY}"));
    let large = "x".repeat(5 * KIB);
    assert_eq!(member.endpoint.v2("PUT", "keys/b", &format!("value={large}")).await.status, 429);
    assert_eq!(member.endpoint.post("/v3/kv/range", format!(r#"{{"key":"{large}"}}"#)).await.status, 429);
    assert_eq!(client.put("small requests go on", "").await, 3);
    member.assert_grew_less_than(memory, 80 * MIB);

    drop((json, v2, websocket, calls, last));
    member.use_becomes("request_bytes", |used| used == 0).await;
}
