//! What can be refused by looking at the request alone.

use quorate_proto::etcdserverpb::{
    DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
    range_request::{SortOrder, SortTarget},
    request_op::Request,
};

use crate::{
    Operation,
    refusal::{Refusal, require},
};

/// Keeps a logged command well within the depth that the decoder accepts when it is applied.
const DEEPEST_TXN: usize = 40;

pub fn check_range(request: &RangeRequest) -> Result<(), Refusal> {
    require(!request.key.is_empty(), Refusal::EmptyKey)?;
    let known =
        SortOrder::try_from(request.sort_order).is_ok() && SortTarget::try_from(request.sort_target).is_ok();
    require(known, Refusal::InvalidSortOption)
}

pub fn check_put(request: &PutRequest) -> Result<(), Refusal> {
    require(!request.key.is_empty(), Refusal::EmptyKey)?;
    require(!request.ignore_value || request.value.is_empty(), Refusal::ValueProvided)?;
    require(!request.ignore_lease || request.lease == 0, Refusal::LeaseProvided)
}

pub fn check_delete(request: &DeleteRangeRequest) -> Result<(), Refusal> {
    require(!request.key.is_empty(), Refusal::EmptyKey)
}

pub fn check_txn(request: &TxnRequest, most_operations: usize) -> Result<(), Refusal> {
    check_operations(request, most_operations, 1)?;
    writes_of(&request.success)?;
    writes_of(&request.failure).map(drop)
}

impl Operation {
    /// Runs the `check_` function for its kind of request, if there is one.
    pub fn check(&self, most_txn_operations: usize) -> Result<(), Refusal> {
        match self {
            Self::Put(put) => check_put(put),
            Self::Delete(delete) => check_delete(delete),
            Self::Txn(txn) => check_txn(txn, most_txn_operations),
            _ => Ok(()),
        }
    }
}

fn check_operations(txn: &TxnRequest, most: usize, depth: usize) -> Result<(), Refusal> {
    let widest = txn.compare.len().max(txn.success.len()).max(txn.failure.len());
    require(widest <= most && depth <= DEEPEST_TXN, Refusal::TooManyOperations)?;
    require(txn.compare.iter().all(|compare| !compare.key.is_empty()), Refusal::EmptyKey)?;
    txn.success.iter().chain(&txn.failure).try_for_each(|operation| match &operation.request {
        Some(Request::RequestRange(range)) => check_range(range),
        Some(Request::RequestPut(put)) => check_put(put),
        Some(Request::RequestDeleteRange(delete)) => check_delete(delete),
        Some(Request::RequestTxn(nested)) => check_operations(nested, most - widest, depth + 1),
        // Odd, but it is what etcd answers.
        None => Err(Refusal::KeyNotFound),
    })
}

/// Everything that a branch may write, each with the place in the branch of the operation that holds it.
#[derive(Default)]
struct Writes<'a> {
    puts: Vec<(&'a [u8], usize)>,
    deletes: Vec<(&'a DeleteRangeRequest, usize)>,
}

/// Refuses a branch in which two operations may put the same key, or put and delete it. The two sides of
/// one nested txn may, since only one of them runs.
fn writes_of(branch: &[RequestOp]) -> Result<Writes<'_>, Refusal> {
    let mut writes = Writes::default();
    for (place, operation) in branch.iter().enumerate() {
        match &operation.request {
            Some(Request::RequestPut(put)) => writes.puts.push((&put.key, place)),
            Some(Request::RequestDeleteRange(delete)) => writes.deletes.push((delete, place)),
            Some(Request::RequestTxn(nested)) => {
                for side in [writes_of(&nested.success)?, writes_of(&nested.failure)?] {
                    writes.puts.extend(side.puts.into_iter().map(|(key, _)| (key, place)));
                    writes.deletes.extend(side.deletes.into_iter().map(|(delete, _)| (delete, place)));
                }
            }
            Some(Request::RequestRange(_)) | None => {}
        }
    }
    if branch.len() > 1 {
        writes.puts.sort_unstable();
        require(!writes.overlap(), Refusal::DuplicateKey)?;
    }
    Ok(writes)
}

impl Writes<'_> {
    /// Needs the puts sorted.
    fn overlap(&self) -> bool {
        let puts = &self.puts;
        // Where the sorted puts pass from one operation to another.
        let borders: Vec<usize> = (1..puts.len()).filter(|at| puts[at - 1].1 != puts[*at].1).collect();
        let deletes_anothers_put = |(delete, place): &(&DeleteRangeRequest, usize)| {
            let start = puts.partition_point(|(key, _)| **key < delete.key);
            // As in etcd, a `range_end` of \0 is taken literally here, so "delete from this key on" overlaps nothing.
            let end = puts.partition_point(|(key, _)| match delete.range_end.is_empty() {
                true => **key <= delete.key,
                false => **key < delete.range_end,
            });
            let next_border = borders.get(borders.partition_point(|border| *border <= start));
            start < end && (puts[start].1 != *place || next_border.is_some_and(|border| *border < end))
        };
        borders.iter().any(|at| puts[at - 1].0 == puts[*at].0)
            || self.deletes.iter().any(deletes_anothers_put)
    }
}
