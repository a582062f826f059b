//! Where a change came from. Tags are part of the stored format.

use bytes::Bytes;
use prost::Message;

/// When and by which way a change came. It is stored with each record.
#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    /// By the clock of the leader that ordered it.
    #[prost(uint64, tag = 1)]
    pub unix_ms: u64,
    /// The member that took the request; 0 for a lease's expiry.
    #[prost(fixed64, tag = 2)]
    pub member: u64,
    #[prost(fixed64, tag = 3)]
    pub leader: u64,
    /// An encoded `Requester`, or empty for what a member does of its own accord.
    #[prost(bytes = "bytes", tag = 4)]
    pub client: Bytes,
}
