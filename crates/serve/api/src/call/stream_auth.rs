//! The right of an open stream to go on reading. It is judged again whenever users or roles change.

use std::sync::Arc;

use quorate_machine::{Auth, AuthRefusal, Caller};
use quorate_store::KeyRange;

use crate::{
    api::Api,
    status::{Code, Status},
};

/// Clients resume a stream that ends with this code, and log in again when its next request is refused.
const LOG_IN_AGAIN: Status =
    Status::fixed(Code::Unavailable, "quorate: this stream's login has ended; log in again");

#[derive(Default)]
pub(crate) struct StreamAuth {
    caller: Caller,
    judged_by: Option<Arc<Auth>>,
}

impl StreamAuth {
    pub(crate) fn new(caller: Caller) -> Self {
        // As in etcd, neither a token's expiry nor a change that leaves the permission ends a stream.
        Self { caller: Caller { is_jwt: false, ..caller }, judged_by: None }
    }

    pub(crate) fn is_of(&self, caller: &Caller) -> bool {
        self.caller.user == caller.user
    }

    /// The users and roles, if they have changed since the last call. Call it after taking the view that is about to
    /// be sent, so that they are no older than that.
    pub(crate) fn changed_auth(&mut self, api: &Api) -> Option<Arc<Auth>> {
        let auth = api.node.auth();
        let is_known = self.judged_by.as_ref().is_some_and(|known| Arc::ptr_eq(known, &auth));
        (!is_known).then(|| self.judged_by.insert(auth).clone())
    }

    /// The inner error is for these keys alone; the outer one ends the stream.
    pub(crate) fn check(&self, auth: &Auth, keys: &KeyRange) -> Result<Result<(), Status>, Status> {
        let (key, range_end) = keys.to_wire();
        match auth.check_read(&self.caller, key, range_end) {
            Ok(()) => Ok(Ok(())),
            Err(AuthRefusal::UserEmpty) => Err(LOG_IN_AGAIN),
            Err(AuthRefusal::InvalidToken) if auth.user(&self.caller.user).is_ok() => Err(LOG_IN_AGAIN),
            Err(_) => Ok(Err(AuthRefusal::PermissionDenied.into())),
        }
    }
}
