//! Choosing a txn's branches. All comparisons, nested ones too, see the keys as they were before the txn.

use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{
    DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest, request_op::Request,
};
use quorate_store::{Pulse, View};

use super::{OpReply, Read, compare::all_hold};
use crate::Refusal;

/// A txn with the branches that will not run cut away.
pub(super) struct Branch {
    pub(super) succeeded: bool,
    pub(super) steps: Vec<Step>,
}

pub(super) enum Step {
    Range(RangeRequest),
    Put(PutRequest),
    Delete(DeleteRangeRequest),
    Txn(Branch),
}

impl Branch {
    pub(super) fn choose(view: &View, txn: TxnRequest, pulse: &Pulse) -> Result<Self, Fault> {
        let succeeded = all_hold(view, &txn.compare, pulse)?;
        let operations = if succeeded { txn.success } else { txn.failure };
        let steps = operations.into_iter().filter_map(|operation| operation.request).map(|request| {
            Ok(match request {
                Request::RequestRange(range) => Step::Range(range),
                Request::RequestPut(put) => Step::Put(put),
                Request::RequestDeleteRange(delete) => Step::Delete(delete),
                Request::RequestTxn(nested) => Step::Txn(Self::choose(view, nested, pulse)?),
            })
        });
        Ok(Self { succeeded, steps: steps.collect::<Result<_, Fault>>()? })
    }

    /// Visits every step but the nested txns themselves, in the order they will run.
    pub(super) fn check<'a>(
        &'a self,
        check: &mut impl FnMut(&'a Step) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.steps.iter().try_for_each(|step| match step {
            Step::Txn(nested) => nested.check(check),
            _ => check(step),
        })
    }
}

/// Whether both branches hold nothing but ranges, so that the txn need not be logged.
pub fn is_read_only(txn: &TxnRequest) -> bool {
    txn.success
        .iter()
        .chain(&txn.failure)
        .all(|operation| matches!(operation.request, Some(Request::RequestRange(_))))
}

/// Answers a txn that [`is_read_only`].
pub fn read_txn(view: &View, txn: TxnRequest) -> Result<Result<OpReply, Refusal>, Fault> {
    let Branch { succeeded, steps } = Branch::choose(view, txn, &Pulse::default())?;
    let replies = steps.into_iter().map(|step| match step {
        Step::Range(range) => Ok(OpReply::Range(Box::new(Read::new(view.clone(), range)?))),
        _ => unreachable!("the txn is read-only"),
    });
    Ok(replies.collect::<Result<_, _>>().map(|replies| OpReply::Txn { succeeded, replies }))
}
