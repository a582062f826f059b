//! Passes, by which a process shows that it is the one that answers at some URL.
//!
//! A pass is a keyed hash of the callee's member id, so it is of no use at any other member. Its digest is no secret,
//! and is given to whoever asks.

use aws_lc_rs::{digest, hmac, rand};
use bytes::Bytes;
use quorate_machine::MemberId;

/// The key that passes are made with.
#[derive(Clone)]
pub struct Passes(hmac::Key);

impl Passes {
    /// For one run of a process.
    pub fn random() -> Self {
        Self::of_key(&random_key())
    }

    pub fn of_key(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    pub fn pass_for(&self, callee: MemberId) -> Bytes {
        Bytes::copy_from_slice(hmac::sign(&self.0, &callee.0.to_le_bytes()).as_ref())
    }

    pub fn has_issued(&self, pass: &[u8], callee: MemberId) -> bool {
        hmac::verify(&self.0, &callee.0.to_le_bytes(), pass).is_ok()
    }
}

pub fn digest_of(pass: &[u8]) -> Bytes {
    Bytes::copy_from_slice(digest::digest(&digest::SHA256, pass).as_ref())
}

pub fn random_key() -> [u8; 32] {
    rand::generate(&rand::SystemRandom::new()).expect("the operating system has randomness").expose()
}
