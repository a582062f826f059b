//! How the masters come to stop their stores at one moment, by way of the store itself.
//!
//! Each master that is ready keeps a key alive. The first to see all of them *agrees*: for an adoption it writes one
//! more key, and for a revert it fences the store, after which every member holds the same data for good. A master
//! reads the agreement from its own member without a quorum, so it learns of it even when the others have stopped.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_client::Member;
use quorate_proto::{
    etcdserverpb::{DeleteRangeRequest, LeaseGrantRequest, PutRequest, RangeRequest},
    mvccpb::KeyValue,
    quoratepb::{FenceRequest, Role, StandingResponse, fence_request::Action, fence_token},
};
use tokio::time::sleep;

use super::job::Job;
use crate::{
    error::{Context, Result, refuse},
    host::progress::{SOON, WHENEVER, require, say, until},
    plan::{Goal, Journal, Master},
};

const AGREED: &str = "/quorate/kubeadm/agreed";
const AGREED_SECONDS: i64 = 60 * 60;
/// How long a master still counts as ready after its command has died.
const READY_SECONDS: i64 = 5;
/// What the fence's token is made from. Every master must use the same.
const MARK: u64 = u64::from_be_bytes(*b"\0kubeadm");
const SILENCE: Duration = Duration::from_secs(30);

pub(super) async fn reach(job: &Job<'_>, journal: &Journal) -> Result<()> {
    if !is_needed(journal) {
        return Ok(());
    }
    if !job.plan.others.is_empty() {
        say("Ready. Waiting for the other masters.");
    }
    if !is_reached(job, journal).await? {
        let offer = async || {
            let (own, standing) = job.store.greet(job.own_url()).await?;
            if is_known(journal, &own, &standing).await? {
                return Ok(());
            }
            let offered = offer(job, &own, &standing).await;
            if offered.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
            offered.and_then(|()| refuse("the agreement has not reached this member"))
        };
        until("the other masters", WHENEVER, offer).await?;
    }
    // Waits until all members know of the agreement, since one that lags could not learn of it once the others have
    // stopped. A member that is silent, or is already of the other product, has gone ahead.
    let lags = async |other: &Master| match job.store.greet(&other.member.client_url).await {
        Ok((member, standing)) if member.is_etcd() == (job.plan.goal == Goal::Adopt) => {
            is_known(journal, &member, &standing).await.is_ok_and(|is_known| !is_known)
        }
        _ => false,
    };
    let all_know = async || {
        let lagging = join_all(job.plan.others.iter().map(lags)).await;
        require(!lagging.contains(&true), "one lags behind")
    };
    until("all members to learn of the agreement", SOON, all_know).await
}

/// Whether the other masters may have stopped their stores.
pub(super) async fn is_reached(job: &Job<'_>, journal: &Journal) -> Result<bool> {
    if !is_needed(journal) {
        return Ok(false);
    }
    let ask = async || {
        let (own, standing) = job.store.greet(job.own_url()).await?;
        is_known(journal, &own, &standing).await
    };
    match until("this master's member", Some(SILENCE), ask).await {
        // An etcd that has been restarted answers nothing until it has a quorum, which it will not get again. Going on
        // is safe in any case, since quorate waits for as long as any other etcd runs.
        Err(_) if job.plan.goal == Goal::Adopt => Ok(true),
        answer => answer,
    }
}

/// Lets a lone member take writes again, when its revert has failed before anything was moved.
pub(super) async fn withdraw(job: &Job<'_>) -> Result<()> {
    let (own, standing) = job.store.greet(job.own_url()).await?;
    fence(&own, &standing, Action::Lift(fence_token(MARK))).await
}

/// Deletes the agreement after an adoption has been given up. A master whose command has died would otherwise still
/// take it for binding.
pub(super) async fn forget(own: &Member) -> Result<()> {
    own.call(DeleteRangeRequest { key: AGREED.into(), ..Default::default() })
        .await
        .map(drop)
        .cannot("delete a key")
}

fn is_needed(Journal { plan, .. }: &Journal) -> bool {
    plan.goal == Goal::Revert || (plan.changes_product && !plan.others.is_empty())
}

async fn is_known(journal: &Journal, member: &Member, standing: &StandingResponse) -> Result<bool> {
    match journal.plan.goal {
        Goal::Adopt => {
            Ok(get(member, AGREED).await?.is_some_and(|it| it.mod_revision > journal.proved_at_revision))
        }
        Goal::Revert => Ok(standing.role() == Role::Fenced && standing.fence == fence_token(MARK)),
    }
}

/// Says that this master is ready, and agrees if all are.
async fn offer(job: &Job<'_>, own: &Member, standing: &StandingResponse) -> Result<()> {
    let key = |master: &Master| format!("/quorate/kubeadm/ready/{}", master.node);
    let image = job.plan.image.to_string();
    put(own, &key(&job.plan.own), &image, READY_SECONDS).await?;
    let mut missing = Vec::new();
    for other in &job.plan.others {
        if get(own, &key(other)).await?.is_none_or(|ready| ready.value != image) {
            missing.push(other.node.as_str());
        }
    }
    require(missing.is_empty(), &format!("run `{}` on {}", job.plan.command(), missing.join(" and ")))?;
    match job.plan.goal {
        Goal::Adopt => put(own, AGREED, &image, AGREED_SECONDS).await,
        Goal::Revert => fence(own, standing, Action::Raise(fence_token(MARK))).await,
    }
}

async fn fence(member: &Member, standing: &StandingResponse, action: Action) -> Result<()> {
    let request = FenceRequest { cluster_id: standing.cluster_id, action: Some(action) };
    member.call(request).await.map(drop).cannot("move the fence")
}

async fn get(member: &Member, key: &str) -> Result<Option<KeyValue>> {
    let request = RangeRequest { key: key.to_owned().into(), serializable: true, ..Default::default() };
    Ok(member.call(request).await.cannot("read a key")?.kvs.pop())
}

async fn put(member: &Member, key: &str, value: &str, ttl: i64) -> Result<()> {
    let lease = member.call(LeaseGrantRequest { id: 0, ttl }).await.cannot("grant a lease")?.id;
    let request = PutRequest {
        key: key.to_owned().into(),
        value: value.to_owned().into(),
        lease,
        ..Default::default()
    };
    member.call(request).await.map(drop).cannot("write a key")
}
