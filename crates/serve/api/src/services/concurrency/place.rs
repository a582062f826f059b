//! One contender's key: joining the queue, waiting to reach its front, and leaving.

use std::time::Duration;

use bytes::Bytes;
use prost::Message as _;
use quorate_consensus::Unserved;
use quorate_machine::{OpReply, Operation, Read, Reply, check_txn};
use quorate_proto::{
    etcdserverpb::{
        Compare, DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
        compare::{CompareTarget, TargetUnion},
        request_op::Request,
    },
    mvccpb::KeyValue,
};
use quorate_replica::Woken;
use quorate_runtime::{blocking, spawn};
use quorate_store::{KeyRange, Revision};
use tokio::{sync::oneshot, time::sleep};

use super::{
    queue::{Queue, holds},
    relay::{lease_or_new, relayed},
};
use crate::{
    call::Call,
    status::{Code, Status},
};

/// The ids of a waiter's two watches.
const OWN_KEY: i64 = 0;
const KEY_AHEAD: i64 = 1;
/// Between tries to enter a full queue of writes.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Replaces "too many requests" once the contender's key is written, since that error promises that nothing was.
const OVERLOADED: Status =
    Status::fixed(Code::Unavailable, "the member became overloaded while this call waited; try again");

/// A caller that wants a lock, or to lead an election.
pub(super) struct Contender {
    pub(super) queue: Queue,
    pub(super) lease: i64,
    /// Replaces the value of a key that is in the queue already. Locks have none.
    pub(super) value: Option<Bytes>,
    /// The error for a contender whose key is deleted before it reaches the front.
    pub(super) lost: Status,
}

/// A contender's key in the queue.
pub(super) struct Place {
    pub(super) key: Bytes,
    /// Tells this key from a later one of the same name.
    pub(super) created: Revision,
    pub(super) lease: i64,
}

/// A place at the front of the queue, with the revisions at which it joined the queue and reached the front.
pub(super) struct Acquired {
    pub(super) place: Place,
    pub(super) joined: Revision,
    pub(super) reached: Revision,
}

impl Contender {
    /// Returns when the contender's key is the oldest.
    pub(super) async fn acquire(self, call: &Call) -> Result<Acquired, Status> {
        let (call, (mut answer, answered)) = (call.clone(), oneshot::channel());
        // A task outlives the call, so that it can take the key away when the caller has gone.
        spawn(async move {
            let acquired = self.contend(&call, answer.closed()).await;
            answer.send(acquired).ok();
        });
        answered.await.map_err(|_| Status::STOPPED)?.map_err(relayed)
    }

    async fn contend(&self, call: &Call, caller_gone: impl Future<Output = ()>) -> Result<Acquired, Status> {
        self.queue.read(call, true).await?;
        let (place, joined) = self.join(call).await?;
        let acquired = self.reach_front(call, place, joined, caller_gone).await;
        acquired.map_err(|status| if status.is_overload() { OVERLOADED } else { status })
    }

    async fn reach_front(
        &self,
        call: &Call,
        place: Place,
        joined: Revision,
        caller_gone: impl Future<Output = ()>,
    ) -> Result<Acquired, Status> {
        // A key that never had to wait stays, even if its caller has gone: a second try with the same lease
        // may have been told already that it holds the lock.
        let view = self.queue.read(call, true).await?;
        if joined >= view.released() && self.queue.ahead_of(&view, joined, place.created).await.is_none() {
            let is_held = holds(&view, &place.key, place.created);
            return if is_held {
                Ok(Acquired { place, joined, reached: joined })
            } else {
                Err(self.lost.clone())
            };
        }
        drop(view);
        let waited = tokio::select! {
            () = caller_gone => Err(Status::fixed(Code::Canceled, "context canceled")),
            () = call.api.stopping() => Err(Status::STOPPED),
            reached = self.wait(call, &place) => reached,
        };
        match waited {
            Ok(Some(reached)) => Ok(Acquired { place, joined, reached }),
            Ok(None) => Err(self.lost.clone()),
            Err(status) => {
                if let Err(Status { message, .. }) = place.abandon(call).await {
                    let key = String::from_utf8_lossy(&place.key);
                    tracing::warn!(%key, error = %message, "a waiter's key may stay until its lease ends");
                }
                Err(status)
            }
        }
    }

