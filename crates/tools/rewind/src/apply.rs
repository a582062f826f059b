//! Writing a plan's steps.

use prost::Message;
use quorate_client::{Code, EtcdError};
use quorate_proto::etcdserverpb::{
    Compare, DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
    compare::{CompareResult, CompareTarget, TargetUnion},
    request_op::Request,
};

use crate::{Plan, Span, Step, error::Result, plan::LEASE_IS_GONE};

/// Within etcd's default limits. A txn that a member finds too large all the same is halved.
const TXN_STEPS: usize = 128;
const TXN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Outcome {
    pub written: u64,
    /// Those that had come to be as wanted, as by an earlier run.
    pub already_done: u64,
    pub left_out: u64,
}

impl Plan<'_> {
    /// Fails unless this user may write all of the scope, so that no rewind stops halfway for that.
    pub async fn check_permission(&self) -> Result<()> {
        for Span { key, range_end } in self.spans.iter().cloned() {
            let never = Compare {
                result: CompareResult::Less.into(),
                target: CompareTarget::Version.into(),
                target_union: Some(TargetUnion::Version(0)),
                key: key.clone(),
                ..Compare::default()
            };
            let delete = Request::RequestDeleteRange(DeleteRangeRequest { key, range_end, prev_kv: false });
            let success = vec![RequestOp { request: Some(delete) }];
            self.member.call(TxnRequest { compare: vec![never], success, failure: Vec::new() }).await?;
        }
        Ok(())
    }

    /// `leave_out` is told of each step that cannot be taken any more, and why.
    pub async fn apply(mut self, leave_out: &mut dyn FnMut(&Step, &str)) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        loop {
            let (mut steps, mut bytes) = (Vec::new(), 0);
            while steps.len() < TXN_STEPS
                && bytes < TXN_BYTES
                && let Some(step) = self.queue.pop()?
            {
                bytes += step.encoded_len();
                steps.push(step);
            }
            if steps.is_empty() {
                return Ok(outcome);
            }
            let mut parts = vec![&steps[..]];
            while let Some(part) = parts.pop() {
                let reason = match (self.member.call(txn(part)).await, part) {
                    (Ok(answer), _) if answer.succeeded => {
                        outcome.written += part.len() as u64;
                        continue;
                    }
                    (Err(error), [_]) if error.is(EtcdError::LeaseNotFound) => LEASE_IS_GONE,
                    (Err(error), _) if part.len() == 1 || !may_pass_in_halves(&error) => {
                        return Err(error.into());
                    }
                    (_, [step]) if self.is_done(step).await? => {
                        outcome.already_done += 1;
                        continue;
                    }
                    (_, [_]) => "it has changed since the plan",
                    _ => {
                        let (first, second) = part.split_at(part.len() / 2);
                        parts.extend([second, first]);
                        continue;
                    }
                };
                outcome.left_out += 1;
                leave_out(&part[0], reason);
            }
        }
    }

    async fn is_done(&self, step: &Step) -> Result<bool> {
        let found = self.member.call(RangeRequest { key: step.key.clone(), ..Default::default() }).await?;
        Ok(step.is_met_by(found.kvs.first()))
    }
}

fn may_pass_in_halves(error: &quorate_client::Error) -> bool {
    [EtcdError::LeaseNotFound, EtcdError::TooLarge, EtcdError::TooManyOperations]
        .into_iter()
        .any(|it| error.is(it))
        || error.code() == Some(Code::RESOURCE_EXHAUSTED)
}

fn txn(steps: &[Step]) -> TxnRequest {
    let is_as_planned = |step: &Step| Compare {
        target: CompareTarget::Mod.into(),
        target_union: Some(TargetUnion::ModRevision(step.planned_on)),
        key: step.key.clone(),
        ..Compare::default()
    };
    let write = |step: &Step| {
        let (key, lease) = (step.key.clone(), step.lease);
        let request = match step.value.clone() {
            Some(value) => Request::RequestPut(PutRequest { key, value, lease, ..Default::default() }),
            None => Request::RequestDeleteRange(DeleteRangeRequest { key, ..Default::default() }),
        };
        RequestOp { request: Some(request) }
    };
    TxnRequest {
        compare: steps.iter().map(is_as_planned).collect(),
        success: steps.iter().map(write).collect(),
        failure: Vec::new(),
    }
}
