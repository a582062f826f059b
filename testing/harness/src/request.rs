//! The common requests in few words. Struct update syntax adds the rarer options.

use bytes::Bytes;
use quorate_proto::etcdserverpb::{request_op::Request, watch_request::RequestUnion, *};

pub fn get(key: &str) -> RangeRequest {
    RangeRequest { key: bytes(key), ..Default::default() }
}

pub fn get_prefix(prefix: &str) -> RangeRequest {
    RangeRequest { range_end: prefix_end(prefix), ..get(prefix) }
}

pub fn put(key: &str, value: impl AsRef<[u8]>) -> PutRequest {
    PutRequest { key: bytes(key), value: bytes(value), ..Default::default() }
}

pub fn put_leased(key: &str, lease: i64) -> PutRequest {
    PutRequest { lease, ..put(key, "leased") }
}

pub fn delete(key: &str) -> DeleteRangeRequest {
    DeleteRangeRequest { key: bytes(key), ..Default::default() }
}

pub fn delete_prefix(prefix: &str) -> DeleteRangeRequest {
    DeleteRangeRequest { range_end: prefix_end(prefix), ..delete(prefix) }
}

/// A transaction without conditions.
pub fn txn(operations: impl IntoIterator<Item = RequestOp>) -> TxnRequest {
    TxnRequest { success: operations.into_iter().collect(), ..Default::default() }
}

pub fn compact(revision: i64) -> CompactionRequest {
    CompactionRequest { revision, physical: false }
}

pub fn grant(ttl: i64) -> LeaseGrantRequest {
    LeaseGrantRequest { ttl, id: 0 }
}

pub fn time_to_live(id: i64) -> LeaseTimeToLiveRequest {
    LeaseTimeToLiveRequest { id, keys: true }
}

pub fn watch_prefix(prefix: &str) -> WatchCreateRequest {
    WatchCreateRequest { key: bytes(prefix), range_end: prefix_end(prefix), ..Default::default() }
}

pub fn watch_prefix_from(prefix: &str, start_revision: i64) -> WatchCreateRequest {
    WatchCreateRequest { start_revision, ..watch_prefix(prefix) }
}

pub fn create_watch(create: WatchCreateRequest) -> WatchRequest {
    WatchRequest { request_union: Some(RequestUnion::CreateRequest(create)) }
}

pub fn cancel_watch(watch_id: i64) -> WatchRequest {
    WatchRequest { request_union: Some(RequestUnion::CancelRequest(WatchCancelRequest { watch_id })) }
}

pub fn request_progress() -> WatchRequest {
    WatchRequest { request_union: Some(RequestUnion::ProgressRequest(WatchProgressRequest {})) }
}

/// A request that can be part of a transaction.
pub trait Operation {
    fn op(self) -> RequestOp;
}

macro_rules! operations {
    ($($request:ty => $variant:ident,)*) => {$(
        impl Operation for $request {
            fn op(self) -> RequestOp {
                RequestOp { request: Some(Request::$variant(self)) }
            }
        }
    )*};
}

operations! {
    RangeRequest => RequestRange,
    PutRequest => RequestPut,
    DeleteRangeRequest => RequestDeleteRange,
    TxnRequest => RequestTxn,
}

fn bytes(data: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(data.as_ref())
}

fn prefix_end(prefix: &str) -> Bytes {
    let mut end = prefix.as_bytes().to_vec();
    // UTF-8 has no byte 0xff, so this cannot overflow.
    *end.last_mut().expect("a prefix that is not empty") += 1;
    end.into()
}
