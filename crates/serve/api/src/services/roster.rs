//! The Roster service, which etcd lacks: what `--join`, `quorate member` and `quorate recover` ask of a member.

use quorate_machine::{Enlistment, Member, MemberChange, MemberId, Members, Operation, Role};
use quorate_proto::quoratepb::{
    DismissRequest, DismissResponse, JoinRequest, JoinResponse, RecoverRequest, RecoverResponse,
    ReplaceRequest, ReplaceResponse, SurveyRequest, SurveyResponse,
};

use super::cluster::{canonical, is_needed_for_quorum};
use crate::{
    call::Call,
    message::Message,
    status::{Code, Status},
};

fn refusal(reason: String) -> Status {
    Status::new(Code::FailedPrecondition, format!("quorate: {reason}"))
}

async fn is_running(call: &Call, member: &Member) -> bool {
    !call.api.node.reachable([member].into_iter()).await.is_empty()
}

/// Finds a member by name or id. Where a member and its replacement share the name, it finds the old member.
fn named<'a>(members: &'a Members, name: &str) -> Result<&'a Member, Status> {
    let is_meant = |member: &&Member| {
        (member.name == name || MemberId(member.id).to_string() == name) && !name.is_empty()
    };
    match members.list.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [member] => Ok(member),
        [old, new] | [new, old] if new.replaces == old.id => Ok(old),
        [] => {
            let names =
                Vec::from_iter(members.list.iter().map(|member| format!("{:?}", member.name))).join(", ");
            Err(Status::new(
                Code::NotFound,
                format!("quorate: no member is called {name:?}; the members are {names}"),
            ))
        }
        _ => Err(refusal(format!(
            "several members are called {name:?}; give the id that `etcdctl member list` shows"
        ))),
    }
}

pub(crate) async fn join(call: &Call, request: JoinRequest) -> Result<Message, Status> {
    let (name, peer_urls) = (request.name, canonical(&request.peer_urls)?);
    if name.is_empty() {
        return Err(Status::fixed(Code::InvalidArgument, "quorate: a member needs a name; give --name"));
    }
    let members = call.state(false).await?.members;
    let at_the_address = members.list.iter().find(|member| member.peer_urls == peer_urls);
    let namesakes: Vec<_> = members.list.iter().filter(|member| member.name == name).collect();
    // One that is already enlisted here may well replace a namesake that runs.
    let rivals = if at_the_address.is_some_and(|member| member.name == name) { &[][..] } else { &namesakes };
    if let Some(member) = at_the_address
        && is_running(call, member).await
    {
        let (other, peer_urls) = (&member.name, peer_urls.join(","));
        return Err(refusal(format!(
            "member {other:?} runs at {peer_urls}; give other --initial-advertise-peer-urls"
        )));
    }
    for member in rivals {
        if at_the_address.is_some() || is_running(call, member).await {
            return Err(refusal(format!(
                "another member is called {name:?}; give another --name, or run `quorate member replace` first"
            )));
        }
    }
    if at_the_address.is_none() {
        let old = namesakes.iter().find(|member| !member.is_enlisted);
        drop_enlisted(call, &members, |member| member.name == name).await?;
        enlist(call, Member { name, peer_urls, replaces: old.map_or(0, |old| old.id), ..Member::default() })
            .await?;
    }
    Ok(Message::of(&JoinResponse {}))
}

