//! Who is asking, and whether they may.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{StatusCode, header, request::Parts};
use quorate_machine::v2::{Access, Auth, User};

use super::{api::V2Api, error::Error};

/// The CN of the connection's certificate, where that may name a user. The router adds it to each request's extensions.
#[derive(Clone)]
pub(crate) struct CommonName(pub(crate) Option<Arc<str>>);

pub(super) async fn may_use_key(api: &V2Api, head: &Parts, access: &Access<'_>) -> bool {
    is_allowed(api, head, |auth, user| auth.allows(user, access)).await
}

/// The right of a wait to go on reading. It is judged again whenever users or roles change.
pub(super) struct WaitAuth {
    head: Parts,
    path: Vec<u8>,
    recursive: bool,
    judged_by: Arc<Auth>,
}

impl WaitAuth {
    /// `judged_by` must be no newer than what has allowed the request.
    pub(super) fn new(head: &Parts, access: &Access<'_>, judged_by: Arc<Auth>) -> Self {
        Self { head: head.clone(), path: access.path.into(), recursive: access.recursive, judged_by }
    }

    pub(super) async fn holds(&mut self, api: &V2Api, auth: &Arc<Auth>) -> bool {
        let access = Access { path: &self.path, writes: false, recursive: self.recursive };
        Arc::ptr_eq(&std::mem::replace(&mut self.judged_by, auth.clone()), auth)
            || passes(api, &self.head, auth, &|auth, user| auth.allows(user, &access)).await
    }
}

pub(super) async fn require_root(api: &V2Api, head: &Parts) -> Result<(), Error> {
    match is_allowed(api, head, |_, user| user.is_some_and(User::is_root)).await {
        true => Ok(()),
        false => Err(Error::Message(StatusCode::UNAUTHORIZED, "Insufficient credentials".into())),
    }
}

/// The users and roles with every acknowledged change. Without a leader, they are those that this member has applied.
pub(super) async fn latest_auth(api: &V2Api) -> Arc<Auth> {
    if api.has_leader() {
        api.client.linearize().await.ok();
    }
    api.node.state().v2.auth().clone()
}

/// A refusal is checked against the latest state, so that a new user or grant works on a lagging member.
async fn is_allowed(api: &V2Api, head: &Parts, rule: impl Fn(&Auth, Option<&User>) -> bool) -> bool {
    let known = api.node.state().v2.auth().clone();
    if passes(api, head, &known, &rule).await {
        return true;
    }
    let latest = latest_auth(api).await;
    !Arc::ptr_eq(&known, &latest) && passes(api, head, &latest, &rule).await
}

async fn passes(
    api: &V2Api,
    head: &Parts,
    auth: &Auth,
    rule: &impl Fn(&Auth, Option<&User>) -> bool,
) -> bool {
    if !auth.is_enabled {
        return true;
    }
    let Some(authorization) = head.headers.get(header::AUTHORIZATION).filter(|value| !value.is_empty())
    else {
        let name = head.extensions.get::<CommonName>().and_then(|name| name.0.as_deref());
        return rule(auth, name.and_then(|name| auth.users().get(name)));
    };
    let Some((name, password)) = basic_credentials(authorization.as_bytes()) else { return false };
    let Some(user) = auth.users().get(&name) else { return false };
    api.local.passwords.matches(password, user.password_hash.clone()).await && rule(auth, Some(user))
}

fn basic_credentials(header: &[u8]) -> Option<(String, Vec<u8>)> {
    let (_, encoded) =
        header.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let decoded = BASE64_STANDARD.decode(encoded).ok()?;
    let mut parts = decoded.splitn(2, |byte| *byte == b':');
    Some((str::from_utf8(parts.next()?).ok()?.to_owned(), parts.next()?.to_vec()))
}
