//! Responses far above gRPC's usual limits, whole and streamed.

use quorate_harness::{
    Client, Code,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{RangeRequest, RangeResponse, response_op::Response};

use crate::support::{COMPACTED, KIB, MIB, assert_refused, noise, single_member};

async fn fill(client: &Client, count: usize, value_bytes: usize) -> Vec<Vec<u8>> {
    let values: Vec<_> = (0..count).map(|number| noise(number, value_bytes)).collect();
    for (number, value) in values.iter().enumerate() {
        client.put(&format!("key/{number:03}"), value).await;
    }
    values
}

#[tokio::test]
async fn range_and_txn_return_tens_of_megabytes() {
    let (_cluster, client) = single_member().await;
    let values = fill(&client, 24, MIB).await;
    let assert_whole = |range: &RangeResponse| assert!(range.kvs.iter().map(|kv| &kv.value).eq(&values));

    assert_whole(&client.call(request::get_prefix("key/")).await);
    // A txn that writes is answered by another path than one that only reads.
    for first in [request::get("other").op(), request::put("other", "").op()] {
        let txn = client.call(request::txn([first, request::get_prefix("key/").op()])).await;
        let Some(Response::ResponseRange(range)) = &txn.responses[1].response else { panic!("not a range") };
        assert_whole(range);
    }
}

#[tokio::test]
async fn the_chunks_of_a_range_stream_add_up_to_the_range() {
    let (_cluster, client) = single_member().await;
    fill(&client, 100, 64 * KIB).await;
    let all = request::get_prefix("key/");
    assert!(client.range_stream(all.clone()).await.unwrap().len() > 1, "megabytes came in one chunk");

    for range in [
        all.clone(),
        RangeRequest { limit: 70, ..all.clone() },
        RangeRequest { limit: 100, keys_only: true, ..all.clone() },
        RangeRequest { revision: 50, serializable: true, ..all.clone() },
        RangeRequest { count_only: true, ..all.clone() },
        request::get("key/007"),
        request::get_prefix("absent/"),
    ] {
        let mut chunks = client.range_stream(range.clone()).await.unwrap();
        let mut merged = chunks.pop().unwrap();
        assert!(
            chunks.iter().all(|chunk| (chunk.header, chunk.count, chunk.more) == (None, 0, false)),
            "{range:?}"
        );
        merged.kvs.splice(..0, chunks.into_iter().flat_map(|chunk| chunk.kvs));
        let whole = client.call(range.clone()).await;
        let outline = |range: &RangeResponse| {
            (range.header.unwrap().revision, range.count, range.more, range.kvs.len())
        };
        assert_eq!(outline(&merged), outline(&whole), "{range:?}");
        assert!(merged.kvs == whole.kvs, "{range:?}");
    }

    client.call(request::compact(60)).await;
    assert_refused(
        client.range_stream(RangeRequest { revision: 50, ..all }).await,
        Code::OutOfRange,
        COMPACTED,
    );
    assert_refused(
        client.range_stream(request::get("")).await,
        Code::InvalidArgument,
        "etcdserver: key is not provided",
    );
}
