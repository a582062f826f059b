//! Writing a plan's steps.

use std::time::Duration;

use prost::Message;
use quorate_client::{Code, EtcdError};
use quorate_proto::etcdserverpb::{
    Compare, DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
    compare::{CompareResult, CompareTarget, TargetUnion},
    request_op::Request,
};

use crate::{Plan, Span, Step, error::Result, kubernetes::Object, plan::LEASE_IS_GONE};

/// Within etcd's default limits. A txn that a member finds too large all the same is halved.
const TXN_STEPS: usize = 128;
const TXN_BYTES: usize = 1 << 20;
/// For the garbage collector to hear of the last wave.
const PAUSE_BETWEEN_WAVES: Duration = Duration::from_secs(2);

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
                if !self.queue.next_wave()? {
                    return Ok(outcome);
                }
                tokio::time::sleep(PAUSE_BETWEEN_WAVES).await;
            }
            let mut parts = Vec::from_iter(Some(&steps[..]).filter(|it| !it.is_empty()));
            while let Some(part) = parts.pop() {
                match (self.write(part).await?, part) {
                    (None, _) => outcome.written += part.len() as u64,
                    (Some(reason), [step]) if self.is_unmet(step).await? => {
                        outcome.left_out += 1;
                        leave_out(step, reason);
                    }
                    (Some(_), [_]) => outcome.already_done += 1,
                    (Some(_), _) => {
                        let (first, second) = part.split_at(part.len() / 2);
                        parts.extend([second, first]);
                    }
                }
            }
        }
    }

    /// All or none. Returns why one of them stands in the way.
    async fn write(&self, steps: &[Step]) -> Result<Option<&'static str>> {
        for step in steps {
            if self.queue.lacks_owner(step)? {
                return Ok(Some("its owner has been left out, so it would be deleted again"));
            }
        }
        match self.member.call(txn(steps)).await {
            Ok(answer) => Ok((!answer.succeeded).then_some("it has changed since the plan")),
            Err(error) if error.is(EtcdError::LeaseNotFound) => Ok(Some(LEASE_IS_GONE)),
            Err(error) if steps.len() > 1 && may_pass_in_halves(&error) => Ok(Some("it is too large")),
            Err(error) => Err(error.into()),
        }
    }

    /// Of a step that was not written. It notes an object that is missing, for those that it owns.
    async fn is_unmet(&mut self, step: &Step) -> Result<bool> {
        let found =
            self.member.call(RangeRequest { key: step.key.clone(), ..Default::default() }).await?.kvs.pop();
        if found.as_ref().and_then(|it| Object::read(&it.value)).map(|it| it.uid) != step.uid {
            self.queue.note_missing(step)?;
        }
        Ok(!step.is_met_by(found.as_ref()))
    }
}

fn may_pass_in_halves(error: &quorate_client::Error) -> bool {
    [EtcdError::TooLarge, EtcdError::TooManyOperations].into_iter().any(|it| error.is(it))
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
