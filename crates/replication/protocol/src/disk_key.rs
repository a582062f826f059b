//! The key by which a member without a certificate proves that it has moved.
//!
//! The cluster's key cannot do that, since a removed member has it too. This one follows from the id of the member's
//! disk, which never leaves the disk, and the others know only its public half.

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use bytes::Bytes;

use crate::ids::Nonce;

pub struct DiskKey(Ed25519KeyPair);

impl DiskKey {
    pub fn of(disk_id: Nonce) -> Self {
        let seed = digest(&SHA256, &disk_id.0.to_le_bytes());
        Self(Ed25519KeyPair::from_seed_unchecked(seed.as_ref()).expect("any 32 bytes are a seed"))
    }

    pub fn public(&self) -> &[u8] {
        self.0.public_key().as_ref()
    }

    pub fn sign(&self, peer_urls: &[String]) -> Bytes {
        Bytes::copy_from_slice(self.0.sign(peer_urls.join(" ").as_bytes()).as_ref())
    }

    pub fn has_signed(public: &[u8], peer_urls: &[String], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, public).verify(peer_urls.join(" ").as_bytes(), signature).is_ok()
    }
}
