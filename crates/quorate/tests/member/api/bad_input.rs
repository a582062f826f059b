//! Bad requests get etcd's code and text, which clients match on, and change nothing.

use quorate_harness::{
    Client, Code, Rpc,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::*;

use crate::support::{DUPLICATE_KEY, KIB, MIB, assert_refused, keys, single_member};

const NO_KEY: &str = "etcdserver: key is not provided";
const KEY_NOT_FOUND: &str = "etcdserver: key not found";
const LEASE_NOT_FOUND: &str = "etcdserver: requested lease not found";
const FUTURE: &str = "etcdserver: mvcc: required revision is a future revision";

async fn assert_untouched(client: &Client) {
    let all = client.call(RangeRequest { range_end: "\0".into(), ..request::get("\0") }).await;
    assert_eq!((all.header.unwrap().revision, keys(&all.kvs)), (1, vec![]));
    assert_eq!(client.put("still", "works").await, 2);
}

#[tokio::test]
async fn malformed_protobuf() {
    let (_cluster, client) = single_member().await;
    let truncated_field = b"\x0a\x03key\x12\x7f".as_slice();
    let endless_varint = &[0xff; 16];
    let key_as_number = b"\x08\x01";
    for path in [PutRequest::PATH, RangeRequest::PATH, DeleteRangeRequest::PATH, TxnRequest::PATH] {
        for message in [truncated_field, endless_varint, key_as_number] {
            let status = client.call_raw(path, message.into()).await.unwrap_err();
            assert_eq!(status.code(), Code::Internal, "{path} {message:?}: {status:?}");
            assert!(status.message().starts_with("grpc: error unmarshalling request: "), "{status:?}");
        }
    }
    assert_untouched(&client).await;
}

#[tokio::test]
async fn oversized_requests() {
    let (_cluster, client) = single_member().await;
    let too_large = "etcdserver: request is too large";
    assert_refused(
        client.try_call(request::put("key", vec![0; 1537 * KIB])).await,
        Code::InvalidArgument,
        too_large,
    );
    let halves = ["a", "b"].map(|key| request::put(key, vec![0; 800 * KIB]).op());
    assert_refused(client.try_call(request::txn(halves)).await, Code::InvalidArgument, too_large);
    assert_refused(
        client.try_call(request::put("key", vec![0; 3 * MIB])).await,
        Code::ResourceExhausted,
        "grpc: received message larger than max (3145738 vs. 2097152)",
    );

    let puts = |count| request::txn((0..count).map(|number| request::put(&format!("{number}"), "").op()));
    let too_many = "etcdserver: too many operations in txn request";
    assert_refused(client.try_call(puts(129)).await, Code::InvalidArgument, too_many);
    assert_refused(client.try_call(request::txn([puts(128).op()])).await, Code::InvalidArgument, too_many);
    assert_refused(
        client.try_call(request::grant(9_000_000_001)).await,
        Code::OutOfRange,
        "etcdserver: too large lease TTL",
    );
    assert_untouched(&client).await;

    assert!(client.call(puts(128)).await.succeeded);
    assert_eq!(client.put("key", vec![0; 1535 * KIB]).await, 4);
}

#[tokio::test]
async fn contradictory_requests() {
    let (_cluster, client) = single_member().await;
    let invalid = Code::InvalidArgument;
    let put = request::put("key", "");
    let beside_a_good_put = |operation| request::txn([request::put("good", "").op(), operation]);
    for (put, code, message) in [
        (request::put("", "value"), invalid, NO_KEY),
        (
            PutRequest { ignore_value: true, ..request::put("key", "value") },
            invalid,
            "etcdserver: value is provided",
        ),
        (
            PutRequest { ignore_lease: true, lease: 7, ..put.clone() },
            invalid,
            "etcdserver: lease is provided",
        ),
        (PutRequest { ignore_value: true, ..put.clone() }, invalid, KEY_NOT_FOUND),
        (PutRequest { lease: 7, ..put }, Code::NotFound, LEASE_NOT_FOUND),
    ] {
        assert_refused(client.try_call(put.clone()).await, code, message);
        assert_refused(client.try_call(beside_a_good_put(put.op())).await, code, message);
    }
    for (operation, code, message) in [
        (request::put("good", "again").op(), invalid, DUPLICATE_KEY),
        (request::delete_prefix("g").op(), invalid, DUPLICATE_KEY),
        (request::delete("").op(), invalid, NO_KEY),
        (RequestOp::default(), invalid, KEY_NOT_FOUND),
        (RangeRequest { revision: 99, ..request::get("key") }.op(), Code::OutOfRange, FUTURE),
    ] {
        assert_refused(client.try_call(beside_a_good_put(operation)).await, code, message);
    }
    assert_refused(client.try_call(request::get("")).await, invalid, NO_KEY);
    assert_refused(client.try_call(request::delete("")).await, invalid, NO_KEY);
    assert_refused(client.try_call(request::compact(99)).await, Code::OutOfRange, FUTURE);
    assert_refused(client.try_call(LeaseRevokeRequest { id: 7 }).await, Code::NotFound, LEASE_NOT_FOUND);

    client.call(LeaseGrantRequest { id: 7, ttl: 600 }).await;
    let again = client.try_call(LeaseGrantRequest { id: 7, ttl: 60 }).await;
    assert_refused(again, Code::FailedPrecondition, "etcdserver: lease already exists");
    assert_eq!(client.call(request::time_to_live(7)).await.granted_ttl, 600);
    assert_untouched(&client).await;
}
