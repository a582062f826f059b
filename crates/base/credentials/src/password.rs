//! bcrypt, in the form that etcd stores. Hashing and matching are slow on purpose.

use base64::{Engine, engine::general_purpose::STANDARD};

/// bcrypt ignores whatever a password has beyond this length.
pub const LONGEST_PASSWORD_BYTES: usize = 72;

pub fn hash_password(password: &str, cost: u32) -> Result<Vec<u8>, String> {
    let hash = bcrypt::hash_with_result(password, cost).map_err(|error| format!("bcrypt: {error}"))?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into_bytes())
}

/// If `hash` is not a valid hash, as for a user without a password, no password matches.
pub fn password_matches(password: &str, hash: &[u8]) -> bool {
    str::from_utf8(hash).is_ok_and(|hash| bcrypt::verify(password, hash).unwrap_or(false))
}

/// Reads the `hashedPassword` of a request.
pub fn decode_hash(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}
