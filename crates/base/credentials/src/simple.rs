//! Simple tokens: claims and a time of issue, signed with a key that the members share.
//!
//! So a login writes nothing to the log, and the replicated state does not grow with the number of tokens.

use std::{collections::HashMap, time::Duration};

use aws_lc_rs::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;

use crate::Claims;

/// The most tokens whose last use is remembered. Any further token expires as if it had been idle since its issue.
const MOST_IN_USE: usize = 100_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

type Signature = [u8; 32];

pub struct SimpleTokens {
    longest_idle: Duration,
    uses: Mutex<Uses>,
}

/// When this member last saw each token. As in etcd, use on one member does not keep it alive on another.
#[derive(Default)]
struct Uses {
    last: HashMap<Signature, Duration>,
    swept: Duration,
}

impl SimpleTokens {
    pub fn new(longest_idle: Duration) -> Self {
        Self { longest_idle, uses: Mutex::default() }
    }

    /// `None` if the system gives no randomness.
    pub fn new_key() -> Option<Vec<u8>> {
        let mut key = vec![0; 32];
        SystemRandom::new().fill(&mut key).ok().map(|()| key)
    }

    pub fn issue(&self, key: &[u8], claims: &Claims, now: Duration) -> String {
        let issued_ms = now.as_millis() as u64;
        let body =
            [&claims.revision.to_be_bytes(), &issued_ms.to_be_bytes(), claims.user.as_bytes()].concat();
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &body);
        URL_SAFE_NO_PAD.encode([signature.as_ref(), &body].concat())
    }

    /// Counts as a use of the token.
    pub fn verify(&self, key: &[u8], token: &[u8], now: Duration) -> Option<Claims> {
        let token = URL_SAFE_NO_PAD.decode(token).ok()?;
        let (signature, body) = token.split_first_chunk()?;
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, key), body, signature).ok()?;
        let (revision, rest) = body.split_first_chunk()?;
        let (issued_ms, user) = rest.split_first_chunk()?;
        let claims =
            Claims { user: str::from_utf8(user).ok()?.into(), revision: u64::from_be_bytes(*revision) };
        self.renew(signature, Duration::from_millis(u64::from_be_bytes(*issued_ms)), now).then_some(claims)
    }

    fn renew(&self, signature: &Signature, issued: Duration, now: Duration) -> bool {
        let is_live = |since: Duration| now.saturating_sub(since) < self.longest_idle;
        let mut uses = self.uses.lock();
        if now.abs_diff(uses.swept) >= SWEEP_INTERVAL {
            uses.last.retain(|_, last| is_live(*last));
            uses.swept = now;
        }
        let last = uses.last.get(signature).copied();
        let live = is_live(issued) || last.is_some_and(is_live);
        if live && (last.is_some() || uses.last.len() < MOST_IN_USE) {
            uses.last.insert(*signature, now);
        }
        live
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims() -> Claims {
        Claims { user: "zoë".into(), revision: 7 }
    }

    #[test]
    fn use_keeps_a_token_alive_and_idleness_ends_it() {
        let (tokens, at) = (SimpleTokens::new(Duration::from_secs(300)), Duration::from_secs);
        let token = tokens.issue(b"key", &claims(), at(1000));
        for now in [1299, 1598, 1897] {
            assert_eq!(tokens.verify(b"key", token.as_bytes(), at(now)), Some(claims()));
        }
        for now in [2197, 2198] {
            assert_eq!(tokens.verify(b"key", token.as_bytes(), at(now)), None);
        }
    }

    #[test]
    fn only_the_exact_token_under_the_same_key_is_genuine() {
        let (tokens, now) = (SimpleTokens::new(Duration::MAX), Duration::from_secs(1));
        let token = tokens.issue(b"key", &claims(), now).into_bytes();
        assert_eq!(tokens.verify(b"other", &token, now), None);
        for at in 0..token.len() {
            let mut changed = token.clone();
            changed[at] = if token[at] == b'A' { b'B' } else { b'A' };
            assert_eq!(tokens.verify(b"key", &changed, now), None);
            assert_eq!(tokens.verify(b"key", &token[..at], now), None);
        }
    }
}