pub(crate) async fn replace(call: &Call, request: ReplaceRequest) -> Result<Message, Status> {
    let members = call.state(false).await?.members;
    let old = named(&members, &request.name)?;
    if old.is_learner && !old.is_enlisted {
        return Err(refusal(format!(
            "{:?} is a learner, and its replacement would vote; remove it, and use `etcdctl member add --learner`",
            request.name
        )));
    }
    let peer_urls =
        if request.peer_urls.is_empty() { old.peer_urls.clone() } else { canonical(&request.peer_urls)? };
    let is_third = |member: &&Member| member.id != old.id && member.replaces != old.id;
    if let Some(other) = members.list.iter().filter(is_third).find(|member| member.shares_a_url(&peer_urls)) {
        return Err(refusal(format!("member {:?} has that peer URL; give another", other.name)));
    }
    let old_is_removed = old.is_enlisted || old.shares_a_url(&peer_urls);
    if old_is_removed {
        check_dispensable(call, &members, old).await?;
    }
    drop_enlisted(call, &members, |member| member.id == old.id || member.replaces == old.id).await?;
    // One write both removes and enlists, since this member may be the old one, and would not live to make a second.
    let replaces = if old.is_enlisted { old.replaces } else { old.id };
    let successor =
        Member { name: old.name.clone(), peer_urls: peer_urls.clone(), replaces, ..Member::default() };
    let new_id = enlist(call, successor).await?;
    if old_is_removed {
        call.api.node.await_seating(MemberId(old.id), false).await?;
    }
    Ok(Message::of(&ReplaceResponse { old_id: old.id, new_id, peer_urls, old_is_removed }))
}

pub(crate) async fn dismiss(call: &Call, request: DismissRequest) -> Result<Message, Status> {
    let members = call.state(false).await?.members;
    let member = named(&members, &request.name)?;
    check_dispensable(call, &members, member).await?;
    drop_enlisted(call, &members, |other| other.replaces == member.id).await?;
    call.write(Operation::RemoveMember(MemberChange { id: member.id, strict: true })).await?;
    call.api.node.await_seating(MemberId(member.id), false).await?;
    Ok(Message::of(&DismissResponse { id: member.id }))
}

/// Refuses to remove a member that the quorum needs, even with `--strict-reconfig-check=false`.
async fn check_dispensable(call: &Call, members: &Members, member: &Member) -> Result<(), Status> {
    let id = MemberId(member.id);
    if members.check_removal(id, true).is_err() || is_needed_for_quorum(call, members, id).await {
        return Err(refusal(format!(
            "without {:?} no majority of the voters would be running; first start or remove those that are down, or add one",
            member.name
        )));
    }
    Ok(())
}

async fn drop_enlisted(
    call: &Call,
    members: &Members,
    is_meant: impl Fn(&Member) -> bool,
) -> Result<(), Status> {
    for member in &members.list {
        if member.is_enlisted && is_meant(member) {
            call.write(Operation::RemoveMember(MemberChange { id: member.id, strict: true })).await?;
        }
    }
    Ok(())
}

async fn enlist(call: &Call, member: Member) -> Result<u64, Status> {
    let id = fastrand::u64(1..);
    call.write(Operation::Enlist(Enlistment { member: Member { id, ..member }, size: 0 })).await.map(|_| id)
}

pub(crate) async fn survey(call: &Call, _: SurveyRequest) -> Result<Message, Status> {
    let node = &call.api.node;
    let (survival, state) = (node.survival().await, node.state());
    let me = state.members.get(node.member_id());
    Ok(Message::of(&SurveyResponse {
        name: me.map(|me| me.name.clone()).unwrap_or_default(),
        birth: state.members.birth,
        has_leader: call.api.has_leader(),
        revision: state.keys.revision().0,
        log_term: survival.log_end.0,
        log_index: survival.log_end.1,
        voters: state.members.voters().map(|voter| voter.name.clone()).collect(),
        survivors: survival.others.into_iter().map(|member| member.name).collect(),
        has_majority: survival.has_majority,
        is_standby: state.lineage.role() == Role::Standby,
    }))
}

/// The answer may be lost, since the member restarts.
pub(crate) async fn recover(call: &Call, request: RecoverRequest) -> Result<Message, Status> {
    let node = &call.api.node;
    if call.api.has_leader() || request.birth != node.state().members.birth {
        return Err(refusal("the cluster has a leader again, or has been recovered already".into()));
    }
    node.recover().await.map_err(|error| refusal(error.to_string()))?;
    Ok(Message::of(&RecoverResponse {}))
}
