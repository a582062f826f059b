//! Whether a watch may be created. As in etcd, one that exists is not checked again.

use quorate_proto::etcdserverpb::WatchCreateRequest;

use crate::{
    services::Call,
    status::{Code, Status},
};

/// The inner error is the watch's `cancel_reason`; the outer one ends the stream.
pub(super) async fn check(call: &Call, watch: &WatchCreateRequest) -> Result<Result<(), String>, Status> {
    call.api.check_has_data()?;
    let key = if watch.key.is_empty() { &[0][..] } else { &watch.key };
    match call.permit(|auth, caller| auth.check_read(caller, key, &watch.range_end)).await {
        Ok(_) => Ok(Ok(())),
        Err(status) if status.code == Code::Unavailable => Err(status),
        // The Go client compares this whole text to decide whether to log in again.
        Err(Status { code, message }) => Ok(Err(format!("rpc error: code = {code:?} desc = {message}"))),
    }
}
