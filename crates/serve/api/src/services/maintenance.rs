//! The Maintenance service.

use quorate_machine::{MemberId, Operation, Reply};
use quorate_proto::etcdserverpb::{
    AlarmMember, AlarmRequest, AlarmResponse, AlarmType, DefragmentRequest, DefragmentResponse,
    DowngradeInfo, DowngradeRequest, MoveLeaderRequest, MoveLeaderResponse, StatusRequest, StatusResponse,
    alarm_request::AlarmAction, downgrade_request::DowngradeAction,
};

use crate::{
    call::Call,
    message::Message,
    status::{Code, STALLED, Status},
    version::ETCD_VERSION,
};

/// Needs no quorum.
pub(crate) async fn status(call: &Call, _: StatusRequest) -> Result<Message, Status> {
    let node = &call.api.node;
    let (state, progress, leadership) = (node.state(), node.progress(), *node.leadership().borrow());
    let no_leader = leadership.leader.is_none().then(|| Status::NO_LEADER.message.into());
    let describe =
        |alarm: &AlarmMember| format!("memberID:{} alarm:{} ", alarm.member_id, alarm.alarm().as_str_name());
    let full_disks =
        state.alarms.full_disks.iter().map(|member| match state.alarms.full_memories.contains(member) {
            true => format!("the memory of member {member:x} is full of keys and their history"),
            false => format!("the disk of member {member:x} is full"),
        });
    let stalled = node.is_stalled().then(|| STALLED.into());
    Ok(Message::of(&StatusResponse {
        header: Some(call.api.header(state.keys.revision())),
        version: ETCD_VERSION.into(),
        db_size: state.keys.size().stored_bytes as i64,
        db_size_in_use: state.keys.size().in_use_bytes() as i64,
        leader: leadership.leader.unwrap_or_default().0,
        raft_index: progress.committed,
        raft_term: node.term(),
        raft_applied_index: progress.applied,
        errors: no_leader
            .into_iter()
            .chain(state.alarms.raised.iter().map(describe))
            .chain(full_disks)
            .chain(stalled)
            .collect(),
        is_learner: node.is_learner(),
        storage_version: ETCD_VERSION.into(),
        db_size_quota: call.api.capacity_bytes() as i64,
        downgrade_info: Some(DowngradeInfo::default()),
    }))
}

pub(crate) async fn alarm(call: &Call, request: AlarmRequest) -> Result<Message, Status> {
    let named = AlarmMember { member_id: request.member_id, alarm: request.alarm };
    let unknown = |_| Status::fixed(Code::InvalidArgument, "etcdserver: unknown alarm action or type");
    let kind = AlarmType::try_from(request.alarm).map_err(unknown)?;
    let alarms = match AlarmAction::try_from(request.action).map_err(unknown)? {
        AlarmAction::Get => {
            let raised = call.state(false).await?.alarms.raised.clone();
            raised.into_iter().filter(|alarm| kind == AlarmType::None || alarm.alarm() == kind).collect()
        }
        _ if kind == AlarmType::None => Vec::new(),
        AlarmAction::Activate => call.write(Operation::RaiseAlarm(named)).await.map(|_| vec![named])?,
        AlarmAction::Deactivate => match call.write(Operation::DisarmAlarm(named)).await? {
            (_, Reply::Disarmed) => vec![named],
            _ => Vec::new(),
        },
    };
    Ok(Message::of(&AlarmResponse {
        header: Some(call.api.header(call.api.node.state().keys.revision())),
        alarms,
    }))
}

/// Space is reclaimed in the background anyway, and this only hurries that. Reads and writes go on meanwhile.
pub(crate) async fn defragment(call: &Call, _: DefragmentRequest) -> Result<Message, Status> {
    call.api.node.reclaim_space(true).await?;
    Ok(Message::of(&DefragmentResponse { header: None }))
}

pub(crate) async fn move_leader(call: &Call, request: MoveLeaderRequest) -> Result<Message, Status> {
    let (node, successor) = (&call.api.node, MemberId(request.target_id));
    if node.leadership().borrow().leader != Some(node.member_id()) {
        return Err(Status::fixed(Code::FailedPrecondition, "etcdserver: not leader"));
    }
    if node.state().members.get(successor).is_none_or(|member| member.is_learner) {
        return Err(Status::fixed(Code::FailedPrecondition, "etcdserver: bad leader transferee"));
    }
    match node.move_leader(successor).await {
        true => Ok(Message::of(&MoveLeaderResponse { header: None })),
        false => Err(Status::fixed(
            Code::Unavailable,
            "etcdserver: request timed out, leader transfer took too long",
        )),
    }
}

/// No etcd version can take over quorate's files in place, so no target is valid. The way back is a snapshot.
pub(crate) async fn downgrade(_: &Call, request: DowngradeRequest) -> Result<Message, Status> {
    let numbers: Option<Vec<u64>> = request.version.split('.').map(|number| number.parse().ok()).collect();
    Err(match (request.action(), numbers.map(|numbers| numbers.len())) {
        (DowngradeAction::Cancel, _) => {
            Status::fixed(Code::FailedPrecondition, "etcdserver: no inflight downgrade job")
        }
        (_, Some(2 | 3)) => {
            Status::fixed(Code::InvalidArgument, "etcdserver: invalid downgrade target version")
        }
        _ => Status::fixed(Code::InvalidArgument, "etcdserver: wrong downgrade target version format"),
    })
}
