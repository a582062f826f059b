//! Tells who a client is: checks passwords, and issues and verifies tokens.

use std::{num::NonZero, sync::Arc};

use bytes::Bytes;
use http::HeaderValue;
use quorate_consensus::{Client, Unserved};
use quorate_credentials::{
    Claims, LONGEST_PASSWORD_BYTES, SimpleTokens, Tokens, hash_password, password_matches,
};
use quorate_lifecycle::Node;
use quorate_machine::{Auth, AuthChange, AuthRefusal, Caller, Operation};
use quorate_runtime::{blocking, unix_time};
use tokio::sync::Semaphore;

use crate::status::{Code, Status};

/// How many passwords may wait to be hashed. Further ones are refused as overload.
const MOST_WAITING: usize = 1024;
const MOST_HASHING: usize = 4;

/// What a request shows of who makes it. None of it is looked at while auth is off.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub(crate) token: Option<HeaderValue>,
    /// The CN of the connection's certificate, where that may name a user.
    pub(crate) common_name: Option<Arc<str>>,
    /// The status page shows the clients, and is none itself.
    pub(crate) is_status_page: bool,
}

pub struct Authenticator {
    tokens: Arc<Tokens>,
    bcrypt_cost: u32,
    pub(crate) trusts_certificates: bool,
    waiting: Semaphore,
    hashing: Arc<Semaphore>,
}

impl Authenticator {
    /// With `trusts_certificates`, a client without a token is the user that its certificate's CN names.
    pub fn new(tokens: Tokens, bcrypt_cost: u32, trusts_certificates: bool) -> Self {
        // A flood of logins leaves half of the processors to those who have logged in.
        let processors = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            tokens: Arc::new(tokens),
            bcrypt_cost,
            trusts_certificates,
            waiting: Semaphore::new(MOST_WAITING),
            hashing: Arc::new(Semaphore::new((processors / 2).clamp(1, MOST_HASHING))),
        }
    }

    /// A token takes precedence over a certificate. While auth is off, a client that sends a token is anonymous.
    pub(crate) fn identify(&self, auth: &Auth, credentials: &Credentials) -> Result<Caller, AuthRefusal> {
        let Some(token) = credentials.token.as_ref().map(HeaderValue::as_bytes) else {
            let user = credentials.common_name.as_deref().unwrap_or_default().into();
            return Ok(Caller { user, ..Caller::default() });
        };
        if !auth.is_enabled() {
            return Ok(Caller::default());
        }
        let token = token.strip_prefix(b"Bearer ").unwrap_or(token);
        let (claims, is_jwt) = match &*self.tokens {
            Tokens::Simple(simple) => {
                (auth.token_key().and_then(|key| simple.verify(key, token, unix_time())), false)
            }
            Tokens::Jwt(jwt) => (jwt.verify(token, unix_time()), true),
        };
        let Claims { user, revision } = claims.ok_or(AuthRefusal::InvalidToken)?;
        Ok(Caller { user, token_revision: Some(revision), is_jwt })
    }

    pub(crate) async fn hash(&self, password: String) -> Result<Bytes, Status> {
        if password.len() > LONGEST_PASSWORD_BYTES {
            return Err(Status::fixed(Code::Unknown, "bcrypt: password length exceeds 72 bytes"));
        }
        let cost = self.bcrypt_cost;
        let hash = self.slowly(move || hash_password(&password, cost)).await?;
        hash.map(Bytes::from).map_err(|problem| Status::new(Code::Internal, problem))
    }

    /// Returns a token. It carries the revision of `auth`, so it is invalid from the start if the password has changed
    /// in the meantime.
    pub(crate) async fn log_in(
        &self,
        node: &Node,
        client: &Client,
        auth: &Auth,
        user: &str,
        password: String,
    ) -> Result<String, Status> {
        let hash = auth.password_hash(user)?;
        if !self.slowly(move || password_matches(&password, &hash)).await? {
            return Err(AuthRefusal::LoginFailed.into());
        }
        let claims = Claims { user: user.into(), revision: auth.revision() };
        if let Tokens::Simple(simple) = &*self.tokens {
            return Ok(simple.issue(&token_key(node, client).await?, &claims, unix_time()));
        }
        let tokens = self.tokens.clone();
        let token = blocking(move || match &*tokens {
            Tokens::Jwt(jwt) => jwt.issue(&claims, unix_time()),
            Tokens::Simple(_) => None,
        });
        token.await.ok_or(Status::fixed(Code::Unknown, "auth: token signing attempted with verify-only key"))
    }

    async fn slowly<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Status> {
        let _waiting = self.waiting.try_acquire().map_err(|_| Unserved::Overloaded)?;
        let permit = self.hashing.clone().acquire_owned().await.map_err(|_| Unserved::Stopped)?;
        // Hashing goes on if the client hangs up, so the permit moves into the closure.
        Ok(blocking(move || (work(), permit).0).await)
    }
}

/// The key that signs simple tokens. The first login after auth is enabled creates it.
async fn token_key(node: &Node, client: &Client) -> Result<Vec<u8>, Status> {
    if node.auth().token_key().is_none() {
        let key =
            SimpleTokens::new_key().ok_or(Status::fixed(Code::Internal, "the system gives no randomness"))?;
        client.write(Operation::from(AuthChange::OfferTokenKey(key.into()))).await?.result?;
    }
    Ok(node.auth().token_key().ok_or(AuthRefusal::NotEnabled)?.to_vec())
}
