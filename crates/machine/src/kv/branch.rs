//! Choosing a txn's branches. All comparisons, nested ones too, see the keys as they were before the txn.

use std::{cmp::Ordering, ops::ControlFlow};

use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{
    Compare, DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest,
    compare::{CompareResult, CompareTarget, TargetUnion},
    request_op::Request,
};
use quorate_store::{KeyRange, LeaseId, Version, View};

use super::{OpReply, Read};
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
    pub(super) fn choose(view: &View, txn: TxnRequest) -> Result<Self, Fault> {
        let mut succeeded = true;
        for compare in &txn.compare {
            succeeded = succeeded && holds(view, compare)?;
        }
        let operations = if succeeded { txn.success } else { txn.failure };
        let steps = operations.into_iter().filter_map(|operation| operation.request).map(|request| {
            Ok(match request {
                Request::RequestRange(range) => Step::Range(range),
                Request::RequestPut(put) => Step::Put(put),
                Request::RequestDeleteRange(delete) => Step::Delete(delete),
                Request::RequestTxn(nested) => Step::Txn(Self::choose(view, nested)?),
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
    let Branch { succeeded, steps } = Branch::choose(view, txn)?;
    let replies = steps.into_iter().map(|step| match step {
        Step::Range(range) => Ok(OpReply::Range(Box::new(Read::new(view.clone(), range)?))),
        _ => unreachable!("the txn is read-only"),
    });
    Ok(replies.collect::<Result<_, _>>().map(|replies| OpReply::Txn { succeeded, replies }))
}

/// Over a range it must hold for every key. No key at all compares as zeroes, but has no value to compare.
fn holds(view: &View, compare: &Compare) -> Result<bool, Fault> {
    let mut any_key = false;
    let keys = KeyRange::from_wire(&compare.key, &compare.range_end);
    let stopped = view.scan(&keys, view.revision(), |_, version| {
        any_key = true;
        match holds_for(view, compare, Some(version)) {
            Ok(true) => ControlFlow::Continue(()),
            other => ControlFlow::Break(other),
        }
    });
    stopped.unwrap_or_else(|| if any_key { Ok(true) } else { holds_for(view, compare, None) })
}

/// As in etcd, an operand of another kind than the target counts as zero, an unknown target as equal, and
/// an unknown result as true.
fn holds_for(view: &View, compare: &Compare, found: Option<Version>) -> Result<bool, Fault> {
    use {CompareTarget as Target, TargetUnion as Operand};
    let target = Target::try_from(compare.target).ok();
    let number = match (target, &compare.target_union) {
        (Some(Target::Version), Some(Operand::Version(number)))
        | (Some(Target::Create), Some(Operand::CreateRevision(number)))
        | (Some(Target::Mod), Some(Operand::ModRevision(number)))
        | (Some(Target::Lease), Some(Operand::Lease(number))) => *number,
        _ => 0,
    };
    let ordering = match (target, found) {
        (None, _) => Ordering::Equal,
        (Some(Target::Value), None) => return Ok(false),
        (Some(_), None) => 0.cmp(&number),
        (Some(Target::Version), Some(found)) => found.version.cmp(&number),
        (Some(Target::Create), Some(found)) => found.created.0.cmp(&number),
        (Some(Target::Mod), Some(found)) => found.modified.0.cmp(&number),
        (Some(Target::Lease), Some(found)) => LeaseId::to_wire(found.lease).cmp(&number),
        (Some(Target::Value), Some(found)) => {
            let operand =
                if let Some(Operand::Value(value)) = &compare.target_union { &value[..] } else { &[] };
            view.key_value(found.location)?.value[..].cmp(operand)
        }
    };
    Ok(match CompareResult::try_from(compare.result) {
        Ok(CompareResult::Equal) => ordering.is_eq(),
        Ok(CompareResult::NotEqual) => ordering.is_ne(),
        Ok(CompareResult::Greater) => ordering.is_gt(),
        Ok(CompareResult::Less) => ordering.is_lt(),
        Err(_) => true,
    })
}
