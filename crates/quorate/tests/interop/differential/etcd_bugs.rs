//! Requests that etcd 3.5 gets wrong, and that are therefore never sent. The member tests say what is right.
//!
//! Unknown sort options are not generated at all: etcd 3.5 ignores an unknown order and dies of an unknown
//! target.

use quorate_proto::etcdserverpb::{
    DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
    range_request::{SortOrder, SortTarget},
    request_op::Request,
};

use super::keys::OPEN_END;

/// With a sort target but no order, etcd cuts to the limit first and sorts what is left.
pub fn affect_range(range: &RangeRequest) -> bool {
    let filters = [
        range.min_mod_revision,
        range.max_mod_revision,
        range.min_create_revision,
        range.max_create_revision,
    ];
    range.sort_target() != SortTarget::Key
        && range.sort_order() == SortOrder::None
        && range.limit > 0
        && filters == [0; 4]
}

pub fn affect_txn(txn: &TxnRequest) -> bool {
    [&txn.success, &txn.failure].into_iter().any(|branch| {
        overlap_goes_unnoticed(branch)
            || branch.iter().any(|operation| match &operation.request {
                // In a txn, etcd takes a negative revision for a compacted one.
                Some(Request::RequestRange(range)) => range.revision < 0 || affect_range(range),
                Some(Request::RequestTxn(nested)) => affect_txn(nested),
                _ => false,
            })
    })
}

/// Whether etcd misses an overlap in this branch that it must refuse.
fn overlap_goes_unnoticed(branch: &[RequestOp]) -> bool {
    let is_nested = |index: usize| matches!(branch[index].request, Some(Request::RequestTxn(_)));
    overlaps(branch).iter().any(|Overlap { put, put_at, delete, delete_at }| {
        if delete.range_end == OPEN_END {
            // It allows overlaps with an open end, and then dies if the put needs the key just deleted.
            delete_at < put_at && (put.ignore_value || put.ignore_lease)
        } else {
            // It checks a nested txn's puts only against the deletes of earlier siblings.
            put_at < delete_at && is_nested(*put_at) && is_nested(*delete_at)
        }
    })
}

/// Compacting at the revision of such a txn makes etcd lose one of the key's two events, at a moment of its own.
pub fn may_change_a_key_twice(txn: &TxnRequest) -> bool {
    [&txn.success, &txn.failure].into_iter().any(|branch| {
        !overlaps(branch).is_empty()
            || branch.iter().any(|operation| {
                matches!(&operation.request, Some(Request::RequestTxn(nested)) if may_change_a_key_twice(nested))
            })
    })
}

/// A put and a delete of one key, and the two operations of a branch that hold them.
struct Overlap<'a> {
    put: &'a PutRequest,
    put_at: usize,
    delete: &'a DeleteRangeRequest,
    delete_at: usize,
}

fn overlaps(branch: &[RequestOp]) -> Vec<Overlap<'_>> {
    let mut writes = Writes::default();
    branch.iter().enumerate().for_each(|(index, operation)| writes.add(index, operation));
    let pairs = writes.puts.iter().flat_map(|&(put_at, put)| {
        writes.deletes.iter().map(move |&(delete_at, delete)| Overlap { put, put_at, delete, delete_at })
    });
    pairs.filter(|pair| pair.put_at != pair.delete_at && covers(pair.delete, &pair.put.key)).collect()
}

fn covers(delete: &DeleteRangeRequest, key: &[u8]) -> bool {
    match &*delete.range_end {
        b"" => *key == *delete.key,
        b"\0" => *key >= *delete.key,
        end => *key >= *delete.key && key < end,
    }
}

/// What a branch may write on any path through it, each with the index of its operation.
#[derive(Default)]
struct Writes<'a> {
    puts: Vec<(usize, &'a PutRequest)>,
    deletes: Vec<(usize, &'a DeleteRangeRequest)>,
}

impl<'a> Writes<'a> {
    fn add(&mut self, index: usize, operation: &'a RequestOp) {
        match &operation.request {
            Some(Request::RequestPut(put)) => self.puts.push((index, put)),
            Some(Request::RequestDeleteRange(delete)) => self.deletes.push((index, delete)),
            Some(Request::RequestTxn(txn)) => {
                txn.success.iter().chain(&txn.failure).for_each(|inner| self.add(index, inner))
            }
            Some(Request::RequestRange(_)) | None => {}
        }
    }
}
