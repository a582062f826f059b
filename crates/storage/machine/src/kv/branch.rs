//! Choosing a txn's branches. All comparisons, nested ones too, see the keys as they were before the txn.

use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{
    DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest, request_op::Request,
};
use quorate_store::{Pulse, View};

use super::{OpReply, Read, compare::all_hold, work::Work};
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
    pub(super) fn choose(
        view: &View,
        txn: TxnRequest,
        work: &mut Work,
    ) -> Result<Result<Self, Refusal>, Fault> {
        if let Err(refusal) = txn.compare.iter().try_for_each(|compare| work.count_comparison(view, compare))
        {
            return Ok(Err(refusal));
        }
        let succeeded = all_hold(view, &txn.compare, work.pulse)?;
        let operations = if succeeded { txn.success } else { txn.failure };
        let mut steps = Vec::with_capacity(operations.len());
        for request in operations.into_iter().filter_map(|operation| operation.request) {
            let step = match request {
                Request::RequestRange(range) => Ok(Step::Range(range)),
                Request::RequestPut(put) => work.count_put(view, &put).map(|()| Step::Put(put)),
                Request::RequestDeleteRange(delete) => Ok(Step::Delete(delete)),
                Request::RequestTxn(nested) => Self::choose(view, nested, work)?.map(Step::Txn),
            };
            match step {
                Ok(step) => steps.push(step),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        Ok(Ok(Self { succeeded, steps }))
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

/// Answers a txn that [`is_read_only`]. No write waits for it, so its work has no bound.
pub fn read_txn(view: &View, txn: TxnRequest) -> Result<Result<OpReply, Refusal>, Fault> {
    let chosen = Branch::choose(view, txn, &mut Work::unbounded(&Pulse::default()))?;
    Ok(chosen.and_then(|Branch { succeeded, steps }| {
        let replies = steps.into_iter().map(|step| match step {
            Step::Range(range) => Ok(OpReply::Range(Box::new(Read::new(view.clone(), range)?))),
            _ => unreachable!("the txn is read-only"),
        });
        Ok(OpReply::Txn { succeeded, replies: replies.collect::<Result<_, Refusal>>()? })
    }))
}
