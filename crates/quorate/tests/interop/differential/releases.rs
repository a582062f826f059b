//! Where etcd's releases differ from each other, so that quorate cannot answer as all of them do.

use quorate_proto::etcdserverpb::{
    RangeRequest, RangeResponse, TxnRequest, TxnResponse, range_request::SortTarget, request_op::Request,
    response_op::Response,
};

use super::{answer::Answer, generator::Step};
use crate::programs::Release;

/// Whether two errors for one txn differ only since this release checks it in another order than 3.5 and quorate.
pub fn names_another_fault(release: Release, ours: &str, theirs: &str) -> bool {
    let read_before_put = ours.ends_with(" not found") && theirs.contains("required revision");
    let lease_before_key = ours.ends_with("key not found") && theirs.ends_with("lease not found");
    (release >= Release::V3_6 && read_before_put) || (release >= Release::V3_7 && lease_before_key)
}

/// Turns quorate's answer into the one that this release should give.
pub fn as_given_by(release: Release, step: &Step, mut answer: Answer) -> Answer {
    match (step, &mut answer) {
        _ if release < Release::V3_7 => {}
        (Step::Range(request), Answer::Range(response)) => hide_leases(request, response),
        (Step::Txn(request), Answer::Txn(response)) => hide_leases_in_txn(request, response),
        _ => {}
    }
    answer
}

/// etcd 3.7 answers `keys_only` from its index, which has no leases, unless it needs the values for a sort.
fn hide_leases(request: &RangeRequest, response: &mut RangeResponse) {
    if request.keys_only && request.sort_target() != SortTarget::Value {
        response.kvs.iter_mut().for_each(|found| found.lease = 0);
    }
}

fn hide_leases_in_txn(request: &TxnRequest, response: &mut TxnResponse) {
    let branch = if response.succeeded { &request.success } else { &request.failure };
    for (asked, answered) in branch.iter().zip(&mut response.responses) {
        match (&asked.request, &mut answered.response) {
            (Some(Request::RequestRange(range)), Some(Response::ResponseRange(found))) => {
                hide_leases(range, found)
            }
            (Some(Request::RequestTxn(txn)), Some(Response::ResponseTxn(done))) => {
                hide_leases_in_txn(txn, done)
            }
            _ => {}
        }
    }
}
