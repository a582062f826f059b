//! What the caller of an Insight method may see.

use quorate_machine::{Auth, AuthRefusal, Caller, Refusal};
use quorate_proto::quoratepb::KeySpan;

use crate::{call::Call, status::Status};

/// A caller, with its permissions as this member knows them now.
pub(super) struct Viewer {
    auth: std::sync::Arc<Auth>,
    caller: Caller,
}

impl Viewer {
    pub(super) fn of(call: &Call) -> Result<Self, Status> {
        let (auth, caller) = call.caller_in(&call.api.node.state())?;
        // A JWT from before a change of roles may read nothing, which must not look like an empty store.
        match auth.check_read(&caller, b"any key", &[]) {
            Err(refusal @ AuthRefusal::OldRevision) => Err(Refusal::from(refusal).into()),
            _ => Ok(Self { auth, caller }),
        }
    }

    /// Empty while auth is off.
    pub(super) fn name(&self) -> String {
        if self.auth.is_enabled() { self.caller.user.clone() } else { String::new() }
    }

    pub(super) fn is_root(&self) -> bool {
        self.auth.check_root(&self.caller).is_ok()
    }

    pub(super) fn may_read(&self, key: &[u8], range_end: &[u8]) -> bool {
        self.auth.check_read(&self.caller, key, range_end).is_ok()
    }

    pub(super) fn may_see(&self, span: &KeySpan) -> bool {
        // Anybody may read a range that ends before it begins, so its ends could be any keys.
        let is_inverted = !matches!(span.range_end[..], [] | [0]) && span.range_end <= span.key;
        self.may_read(&span.key, &span.range_end) && (!is_inverted || self.is_root())
    }
}
