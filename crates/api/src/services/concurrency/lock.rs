//! The Lock service.

use quorate_machine::{Operation, check_delete};
use quorate_proto::{
    etcdserverpb::DeleteRangeRequest,
    v3lockpb::{LockRequest, LockResponse, UnlockRequest, UnlockResponse},
};

use super::{Call, place::Contender, queue::Queue, relayed};
use crate::{
    message::Message,
    status::{Code, Status},
};

const EXPIRED: Status = Status::fixed(Code::Unknown, "mutex: session is expired");

pub(crate) async fn lock(call: &Call, request: LockRequest) -> Result<Message, Status> {
    let queue = Queue::named(&request.name);
    let turn = Contender { queue, lease: request.lease, value: None, lost: EXPIRED }.take_turn(call).await?;
    Ok(Message::of(&LockResponse { header: Some(call.api.header(turn.reached)), key: turn.place.key }))
}

pub(crate) async fn unlock(call: &Call, request: UnlockRequest) -> Result<Message, Status> {
    let delete = DeleteRangeRequest { key: request.key, ..DeleteRangeRequest::default() };
    check_delete(&delete).map_err(|refusal| relayed(refusal.into()))?;
    let (revision, _) = call.write(Operation::Delete(delete)).await.map_err(relayed)?;
    Ok(Message::of(&UnlockResponse { header: Some(call.api.header(revision)) }))
}
