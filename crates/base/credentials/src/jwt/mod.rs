//! JSON Web Tokens with etcd's claims: `username`, `revision` and `exp`.

mod keys;

use std::{collections::HashMap, path::Path, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use keys::Keys;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Claims;

/// The cache is emptied when its tokens weigh this much.
const CACHED_BYTES: usize = 8 << 20;

pub struct Jwt {
    method: String,
    keys: Keys,
    lifetime: Duration,
    /// Tokens whose signatures have been checked. A check can take a millisecond, and a client sends the same token
    /// with every request.
    genuine: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    tokens: HashMap<Box<[u8]>, Contents>,
    bytes: usize,
}

#[derive(Clone)]
struct Contents {
    claims: Claims,
    /// In seconds since the epoch.
    valid: std::ops::Range<f64>,
}

impl Jwt {
    /// With only a public key, it verifies tokens but cannot issue them. The error is for the administrator.
    pub fn load(
        method: &str,
        public_key: Option<&Path>,
        private_key: Option<&Path>,
        lifetime: Duration,
    ) -> Result<Self, String> {
        let keys = Keys::load(method, public_key, private_key)?;
        Ok(Self { method: method.into(), keys, lifetime, genuine: Mutex::default() })
    }

    /// Slow. `None` without a private key.
    pub fn issue(&self, claims: &Claims, now: Duration) -> Option<String> {
        let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
        // Rounded up, where etcd rounds down: a token that lasts one second could otherwise have expired when it is
        // issued.
        let expiry = now.saturating_add(self.lifetime).as_secs_f64().ceil() as u64;
        let header = encode(json!({ "alg": self.method, "typ": "JWT" }));
        let payload = encode(json!({ "exp": expiry, "revision": claims.revision, "username": claims.user }));
        let signed = format!("{header}.{payload}");
        let signature = self.keys.sign(signed.as_bytes())?;
        Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }

    pub fn verify(&self, token: &[u8], now: Duration) -> Option<Claims> {
        let cached = self.genuine.lock().tokens.get(token).cloned();
        let Contents { claims, valid } = cached.or_else(|| {
            let contents = self.open(str::from_utf8(token).ok()?)?;
            let mut cache = self.genuine.lock();
            if cache.bytes >= CACHED_BYTES {
                *cache = Cache::default();
            }
            cache.bytes += token.len();
            cache.tokens.insert(token.into(), contents.clone());
            Some(contents)
        })?;
        valid.contains(&now.as_secs_f64()).then_some(claims)
    }

    /// The signature is checked by the configured method, whatever the token's header asks for.
    fn open(&self, token: &str) -> Option<Contents> {
        let (signed, signature) = token.rsplit_once('.')?;
        if !self.keys.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?) {
            return None;
        }
        let decode = |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (header, payload) = signed.split_once('.')?;
        let (header, payload) = (decode(header)?, decode(payload)?);
        let time = |name, absent| payload.get(name).map_or(Some(absent), Value::as_f64);
        let contents = Contents {
            claims: Claims {
                user: payload.get("username")?.as_str()?.into(),
                revision: payload.get("revision")?.as_f64()? as u64,
            },
            valid: time("nbf", 0.0)?..time("exp", f64::INFINITY)?,
        };
        (header.get("alg")?.as_str()? == self.method).then_some(contents)
    }
}
