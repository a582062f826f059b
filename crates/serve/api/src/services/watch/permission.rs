//! Whether a watch may be created, and how a refusal is worded.

use quorate_proto::etcdserverpb::WatchCreateRequest;

use crate::{
    call::{Call, StreamAuth},
    status::{Code, Status},
};

/// The inner error is the watch's `cancel_reason`; the outer one ends the stream.
pub(super) async fn admit(
    stream_auth: &mut StreamAuth,
    call: &Call,
    watch: &WatchCreateRequest,
) -> Result<Result<(), String>, Status> {
    let key = if watch.key.is_empty() { &[0][..] } else { &watch.key };
    match call.permit(|auth, caller| auth.check_read(caller, key, &watch.range_end)).await {
        Ok(caller) => {
            if !stream_auth.is_of(&caller) {
                *stream_auth = StreamAuth::new(caller);
            }
            Ok(Ok(()))
        }
        Err(status) if status.code == Code::Unavailable => Err(status),
        Err(status) => Ok(Err(cancel_reason(status))),
    }
}

/// The Go client compares this whole text to decide whether to log in again.
pub(super) fn cancel_reason(Status { code, message, .. }: Status) -> String {
    format!("rpc error: code = {} desc = {message}", code.name())
}