    /// A lease that is in the queue already keeps its place.
    async fn join(&self, call: &Call) -> Result<(Place, Revision), Status> {
        let lease = lease_or_new(call, self.lease).await?;
        let key = self.queue.key_of(lease);
        let mut place = Place { key: key.clone(), created: Revision(0), lease };
        let put = place.put(self.value.clone().unwrap_or_default());
        let get = Request::RequestRange(RangeRequest { key, ..RangeRequest::default() });
        let (joined, succeeded, mut replies) = place.if_unchanged(call, put, Some(get)).await?;
        place.created = joined;
        if !succeeded && let Some(OpReply::Range(read)) = replies.pop() {
            let existing = only_row(call, read).await?;
            place.created = Revision(existing.create_revision);
            if let Some(value) = self.value.clone().filter(|value| *value != existing.value) {
                place.set_value(call, value).await?.ok_or_else(|| self.lost.clone())?;
            }
        }
        Ok((place, joined))
    }

    /// Each waiter watches only the key ahead of it, so a release wakes one. `None` where its own key goes first.
    async fn wait(&self, call: &Call, place: &Place) -> Result<Option<Revision>, Status> {
        let mut subscription = call.subscribe();
        subscription.add(OWN_KEY, KeyRange::One(place.key.clone()));
        loop {
            let Woken { view, .. } = subscription.take();
            if !holds(&view, &place.key, place.created) {
                return Ok(None);
            }
            let Some(ahead) = self.queue.ahead_of(&view, view.revision(), place.created).await else { break };
            drop(view);
            subscription.remove(KEY_AHEAD);
            let view = subscription.add(KEY_AHEAD, KeyRange::One(ahead.clone()));
            if view.get(&ahead, view.revision()).is_some_and(|version| version.created < place.created) {
                drop(view);
                subscription.arrival().await;
            }
        }
        // Nobody can get ahead any more, but a member that lags may not know yet that the lease has ended.
        let view = self.queue.read(call, false).await?;
        Ok(holds(&view, &place.key, place.created).then_some(view.revision()))
    }
}

impl Place {
    /// `None` where the key has gone.
    pub(super) async fn set_value(&self, call: &Call, value: Bytes) -> Result<Option<Revision>, Status> {
        let (revision, succeeded, _) = self.if_unchanged(call, self.put(value), None).await?;
        Ok(succeeded.then_some(revision))
    }

    pub(super) async fn leave(&self, call: &Call) -> Result<Revision, Status> {
        Ok(self.if_unchanged(call, self.delete(), None).await?.0)
    }

    /// Deletes the key without the caller's credentials. The caller was allowed to make this key, but its token may
    /// have expired while it waited, and the key would then hold up everyone behind it.
    async fn abandon(&self, call: &Call) -> Result<(), Status> {
        loop {
            match call.api.client.write(Operation::Txn(self.guarded(self.delete(), None))).await {
                Err(Unserved::Overloaded) => sleep(RETRY_INTERVAL).await,
                outcome => return Ok(outcome?.result.map(drop)?),
            }
        }
    }

    fn delete(&self) -> Request {
        Request::RequestDeleteRange(DeleteRangeRequest {
            key: self.key.clone(),
            ..DeleteRangeRequest::default()
        })
    }

    fn put(&self, value: Bytes) -> Request {
        Request::RequestPut(PutRequest {
            key: self.key.clone(),
            value,
            lease: self.lease,
            ..Default::default()
        })
    }

    /// A txn on whether the key was created at `self.created`, where 0 means that it is absent.
    fn guarded(&self, then: Request, otherwise: Option<Request>) -> TxnRequest {
        let operation = |request| RequestOp { request: Some(request) };
        TxnRequest {
            compare: vec![Compare {
                key: self.key.clone(),
                target: CompareTarget::Create.into(),
                target_union: Some(TargetUnion::CreateRevision(self.created.0)),
                ..Compare::default()
            }],
            success: vec![operation(then)],
            failure: otherwise.map(operation).into_iter().collect(),
        }
    }

    async fn if_unchanged(
        &self,
        call: &Call,
        then: Request,
        otherwise: Option<Request>,
    ) -> Result<(Revision, bool, Vec<OpReply>), Status> {
        let txn = self.guarded(then, otherwise);
        check_txn(&txn, call.api.options.max_txn_ops)?;
        match call.write(Operation::Txn(txn)).await? {
            (revision, Reply::Kv(OpReply::Txn { succeeded, replies })) => Ok((revision, succeeded, replies)),
            _ => Err(Status::fixed(Code::Internal, "a txn got another kind of reply")),
        }
    }
}

async fn only_row(call: &Call, read: Box<Read>) -> Result<KeyValue, Status> {
    let encoded = blocking(move || {
        let mut encoded = Vec::new();
        read.select()?.take(usize::MAX, |row| encoded = row.to_vec()).map(|()| encoded)
    });
    let encoded = encoded.await.map_err(|fault| call.api.halt(fault))?;
    KeyValue::decode(&encoded[..]).map_err(|error| Status::new(Code::Internal, error))
}
