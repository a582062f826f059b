//! What members write into the log and say to each other, and the types of the numbers in that.
//!
//! Nothing here opens a file or a socket, reads a clock, or knows of openraft. Every tag is part of a released format,
//! and `docs/internals/formats.md` has the rules for changing one.
//!
//! An [`Entry`] of the log holds a [`Round`] of clients' commands, or Raft's [`Configuration`]. A connection between
//! members begins with a [`Hello`] each way, and goes on with [`Frame`]s.
//!
//! **To add a peer message:**
//!
//! 1. Give [`Body`] a variant with a new tag, and add that tag to the list on [`Frame`]'s field.
//! 2. In `level.rs`, give it the highest cluster level, or a new one if a release has had that.
//! 3. Answer it in `server.rs` of `quorate-consensus` if that has all the handles for it, and otherwise in
//!    `peers/answers.rs` of `quorate-lifecycle`. A call that neither answers is refused.
//! 4. Send it with a link's `call` or `tell`, and add it to the table of levels in `docs/internals/formats.md`.

pub mod codec;
mod configuration;
mod disk_key;
mod entry;
mod greeting;
mod ids;
mod level;
mod messages;
mod pass;
mod position;
mod proposal;

pub use configuration::{Configuration, Seat};
pub use disk_key::DiskKey;
pub use entry::{Batch, EncodedRound, Entry, LONGEST_LEASE_STEP, Payload, Round};
pub use greeting::{Candidacy, Hello, Inquiry, Mismatch, Recovery, Seeker, Stray, TakeoverVote};
pub use ids::{Birth, ClusterId, LogIndex, Nonce, RaftId, ReplicaSetId, StateDigest, Term};
pub use level::{Outdated, TooOld};
pub use messages::{
    Append, Appended, Body, Fingerprint, Frame, HashQuery, Hashed, RequestVote, SentEntry, SnapshotOffer,
    SyncedTerm, TransferLeadership, VoteResponse,
};
pub use pass::{Passes, digest_of, random_key};
pub use position::{Position, Vote};
pub use proposal::{Flaw, Proposal};
