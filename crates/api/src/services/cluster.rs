//! The Cluster service.

use quorate_machine::Members;
use quorate_proto::etcdserverpb::{Member, MemberListRequest, MemberListResponse};
use quorate_store::Revision;

use super::Call;
use crate::{message::Message, status::Status};

fn to_wire(members: &Members) -> Vec<Member> {
    let to_wire = |member: quorate_machine::Member| Member {
        id: member.id,
        name: member.name,
        peer_ur_ls: member.peer_urls,
        client_ur_ls: member.client_urls,
        is_learner: member.is_learner,
    };
    members.list.iter().cloned().map(to_wire).collect()
}

pub(super) async fn list(call: &Call, request: MemberListRequest) -> Result<Message, Status> {
    let members = to_wire(&call.state(!request.linearizable).await?.members);
    // As in etcd, this service's headers carry no revision.
    Ok(Message::of(&MemberListResponse { header: Some(call.api.header(Revision(0))), members }))
}
