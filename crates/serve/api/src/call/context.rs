//! What a handler knows of the call that it serves.

use std::sync::Arc;

use quorate_replica::Subscription;

use super::trace::CallTrace;
use crate::{api::Api, authenticator::Credentials, limits::Ticket};

/// One request or stream, and who makes it.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) api: Arc<Api>,
    pub(crate) credentials: Credentials,
    pub(crate) ticket: Ticket,
    /// Set only while `quorate trace` is polling, or if the call is sampled.
    pub(crate) trace: Option<Arc<CallTrace>>,
}

impl Call {
    pub(crate) fn note(&self, note: impl FnOnce(&CallTrace)) {
        if let Some(trace) = &self.trace {
            note(trace);
        }
    }

    pub(crate) fn subscribe(&self) -> Subscription {
        self.api.node.feed().subscribe(self.ticket.account().activity.encoded(""))
    }
}
