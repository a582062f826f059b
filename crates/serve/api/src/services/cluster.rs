//! The Cluster service. As in etcd, its headers carry no revision.

use quorate_machine::{Admission, MemberChange, MemberId, Members, Operation, Refusal};
use quorate_net::Endpoint;
use quorate_proto::etcdserverpb::{
    Member, MemberAddRequest, MemberAddResponse, MemberListRequest, MemberListResponse, MemberPromoteRequest,
    MemberPromoteResponse, MemberRemoveRequest, MemberRemoveResponse, MemberUpdateRequest,
    MemberUpdateResponse, ResponseHeader,
};
use quorate_store::Revision;

use crate::{
    call::Call,
    message::Message,
    status::{Code, Status},
};

const BAD_URLS: Status = Status::fixed(Code::InvalidArgument, "etcdserver: given member URLs are invalid");
const UNHEALTHY: Status = Status::fixed(Code::Unavailable, "etcdserver: unhealthy cluster");
const NOT_IN_SYNC: Status = Status::fixed(
    Code::FailedPrecondition,
    "etcdserver: can only promote a learner member which is in sync with leader",
);

fn to_wire(member: &quorate_machine::Member) -> Member {
    let quorate_machine::Member { id, name, peer_urls, client_urls, is_learner, .. } = member.clone();
    Member { id, name, peer_ur_ls: peer_urls, client_ur_ls: client_urls, is_learner }
}

/// The header and list that every response here holds.
fn listing(call: &Call) -> (Option<ResponseHeader>, Vec<Member>) {
    (Some(call.api.header(Revision(0))), call.api.node.state().members.list.iter().map(to_wire).collect())
}

/// Normalises and sorts peer URLs, since a starting member finds its own record by comparing them.
pub(super) fn canonical(urls: &[String]) -> Result<Vec<String>, Status> {
    let parsed = urls.iter().map(|url| url.trim().parse::<Endpoint>().map(|url| url.to_string()));
    let mut urls: Vec<String> = parsed.collect::<Result<_, _>>().map_err(|_| BAD_URLS)?;
    urls.sort();
    if urls.is_empty() { Err(BAD_URLS) } else { Ok(urls) }
}

pub(crate) async fn list(call: &Call, request: MemberListRequest) -> Result<Message, Status> {
    call.state(!request.linearizable).await?;
    let (header, members) = listing(call);
    Ok(Message::of(&MemberListResponse { header, members }))
}

pub(crate) async fn add(call: &Call, request: MemberAddRequest) -> Result<Message, Status> {
    let member = Some(to_wire(&add_member(call, &request.peer_ur_ls, request.is_learner).await?));
    let (header, members) = listing(call);
    Ok(Message::of(&MemberAddResponse { header, member, members }))
}

pub(crate) async fn remove(call: &Call, request: MemberRemoveRequest) -> Result<Message, Status> {
    remove_member(call, MemberId(request.id)).await?;
    let (header, members) = listing(call);
    Ok(Message::of(&MemberRemoveResponse { header, members }))
}

pub(crate) async fn update(call: &Call, request: MemberUpdateRequest) -> Result<Message, Status> {
    update_member(call, MemberId(request.id), &request.peer_ur_ls).await?;
    let (header, members) = listing(call);
    Ok(Message::of(&MemberUpdateResponse { header, members }))
}

pub(crate) async fn promote(call: &Call, request: MemberPromoteRequest) -> Result<Message, Status> {
    let (node, id) = (&call.api.node, MemberId(request.id));
    if !call.state(false).await?.members.get(id).ok_or(Refusal::MemberNotFound)?.is_learner {
        return Err(Refusal::NotLearner.into());
    }
    if !node.is_in_sync(id).await {
        return Err(NOT_IN_SYNC);
    }
    call.write(Operation::PromoteMember(MemberChange { id: id.0, strict: call.api.options.strict_reconfig }))
        .await?;
    node.await_seating(id, true).await?;
    let (header, members) = listing(call);
    Ok(Message::of(&MemberPromoteResponse { header, members }))
}

pub(crate) async fn add_member(
    call: &Call,
    peer_urls: &[String],
    is_learner: bool,
) -> Result<quorate_machine::Member, Status> {
    let (peer_urls, options) = (canonical(peer_urls)?, &call.api.options);
    let member =
        quorate_machine::Member { id: fastrand::u64(1..), peer_urls, is_learner, ..Default::default() };
    if options.strict_reconfig {
        let members = call.api.node.state().members;
        members.check_addition(&member)?;
        let voters = members.voters().count();
        if voters > 1 && !is_majority(reachable_voters(call, &members).await.len(), voters + 1) {
            return Err(UNHEALTHY);
        }
    }
    let admission = Admission {
        member: member.clone(),
        strict: options.strict_reconfig,
        most_learners: options.max_learners as u64,
    };
    call.write(Operation::AddMember(admission)).await?;
    Ok(member)
}

pub(crate) async fn remove_member(call: &Call, id: MemberId) -> Result<(), Status> {
    let (members, strict) = (call.api.node.state().members, call.api.options.strict_reconfig);
    if strict && members.voters().any(|voter| voter.id == id.0) {
        members.check_removal(id, strict)?;
        if is_needed_for_quorum(call, &members, id).await {
            return Err(UNHEALTHY);
        }
    }
    call.write(Operation::RemoveMember(MemberChange { id: id.0, strict })).await?;
    Ok(call.api.node.await_seating(id, false).await?)
}

pub(crate) async fn update_member(call: &Call, id: MemberId, peer_urls: &[String]) -> Result<(), Status> {
    let moved = quorate_machine::Member { id: id.0, peer_urls: canonical(peer_urls)?, ..Default::default() };
    call.write(Operation::MoveMember(moved)).await.map(drop)
}

/// Whether the running voters would be no majority without `id`. Never so for a member that is down, whose removal can
/// only help.
pub(super) async fn is_needed_for_quorum(call: &Call, members: &Members, id: MemberId) -> bool {
    let reachable = reachable_voters(call, members).await;
    reachable.contains(&id) && !is_majority(reachable.len() - 1, members.voters().count() - 1)
}

async fn reachable_voters(call: &Call, members: &Members) -> Vec<MemberId> {
    let voters: Vec<_> = members.voters().collect();
    call.api.node.reachable(voters.into_iter()).await
}

fn is_majority(count: usize, of: usize) -> bool {
    count > of / 2
}
