//! The Lock service.

use quorate_machine::{Operation, check_delete};
use quorate_proto::{
    etcdserverpb::DeleteRangeRequest,
    v3lockpb::{LockRequest, LockResponse, UnlockRequest, UnlockResponse},
};

use super::{place::Contender, queue::Queue, relay::relayed};
use crate::{
    call::Call,
    message::Message,
    status::{Code, Status},
};

const EXPIRED: Status = Status::fixed(Code::Unknown, "mutex: session is expired");

pub(crate) async fn lock(call: &Call, request: LockRequest) -> Result<Message, Status> {
    let queue = Queue::named(&request.name);
    let acquired =
        Contender { queue, lease: request.lease, value: None, lost: EXPIRED }.acquire(call).await?;
    Ok(Message::of(&LockResponse {
        header: Some(call.api.header(acquired.reached)),
        key: acquired.place.key,
    }))
}

pub(crate) async fn unlock(call: &Call, request: UnlockRequest) -> Result<Message, Status> {
    let delete = DeleteRangeRequest { key: request.key, ..DeleteRangeRequest::default() };
    check_delete(&delete).map_err(|refusal| relayed(refusal.into()))?;
    let (revision, _) = call.write(Operation::Delete(delete)).await.map_err(relayed)?;
    Ok(Message::of(&UnlockResponse { header: Some(call.api.header(revision)) }))
}
