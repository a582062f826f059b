//! The permission checks that a call passes on its way to the state.
//!
//! This member may not yet know of a new user, grant or token. So no refusal rests on its own state alone:
//! it first catches up, by one ReadIndex round.

use std::sync::Arc;

use futures_util::TryFutureExt;
use quorate_machine::{Auth, AuthRefusal, Caller, Command, Operation, Outcome, Refusal, State};
use quorate_store::View;

use super::{Call, maintenance};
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

    /// Needs no quorum to say yes.
    pub(super) async fn permit(&self, check: impl Fn(&Auth, &Caller) -> Verdict) -> Result<Caller, Status> {
        match self.judge(&self.api.node.auth(), &check) {
            Ok(caller) => Ok(caller),
            // Without a token the client has seen nothing newer, and is better told than left waiting.
            Err(refusal) if self.credentials.token.is_none() && !self.api.has_leader() => Err(refusal.into()),
            Err(_) => Ok(self.judge(&Box::pin(self.api.client.linearize()).await?.auth, &check)?),
        }
    }

    /// A state that the caller may read, by the permissions in that very state.
    pub(super) async fn read(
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
        self.note(|trail| trail.asks_quorum(false));
        let state = self.api.client.linearize().await?;
        self.note(|trail| trail.has_quorum(None));
        Ok(allow(state)?)
    }

    /// Like [`Call::read`], for keys, which another cluster may have the say over.
    pub(super) async fn read_data(
        &self,
        serializable: bool,
        check: impl Fn(&Auth, &Caller) -> Verdict,
    ) -> Result<State, Status> {
        let state = loop {
            let state = self.read(serializable, &check).await?;
            if serializable || !self.api.node.pass_hold().await? {
                break state;
            }
        };
        state.lineage.check_readable(serializable)?;
        Ok(state)
    }

    pub(super) async fn read_keys(
        &self,
        serializable: bool,
        check: impl Fn(&Auth, &Caller) -> Verdict,
    ) -> Result<View, Status> {
        Ok(self.read_data(serializable, check).await?.keys)
    }

    /// For a check that needs more than the request, such as the keys of a lease.
    pub(super) fn caller_in(&self, state: &State) -> Result<(Arc<Auth>, Caller), Status> {
        Ok((state.auth.clone(), self.judge(&state.auth, &Auth::check_user)?))
    }

    /// Logs an operation in the caller's name. It is checked here to keep strangers out of the log, and
    /// again when it is applied.
    pub(super) async fn submit(&self, operation: Operation) -> Result<Outcome, Status> {
        let permit = async |operation: &Operation| {
            self.permit(|auth, caller| auth.check_operation(caller, operation, None)).await
        };
        let write = |operation, caller: Caller| {
            let client = self.ticket.account().visit.encoded(&caller.user);
            self.note(|trail| trail.asks_quorum(true));
            let written =
                self.api.client.write(Command { operation: Some(operation), caller: Some(caller), client });
            written.inspect_ok(|outcome| self.note(|trail| trail.has_quorum(outcome.own_revision())))
        };
        let caller = permit(&operation).await?;
        if operation.changes_data() {
            self.api.check_wants_writes()?;
        }
        // Only now, so that a stranger cannot raise the alarm.
        maintenance::check_quota(&self.api, &operation).await?;
        // A member that has yet to learn that auth is on cannot read the token. By the refusal it has learnt.
        let spare = (self.credentials.token.is_some() && caller.user.is_empty()).then(|| operation.clone());
        let outcome = write(operation, caller).await?;
        match spare.filter(|_| matches!(outcome.result, Err(Refusal::Auth(AuthRefusal::UserEmpty)))) {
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
            self.ticket.account().visit.note_user(&caller.user);
            self.note(|trail| trail.is_by(&caller.user));
        }
        check(auth, &caller).map(|()| caller)
    }
}
