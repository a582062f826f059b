//! Masters hand over one at a time, since two members that restart at once would cost the quorum.
//!
//! The lock is a lease with a fixed id, so it ends by itself when its holder dies.

use std::{convert::Infallible, time::Duration};

use quorate_client::{EtcdError, Member};
use quorate_proto::etcdserverpb::{LeaseGrantRequest, LeaseKeepAliveRequest, LeaseRevokeRequest};
use tokio::time::sleep;

use super::job::Job;
use crate::{
    error::{Context, Result, refuse},
    host::progress::{WHENEVER, until},
};

const LEASE: i64 = i64::from_be_bytes(*b"\0kubeadm");
const TTL_SECONDS: i64 = 30;
const RENEWAL: Duration = Duration::from_secs(5);

pub(super) async fn with_handover_lock(job: &Job<'_>, work: impl Future<Output = Result<()>>) -> Result<()> {
    if job.plan.others.is_empty() {
        return work.await;
    }
    let take =
        async || match any_member(job).await?.call(LeaseGrantRequest { id: LEASE, ttl: TTL_SECONDS }).await {
            Err(error) if error.is(EtcdError::LeaseExists) => refuse("another master is at this step"),
            granted => granted.map(drop).cannot("grant a lease"),
        };
    until("this master's turn", WHENEVER, take).await?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew(job) => match never {},
    };
    if let Ok(member) = any_member(job).await {
        member.call(LeaseRevokeRequest { id: LEASE }).await.ok();
    }
    outcome
}

async fn renew(job: &Job<'_>) -> Infallible {
    loop {
        sleep(RENEWAL).await;
        if let Ok(member) = any_member(job).await {
            member.call(LeaseKeepAliveRequest { id: LEASE }).await.ok();
        }
    }
}

/// A member that serves, preferably another master's, since this master's own is down for part of its handover.
async fn any_member(job: &Job<'_>) -> Result<Member> {
    for other in &job.plan.others {
        if let Ok(member) = job.store.serving(&other.member.client_url, job.plan.goal).await {
            return Ok(member);
        }
    }
    job.store.serving(job.own_url(), job.plan.goal).await
}
