//! quorate's passwords and tokens: the cryptography that tells who a client is.
//!
//! A client logs in with a password, which is checked against a bcrypt hash, and gets a token for its later calls. Both
//! kinds of token, simple ones and JWTs, are signed [`Claims`]. So any member can verify one, and a login writes
//! nothing to the log.
//!
//! What that client may do is decided by the state machine. Nothing here reads a clock: callers pass the time since the
//! Unix epoch.

mod jwt;
mod password;
mod simple;

pub use jwt::Jwt;
pub use password::{LONGEST_PASSWORD_BYTES, decode_hash, hash_password, password_matches};
pub use simple::SimpleTokens;

/// What a genuine token says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    pub user: String,
    /// The auth revision at which the user's password was checked.
    pub revision: u64,
}

pub enum Tokens {
    Simple(SimpleTokens),
    Jwt(Box<Jwt>),
}
