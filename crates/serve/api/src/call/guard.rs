//! The permission checks that a call passes on its way to the state.
//!
//! This member may not yet know of a new user, grant or token. So no refusal rests on its own state alone:
//! it first catches up, by one ReadIndex round.

use std::sync::Arc;

use futures_util::TryFutureExt;
use quorate_machine::{Auth, AuthRefusal, Caller, Command, Operation, Outcome, Refusal, Reply, State};
use quorate_store::{Revision, View};

use super::{context::Call, quota::check_quota};
use crate::status::Status;

/// Who may call a method while auth is on.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Anyone,
    /// It depends on the keys in the request. `Call::write` and `Call::read` check those.
    Keys,
    /// Anyone with a token or a certificate.
    User,
    /// Users with the root role.
    Root,
}

type Verdict = Result<(), AuthRefusal>;

impl Call {
    pub(crate) async fn admit(&self, access: Access) -> Result<(), Status> {
        match access {
            Access::Anyone | Access::Keys => Ok(()),
            Access::User => self.permit(Auth::check_user).await.map(drop),
            Access::Root => self.permit(Auth::check_root).await.map(drop),
        }
    }

    /// Runs `check` on the caller. A yes needs no quorum; a no is checked again after catching up with the leader.
    pub(crate) async fn permit(&self, check: impl Fn(&Auth, &Caller) -> Verdict) -> Result<Caller, Status> {
        match self.judge(&self.api.node.auth(), &check) {
            Ok(caller) => Ok(caller),
            // A client without a token cannot hold one that is newer than this member's state. With no leader to catch
            // up with, it is better refused than left waiting.
            Err(refusal) if self.credentials.token.is_none() && !self.api.has_leader() => Err(refusal.into()),
            Err(_) => Ok(self.judge(&Box::pin(self.api.client.linearize()).await?.auth, &check)?),
        }
    }

    /// A state that the caller may read, by the permissions in that very state.
    pub(crate) async fn read(
        &self,
        serializable: bool,
        check: impl Fn(&Auth, &Caller) -> Verdict,
    ) -> Result<State, Status> {
        let allow = |state: State| match state.auth.is_enabled() {
            true => self.judge(&state.auth, &check).map(|_| state),
            false => Ok(state),
        };
        if serializable {
            if let Ok(state) = allow(self.api.node.state()) {
                return Ok(state);
            }
            self.permit(&check).await?;
            return Ok(allow(self.api.node.state())?);
        }
        self.note(|trace| trace.asks_quorum(false));
        let state = self.api.client.linearize().await?;
        self.note(|trace| trace.has_quorum(None));
        Ok(allow(state)?)
    }

    /// Like [`Call::read`], for keys. It also refuses where this cluster's copy of them is not the current
    /// one: on a standby without data, or behind a fence.
    pub(crate) async fn read_data(
        &self,
        serializable: bool,
        check: impl Fn(&Auth, &Caller) -> Verdict,
    ) -> Result<State, Status> {
        let state = loop {
            let state = self.read(serializable, &check).await?;
            if serializable || !self.api.node.wait_out_hold().await? {
                break state;
            }
        };
        state.lineage.check_readable(serializable)?;
        Ok(state)
    }

    pub(crate) async fn read_keys(
        &self,
        serializable: bool,
        check: impl Fn(&Auth, &Caller) -> Verdict,
    ) -> Result<View, Status> {
        Ok(self.read_data(serializable, check).await?.keys)
    }

    /// For a check that needs more than the request, such as the keys of a lease.
    pub(crate) fn caller_in(&self, state: &State) -> Result<(Arc<Auth>, Caller), Status> {
        Ok((state.auth.clone(), self.judge(&state.auth, &Auth::check_user)?))
    }

    /// Logs an operation, and returns the revision after it with its reply.
    pub(crate) async fn write(&self, operation: Operation) -> Result<(Revision, Reply), Status> {
        // Here, since locks and elections make txns too.
        if let Operation::Txn(txn) = &operation {
            self.note(|trace| trace.touches_all_of(txn));
        }
        if operation.encoded_len() > self.api.options.max_request_bytes {
            return Err(Status::TOO_LARGE);
        }
        let outcome = self.submit(operation).await?;
        Ok((outcome.revision, outcome.result?))
    }

    /// A state that any user may see. To show keys, use [`Call::read`] with a check of those keys.
    pub(crate) async fn state(&self, serializable: bool) -> Result<quorate_machine::State, Status> {
        self.read(serializable, Auth::check_user).await
    }

    /// Logs an operation in the caller's name. It is checked here to keep strangers out of the log, and
    /// again when it is applied.
    pub(crate) async fn submit(&self, operation: Operation) -> Result<Outcome, Status> {
        let permit = async |operation: &Operation| {
            self.permit(|auth, caller| auth.check_operation(caller, operation, None)).await
        };
        let write = |operation, caller: Caller| {
            let client = self.ticket.account().activity.encoded(&caller.user);
            self.note(|trace| trace.asks_quorum(true));
            let written =
                self.api.client.write(Command { operation: Some(operation), caller: Some(caller), client });
            written.inspect_ok(|outcome| self.note(|trace| trace.has_quorum(outcome.own_revision())))
        };
        let caller = permit(&operation).await?;
        if operation.changes_data() {
            self.api.check_wants_writes()?;
        }
        // After the permission check, so that a stranger cannot raise the NOSPACE alarm.
        check_quota(&self.api, &operation).await?;
        // A member that has yet to learn that auth is on ignores the token, and logs the write as anonymous. Once it
        // has applied that write's refusal it does know, so it sends the write again in the user's name.
        let second_try =
            (self.credentials.token.is_some() && caller.user.is_empty()).then(|| operation.clone());
        let outcome = write(operation, caller).await?;
        match second_try.filter(|_| matches!(outcome.result, Err(Refusal::Auth(AuthRefusal::UserEmpty)))) {
            Some(operation) => {
                let caller = permit(&operation).await?;
                Ok(Box::pin(write(operation, caller)).await?)
            }
            None => Ok(outcome),
        }
    }

    fn judge(&self, auth: &Auth, check: &impl Fn(&Auth, &Caller) -> Verdict) -> Result<Caller, AuthRefusal> {
        let caller = self.api.options.authenticator.identify(auth, &self.credentials)?;
        if auth.is_enabled() {
            if !self.credentials.is_status_page {
                self.ticket.account().activity.note_user(&caller.user);
            }
            self.note(|trace| trace.is_by(&caller.user));
        }
        check(auth, &caller).map(|()| caller)
    }
}
