//! The parts of gRPC that only some clients use.

use std::io::Write;

use bytes::{BufMut, Bytes};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use quorate_harness::{Rpc, patiently, request};
use quorate_proto::etcdserverpb::{LeaseKeepAliveRequest, PutRequest, WatchRequest};

use crate::{
    support::{MIB, plan, single_member},
    wire::{Http2, assert_serves_any_authority, framed},
};

fn compressed(message: &[u8]) -> Bytes {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(message).unwrap();
    let (body, mut frame) = (gzip.finish().unwrap(), vec![1]);
    frame.put_u32(body.len() as u32);
    [frame, body].concat().into()
}

#[tokio::test]
async fn any_authority_is_served() {
    assert_serves_any_authority(&single_member().await.0[0].endpoint).await;
}

#[tokio::test]
async fn a_request_may_be_compressed_and_is_measured_once_inflated() {
    let (cluster, client) = single_member().await;
    let connection = Http2::open(&cluster[0].endpoint).await;
    let send = async |encoding, frame| {
        let mut call = connection.begin(PutRequest::PATH, &[("grpc-encoding", encoding)]).await;
        call.request.send_data(frame, true).unwrap();
        call.started().await.map(drop)
    };
    let put = |bytes| compressed(&request::put("key", "x".repeat(bytes)).encode_to_vec());
    send("gzip", framed(&request::put("plain", "too"))).await.unwrap();
    send("gzip", put(MIB)).await.unwrap();

    let mut damaged = put(10).to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    for (encoding, frame, refusal) in [
        ("gzip", put(20 * MIB), "8 grpc: received message after decompression larger than max"),
        ("gzip", damaged.into(), "13 grpc: failed to decompress"),
        ("identity", put(10), "13 grpc: compressed flag set"),
        ("snappy", put(10), "12 grpc: Decompressor is not installed"),
    ] {
        let answer = send(encoding, frame).await.unwrap_err();
        assert!(answer.starts_with(refusal), "{answer}");
    }
    assert_eq!(client.value("key").await.unwrap().len(), MIB);
}

#[tokio::test]
async fn a_timeout_ends_a_call_and_a_stream() {
    let mut cluster = plan(2).start().await;
    let connection = Http2::open(&cluster[0].endpoint).await;
    let put = async |timeout| {
        let mut call = connection.begin(PutRequest::PATH, &[("grpc-timeout", timeout)]).await;
        call.request.send_data(framed(&request::put("key", "")), true).unwrap();
        call.started().await.map(drop)
    };
    put("99999999H").await.unwrap();
    for malformed in ["", "S", "5", "5s", "-5S", "123456789S"] {
        assert!(put(malformed).await.unwrap_err().starts_with("13 malformed grpc-timeout"), "{malformed}");
    }
    let watch = connection.begin(WatchRequest::PATH, &[("grpc-timeout", "100000u")]).await;
    let _open = watch.request;
    let mut answer = patiently("a stream", watch.response).await.unwrap().into_body();
    assert_eq!(patiently("its end", answer.trailers()).await.unwrap().unwrap()["grpc-status"], "4");

    cluster[1].kill();
    assert_eq!(put("100m").await.unwrap_err(), "4 context deadline exceeded");
}

#[tokio::test]
async fn a_burst_of_renewals_in_a_frame_each_does_not_end_the_connection() {
    const RENEWALS: usize = 60_000;
    let (cluster, _) = single_member().await;
    let connection = Http2::open(&cluster[0].endpoint).await;
    let mut call = connection.begin(LeaseKeepAliveRequest::PATH, &[]).await;
    for _ in 0..RENEWALS {
        call.request.send_data(framed(&LeaseKeepAliveRequest { id: 1 }), false).unwrap();
    }
    call.request.send_data(Bytes::new(), true).unwrap();
    let (mut answer, mut received) =
        (patiently("a stream", call.response).await.unwrap().into_body(), Vec::new());
    while let Some(data) = patiently("answers", answer.data()).await {
        let data = data.unwrap();
        answer.flow_control().release_capacity(data.len()).unwrap();
        received.extend(data);
    }
    assert_eq!(received.len(), RENEWALS * (5 + usize::from(received[4])));
}
