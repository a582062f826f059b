//! What members write into the log and say to each other, and the types of the numbers in that.
//!
//! Nothing here opens a file or a socket, reads a clock, or knows of openraft. Every tag is part of a released format,
//! and `docs/formats.md` has the rules for changing one.
//!
//! An [`Entry`] of the log holds a [`Round`] of clients' commands, or Raft's [`Configuration`]. A connection between
//! members begins with a [`Hello`] each way, and goes on with [`Frame`]s.
//!
//! **To add a peer message**, give it a variant of [`Body`] and a cluster level in `level.rs`. Raft's own calls are
//! answered in `quorate-consensus`, in `server.rs`, and all others in `quorate-lifecycle`, in `peers/answers.rs`.

pub mod codec;
mod configuration;
mod entry;
mod greeting;
mod ids;
mod level;
mod messages;
mod pass;
mod position;
mod proposal;

pub use configuration::{Configuration, Seat};
pub use entry::{Batch, EncodedRound, Entry, LONGEST_LEASE_STEP, Payload, Round};
pub use greeting::{Candidacy, Hello, Inquiry, Mismatch, Recovery, Seeker, TakeoverVote};
pub use ids::{Birth, ClusterId, LogIndex, Nonce, RaftId, ReplicaSetId, StateDigest, Term};
pub use level::{Outdated, TooOld};
pub use messages::{
    Append, Appended, Body, Fingerprint, Frame, HashQuery, Hashed, RequestVote, SentEntry, SnapshotOffer,
    SyncedTerm, TransferLeadership, VoteResponse,
};
pub use pass::{Passes, digest_of, random_key};
pub use position::{Position, Vote};
pub use proposal::{Flaw, Proposal};
