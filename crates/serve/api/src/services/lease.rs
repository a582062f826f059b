//! The Lease service.

use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use quorate_machine::{Grant, Operation, Refusal, Reply};
use quorate_proto::etcdserverpb::{
    LeaseGrantRequest, LeaseGrantResponse, LeaseKeepAliveRequest, LeaseKeepAliveResponse, LeaseLeasesRequest,
    LeaseLeasesResponse, LeaseRevokeRequest, LeaseRevokeResponse, LeaseStatus, LeaseTimeToLiveRequest,
    LeaseTimeToLiveResponse,
};
use quorate_store::LeaseId;

use crate::{
    call::{Call, Responses},
    limits::PieceSource,
    message::Message,
    status::Status,
};

/// Renewals on one stream that share a trip through the log.
const RENEWALS_AT_ONCE: usize = 1024;
const RENEWAL_BYTES: usize = 1 << 10;

pub(crate) async fn grant(call: &Call, request: LeaseGrantRequest) -> Result<Message, Status> {
    let id = if request.id == 0 { fastrand::i64(1..) } else { request.id };
    let ttl = request.ttl.max(call.api.node.shortest_lease_seconds());
    let (revision, _) = call.write(Operation::GrantLease(Grant { id, ttl_seconds: ttl })).await?;
    Ok(Message::of(&LeaseGrantResponse {
        header: Some(call.api.header(revision)),
        id,
        ttl,
        error: String::new(),
    }))
}

pub(crate) async fn revoke(call: &Call, request: LeaseRevokeRequest) -> Result<Message, Status> {
    let (revision, _) = call.write(Operation::RevokeLease(request.id)).await?;
    Ok(Message::of(&LeaseRevokeResponse { header: Some(call.api.header(revision)) }))
}

pub(crate) fn keep_alive(
    call: Call,
    requests: BoxStream<'static, Result<LeaseKeepAliveRequest, Status>>,
) -> Responses {
    // The hold outlasts the renewal, whose answer waits here if the client does not read.
    let renew = move |request| {
        let hold = call.ticket.charge(RENEWAL_BYTES);
        renew(call.clone(), request).map(|answer| (answer, hold))
    };
    requests.map(renew).buffered(RENEWALS_AT_ONCE).map(|(answer, _)| answer).boxed()
}

/// An unknown lease is no error: it gets a TTL of 0.
async fn renew(call: Call, request: Result<LeaseKeepAliveRequest, Status>) -> Result<Message, Status> {
    let id = request?.id;
    let outcome = call.submit(Operation::RenewLease(id)).await?;
    let ttl = match outcome.result {
        Ok(Reply::LeaseTtl { seconds }) => seconds,
        Ok(_) | Err(Refusal::LeaseNotFound) => 0,
        Err(refusal) => return Err(refusal.into()),
    };
    Ok(Message::of(&LeaseKeepAliveResponse { header: Some(call.api.header(outcome.revision)), id, ttl }))
}

/// An unknown lease is no error: it gets a TTL of -1.
pub(crate) async fn time_to_live(call: &Call, request: LeaseTimeToLiveRequest) -> Result<Message, Status> {
    let state = call.state(false).await?;
    let (header, (auth, caller)) = (Some(call.api.header(state.keys.revision())), call.caller_in(&state)?);
    let unknown =
        LeaseTimeToLiveResponse { header, id: request.id, ttl: -1, ..LeaseTimeToLiveResponse::default() };
    let (leases, clock_age) = call.api.node.leases();
    let Some((id, lease)) = LeaseId::from_wire(request.id).and_then(|id| Some((id, leases.info(id)?))) else {
        return Ok(Message::of(&unknown));
    };
    auth.check_lease_reads(&caller, &leases, request.keys.then_some(id))?;
    let ttl = lease.remaining.saturating_sub(clock_age).as_secs() as i64;
    let bare = LeaseTimeToLiveResponse { ttl, granted_ttl: lease.ttl_seconds, ..unknown };
    if !request.keys {
        return Ok(Message::of(&bare));
    }
    answer_at_length(call, move || {
        Ok(Message::of(&LeaseTimeToLiveResponse { keys: leases.keys(id), ..bare }))
    })
    .await
}

pub(crate) async fn list(call: &Call, _: LeaseLeasesRequest) -> Result<Message, Status> {
    let state = call.state(false).await?;
    let (header, (auth, caller)) = (Some(call.api.header(state.keys.revision())), call.caller_in(&state)?);
    let (leases, _) = call.api.node.leases();
    answer_at_length(call, move || {
        auth.check_lease_reads(&caller, &leases, leases.ids())?;
        let leases = leases.ids().map(|id| LeaseStatus { id: LeaseId::to_wire(id) }).collect();
        Ok(Message::of(&LeaseLeasesResponse { header, leases }))
    })
    .await
}

/// Makes an answer that grows with the leases off the connection's thread.
async fn answer_at_length(
    call: &Call,
    make: impl FnOnce() -> Result<Message, Status> + Send + 'static,
) -> Result<Message, Status> {
    let prepared = call.ticket.prepare(|ticket| {
        let answer = make().and_then(|answer| ticket.afford(answer));
        let bytes = answer.as_ref().map_or(0, Message::kept_bytes);
        (answer, bytes)
    });
    prepared.await
}
