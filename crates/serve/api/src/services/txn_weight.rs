//! An operation takes two bytes on the wire and hundreds in memory, so a txn pays for them before it is decoded.

use bytes::{Buf, Bytes};
use prost::encoding::{WireType, decode_key, decode_varint};

use super::kv;
use crate::{
    call::{Call, decode},
    message::Message,
    status::Status,
};

const OPERATION_BYTES: usize = 512;
/// Kubernetes' txns have fewer.
const FREE_OPERATIONS: usize = 8;
/// The decoder refuses what is deeper.
const DEEPEST: usize = 50;

const TXN_COMPARE: u32 = 1;
const OPERATION_TXN: u32 = 4;

pub(crate) async fn weighed(call: Call, request: Bytes) -> Result<Message, Status> {
    let operations = count_operations(&request, DEEPEST);
    let claim = || call.api.budgets.requests.claim(operations * OPERATION_BYTES);
    let _claim = (operations > FREE_OPERATIONS).then(claim).transpose()?;
    kv::txn(&call, decode(request)?).await
}

/// The operations and comparisons in an encoded txn, at all depths.
fn count_operations(txn: &[u8], depth: usize) -> usize {
    let nested = |operation| {
        let txns = messages_in(operation).filter(|(field, _)| *field == OPERATION_TXN && depth > 0);
        txns.map(|(_, txn)| count_operations(txn, depth - 1)).sum()
    };
    messages_in(txn).map(|(field, inner)| 1 + if field == TXN_COMPARE { 0 } else { nested(inner) }).sum()
}

/// The fields that have a length, up to the first that is malformed.
fn messages_in(mut encoded: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        while encoded.has_remaining() {
            let (field, kind) = decode_key(&mut encoded).ok()?;
            if kind == WireType::LengthDelimited {
                let length = usize::try_from(decode_varint(&mut encoded).ok()?).ok()?;
                return Some((field, encoded.split_off(..length)?));
            }
            prost::encoding::skip_field(kind, field, &mut encoded, Default::default()).ok()?;
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use prost::Message as _;
    use quorate_proto::etcdserverpb::{Compare, PutRequest, RequestOp, TxnRequest, request_op::Request};

    use super::*;

    #[test]
    fn operations_are_counted_at_every_depth_and_past_unknown_fields() {
        let operation = |request| RequestOp { request: Some(request) };
        let put =
            operation(Request::RequestPut(PutRequest { value: vec![0x12; 99].into(), ..Default::default() }));
        let inner = TxnRequest {
            compare: vec![Compare::default(); 2],
            success: vec![put.clone()],
            failure: vec![put],
        };
        let outer =
            TxnRequest { failure: vec![operation(Request::RequestTxn(inner)); 3], ..Default::default() };
        let unknown_number = [9 << 3, 1];
        assert_eq!(count_operations(&[&unknown_number[..], &outer.encode_to_vec()].concat(), DEEPEST), 15);
    }
}
