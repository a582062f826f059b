//! Carries out steps on one of the two clusters, each through a random member.

use fastrand::Rng;
use quorate_harness::{Client, Status, request};
use quorate_proto::etcdserverpb::{request_op::Request, *};

use super::{answer::Answer, generator::Step, watches::Watches};

pub struct Side {
    clients: Vec<Client>,
    rng: Rng,
    watches: Watches,
}

impl Side {
    pub async fn new(clients: Vec<Client>, seed: u64) -> Self {
        Self { watches: Watches::open(&clients[0]).await, clients, rng: Rng::with_seed(seed) }
    }

    pub async fn take(&mut self, step: &Step) -> Answer {
        let client = self.rng.choice(&self.clients).unwrap().clone();
        if may_be_answered_locally(step) {
            client.revision().await;
        }
        self.send(&client, step.clone()).await.unwrap_or_else(Answer::from).normalised()
    }

    async fn send(&mut self, client: &Client, step: Step) -> Result<Answer, Status> {
        Ok(match step {
            Step::Range(range) => Answer::Range(client.try_call(range).await?),
            Step::Put(put) => Answer::Put(client.try_call(put).await?),
            Step::Delete(delete) => Answer::Delete(client.try_call(delete).await?),
            Step::Txn(txn) => Answer::Txn(client.try_call(txn).await?),
            Step::Compact(compaction) => Answer::Compact(client.try_call(compaction).await?),
            Step::Grant(grant) => Answer::Grant(client.try_call(grant).await?),
            Step::GrantBriefly { ttl } => {
                let granted = client.try_call(request::grant(ttl)).await?;
                // It may have expired already.
                let _ = client.try_call(LeaseRevokeRequest { id: granted.id }).await;
                Answer::Grant(LeaseGrantResponse { id: granted.id.signum(), ..granted })
            }
            Step::Revoke(id) => Answer::Revoke(client.try_call(LeaseRevokeRequest { id }).await?),
            Step::KeepAlive(id) => Answer::KeepAlive(client.try_call(LeaseKeepAliveRequest { id }).await?),
            Step::TimeToLive(lease) => Answer::TimeToLive(client.try_call(lease).await?),
            Step::Leases => Answer::Leases(client.try_call(LeaseLeasesRequest {}).await?),
            Step::CreateWatch(create) => Answer::Watch(vec![self.watches.create(create).await]),
            Step::CancelWatch(id) => Answer::Watch(self.watches.cancel(id).await.into_iter().collect()),
            Step::WatchCompacted(create) => {
                let mut stream = client.open(request::create_watch(create)).await?;
                let mut responses = vec![stream.next().await];
                if !responses[0].canceled {
                    responses.push(stream.next().await);
                }
                Answer::Watch(responses)
            }
            Step::ReopenWatches => {
                self.watches = Watches::open(client).await;
                Answer::Watch(Vec::new())
            }
            Step::CollectEvents { revision } => Answer::Events(self.watches.collect(revision).await),
        })
    }
}

/// Such a step is rightly stale on a member that lags, so that member is brought up to date first.
fn may_be_answered_locally(step: &Step) -> bool {
    let is_serializable = |operation: &RequestOp| matches!(&operation.request, Some(Request::RequestRange(range)) if range.serializable);
    match step {
        Step::Range(range) => range.serializable,
        Step::Txn(txn) => txn.success.iter().chain(&txn.failure).all(is_serializable),
        Step::KeepAlive(_) | Step::WatchCompacted(_) => true,
        _ => false,
    }
}
