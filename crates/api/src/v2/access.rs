//! Who is asking, and whether they may.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{StatusCode, header, request::Parts};
use quorate_machine::v2::{Access, Auth, User};
use quorate_runtime::blocking;
use tokio::sync::Semaphore;

use super::error::Error;
use crate::Api;

/// etcd's, which `--bcrypt-cost` does not change for v2.
const BCRYPT_COST: u32 = 10;

/// That of the connection's certificate where that may name a user, as an extension of each request.
#[derive(Clone)]
pub(crate) struct CommonName(pub(crate) Option<Arc<str>>);

/// Keeps bcrypt to half of the cores, so that a flood of passwords leaves room for all else.
pub(super) struct Passwords(Arc<Semaphore>);

impl Passwords {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Semaphore::new(cores.div_ceil(2))))
    }

    pub(super) async fn hash(&self, password: String) -> Result<String, Error> {
        let hashed = self.in_turn(move || bcrypt::hash(password, BCRYPT_COST)).await;
        hashed.map_err(|error| {
            Error::Message(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot hash the password: {error}"))
        })
    }

    async fn matches(&self, password: Vec<u8>, hash: String) -> bool {
        self.in_turn(move || bcrypt::verify(password, &hash).unwrap_or(false)).await
    }

    async fn in_turn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        // The turn lasts as long as the work, even if the client has left.
        let turn = self.0.clone().acquire_owned().await;
        blocking(move || (work(), turn).0).await
    }
}

pub(super) async fn may_use_key(api: &Api, head: &Parts, access: &Access<'_>) -> bool {
    is_allowed(api, head, |auth, user| auth.allows(user, access)).await
}

/// The right of a wait to go on reading. It is judged again whenever users or roles change.
pub(super) struct Pass {
    head: Parts,
    path: Vec<u8>,
    recursive: bool,
    judged_by: Arc<Auth>,
}

impl Pass {
    /// `judged_by` must be no newer than what has allowed the request.
    pub(super) fn new(head: &Parts, access: &Access<'_>, judged_by: Arc<Auth>) -> Self {
        Self { head: head.clone(), path: access.path.into(), recursive: access.recursive, judged_by }
    }

    pub(super) async fn holds(&mut self, api: &Api, auth: &Arc<Auth>) -> bool {
        let access = Access { path: &self.path, writes: false, recursive: self.recursive };
        Arc::ptr_eq(&std::mem::replace(&mut self.judged_by, auth.clone()), auth)
            || passes(api, &self.head, auth, &|auth, user| auth.allows(user, &access)).await
    }
}

pub(super) async fn require_root(api: &Api, head: &Parts) -> Result<(), Error> {
    match is_allowed(api, head, |_, user| user.is_some_and(User::is_root)).await {
        true => Ok(()),
        false => Err(Error::Message(StatusCode::UNAUTHORIZED, "Insufficient credentials".into())),
    }
}

/// With every acknowledged change, as long as there is a leader to vouch for that.
pub(super) async fn latest_auth(api: &Api) -> Arc<Auth> {
    if api.has_leader() {
        api.client.linearize().await.ok();
    }
    api.node.state().v2.auth().clone()
}

/// A refusal is checked against the latest state, so that a new user or grant works on a lagging member.
async fn is_allowed(api: &Api, head: &Parts, rule: impl Fn(&Auth, Option<&User>) -> bool) -> bool {
    let known = api.node.state().v2.auth().clone();
    if passes(api, head, &known, &rule).await {
        return true;
    }
    let latest = latest_auth(api).await;
    !Arc::ptr_eq(&known, &latest) && passes(api, head, &latest, &rule).await
}

async fn passes(api: &Api, head: &Parts, auth: &Auth, rule: &impl Fn(&Auth, Option<&User>) -> bool) -> bool {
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
    api.v2.passwords.matches(password, user.password_hash.clone()).await && rule(auth, Some(user))
}

fn basic_credentials(header: &[u8]) -> Option<(String, Vec<u8>)> {
    let (_, encoded) =
        header.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let decoded = BASE64_STANDARD.decode(encoded).ok()?;
    let mut parts = decoded.splitn(2, |byte| *byte == b':');
    Some((str::from_utf8(parts.next()?).ok()?.to_owned(), parts.next()?.to_vec()))
}
