//! The Maintenance service.

use quorate_proto::etcdserverpb::{DowngradeInfo, StatusRequest, StatusResponse};

use super::Call;
use crate::{ETCD_VERSION, message::Message, status::Status};

/// Needs no quorum.
pub(super) async fn status(call: &Call, _: StatusRequest) -> Result<Message, Status> {
    let node = &call.api.node;
    let (state, progress, leadership) = (node.state(), node.progress(), *node.leadership().borrow());
    Ok(Message::of(&StatusResponse {
        header: Some(call.api.header(state.keys.revision())),
        version: ETCD_VERSION.into(),
        db_size: state.keys.size().stored_bytes as i64,
        db_size_in_use: state.keys.size().in_use_bytes() as i64,
        leader: leadership.leader.unwrap_or_default().0,
        raft_index: progress.committed,
        raft_term: leadership.term,
        raft_applied_index: progress.applied,
        errors: leadership.leader.is_none().then(|| Status::NO_LEADER.message.into()).into_iter().collect(),
        is_learner: state.members.get(node.member_id()).is_some_and(|me| me.is_learner),
        storage_version: ETCD_VERSION.into(),
        db_size_quota: 0,
        downgrade_info: Some(DowngradeInfo::default()),
    }))
}
