//! Whether a watch may be created, and may go on.

use quorate_proto::etcdserverpb::WatchCreateRequest;

use super::WatchStream;
use crate::{
    services::{Call, pass::Pass},
    status::{Code, Status},
};

impl WatchStream {
    /// The inner error is the watch's `cancel_reason`; the outer one ends the stream.
    pub(super) async fn admit(
        &mut self,
        call: &Call,
        watch: &WatchCreateRequest,
    ) -> Result<Result<(), String>, Status> {
        let key = if watch.key.is_empty() { &[0][..] } else { &watch.key };
        match call.permit(|auth, caller| auth.check_read(caller, key, &watch.range_end)).await {
            Ok(caller) => {
                if !self.pass.is_of(&caller) {
                    self.pass = Pass::new(caller);
                }
                Ok(Ok(()))
            }
            Err(status) if status.code == Code::Unavailable => Err(status),
            Err(status) => Ok(Err(cancel_reason(status))),
        }
    }

    /// Cancels the watches whose user may no longer read their keys.
    pub(super) fn cancel_forbidden(&mut self) -> Result<(), Status> {
        let Some(auth) = self.pass.changed_auth(&self.call.api) else { return Ok(()) };
        let mut forbidden = Vec::new();
        for (id, watch) in &self.watches {
            forbidden.extend(self.pass.check(&auth, &watch.interest.keys)?.err().map(|status| (*id, status)));
        }
        forbidden.into_iter().for_each(|(id, status)| self.cancel(id, cancel_reason(status)));
        Ok(())
    }
}

/// The Go client compares this whole text to decide whether to log in again.
fn cancel_reason(Status { code, message }: Status) -> String {
    format!("rpc error: code = {code:?} desc = {message}")
}
