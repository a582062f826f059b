//! The messages. Tags are part of the protocol.

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_machine::Member;
use quorate_proto::quoratepb::{Answer, Duties, Question};

use crate::{
    discovery::Seeker,
    membership::{Heir, Recovery},
    raft::{Position, Vote},
};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Frame {
    /// An answer repeats its call's number. 0 wants no answer.
    #[prost(uint64, tag = 1)]
    pub(crate) call: u64,
    /// The caller's birth id. It is repeated here because a founder learns it only after it has greeted.
    #[prost(fixed64, tag = 100)]
    pub(crate) birth: u64,
    /// `None` refuses a call, or is a call of a newer release.
    #[prost(
        oneof = "Body",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33"
    )]
    pub(crate) body: Option<Body>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Body {
    /// Each side's first frame.
    #[prost(message, boxed, tag = 2)]
    Hello(Box<Hello>),
    /// Answered by `Appended`, `Conflict` or `CurrentVote`. Mere news of a commit wants no answer.
    #[prost(message, tag = 3)]
    Append(Append),
    #[prost(message, tag = 4)]
    Appended(Appended),
    #[prost(message, tag = 5)]
    Conflict(Position),
    #[prost(message, tag = 6)]
    CurrentVote(Vote),
    /// Answered by `Ballot`.
    #[prost(message, tag = 7)]
    Canvass(Canvass),
    #[prost(message, tag = 8)]
    Ballot(Ballot),
    /// Answered by `Done`.
    #[prost(message, tag = 9)]
    Handover(Handover),
    #[prost(message, tag = 10)]
    Done(()),
    /// Not answered: the sender sees the result when it applies the log.
    #[prost(message, tag = 11)]
    Propose(Proposal),
    /// Answered by `ReadIndex`, once a majority has confirmed the leader.
    #[prost(message, tag = 12)]
    ConfirmRead(Standing),
    #[prost(uint64, tag = 13)]
    ReadIndex(u64),
    /// Asks the leader for a place in Raft under this Raft id. Answered by `Done` only if the caller has
    /// been removed for good.
    #[prost(fixed64, tag = 14)]
    WantSeat(u64),
    /// Answered by `Done`. Then come the `Chunk`s, answered together by `CurrentVote`.
    #[prost(message, tag = 15)]
    Snapshot(Snapshot),
    #[prost(bytes = "bytes", tag = 16)]
    Chunk(Bytes),
    /// Answered by `Done`.
    #[prost(message, tag = 17)]
    Ping(()),
    /// Answered by `Done` if the leader finds this member caught up.
    #[prost(fixed64, tag = 18)]
    IsInSync(u64),
    /// Answered by `Done` once the callee has pinged the caller over its own connection.
    #[prost(message, tag = 19)]
    CallBack(()),
    /// Answered by `Hashed`.
    #[prost(message, tag = 22)]
    HashQuery(HashQuery),
    #[prost(message, tag = 23)]
    Hashed(Hashed),
    /// Answered by `Fingerprint`, if the callee has that of this log index.
    #[prost(uint64, tag = 24)]
    FingerprintAt(u64),
    #[prost(message, tag = 25)]
    Fingerprint(Fingerprint),
    /// Answered by `Standing`.
    #[prost(message, tag = 26)]
    AskStanding(()),
    #[prost(message, tag = 27)]
    Standing(Standing),
    /// Answered by `Duties`.
    #[prost(message, tag = 28)]
    AskDuties(()),
    #[prost(message, boxed, tag = 29)]
    Duties(Box<Duties>),
    /// The caller is about to recover the cluster. Answered by whether the callee is too.
    #[prost(bool, tag = 30)]
    Recovering(bool),
    /// Answered by `Answer`.
    #[prost(message, boxed, tag = 31)]
    Question(Box<Question>),
    #[prost(message, boxed, tag = 32)]
    Answer(Box<Answer>),
    /// Answered by `Done` unless the callee's [hold](crate::hold) is on.
    #[prost(message, tag = 33)]
    IsReleased(()),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Hello {
    /// 0 from a member that has no data and was told only to join.
    #[prost(fixed64, tag = 1)]
    pub(crate) cluster_id: u64,
    /// 0 until it is known.
    #[prost(fixed64, tag = 2)]
    pub(crate) birth: u64,
    /// 0 from a member that has no data. Such a connection ends after the greeting.
    #[prost(fixed64, tag = 3)]
    pub(crate) member_id: u64,
    #[prost(string, repeated, tag = 4)]
    pub(crate) peer_urls: Vec<String>,
    /// The digest of the seed that its cluster starts from, or 0.
    #[prost(fixed64, tag = 8)]
    pub(crate) restored_from: u64,
    /// A leader has been elected in this cluster.
    #[prost(bool, tag = 5)]
    pub(crate) founded: bool,
    #[prost(message, repeated, tag = 6)]
    pub(crate) members: Vec<Member>,
    /// The log index that `members` is as of.
    #[prost(uint64, tag = 7)]
    pub(crate) applied: u64,
    /// From a member that is starting on a folder which etcd has run on.
    #[prost(message, optional, tag = 9)]
    pub(crate) heir: Option<Heir>,
    /// Equal among the replicas that discover each other, and otherwise 0.
    #[prost(fixed64, tag = 10)]
    pub(crate) flock: u64,
    /// From a replica that has no data, and looks for a cluster or for others to found one with.
    #[prost(message, optional, tag = 11)]
    pub(crate) seeker: Option<Seeker>,
    /// It is empty and its backup may not be, so no empty cluster is to be founded. Each member may have its own backup.
    #[prost(bool, tag = 20)]
    pub(crate) objects: bool,
    /// In an answer: it votes and has a leader, and the caller is neither too old for the cluster nor an unlisted seeker.
    #[prost(bool, tag = 12)]
    pub(crate) is_serving: bool,
    /// Those that its cluster has been through.
    #[prost(message, repeated, tag = 13)]
    pub(crate) recoveries: Vec<Recovery>,
    /// The highest cluster level that its release knows. 0 means the first, here and in the next.
    #[prost(uint32, tag = 14)]
    pub(crate) highest_level: u32,
    /// The cluster level, as far as it has applied the log.
    #[prost(uint32, tag = 15)]
    pub(crate) level: u32,
    /// From a member that is going to make calls: its [pass](super::pass) for the callee.
    #[prost(bytes = "bytes", tag = 16)]
    pub(crate) pass: Bytes,
    /// Beside that: a pass made with the cluster's key, if it has one.
    #[prost(bytes = "bytes", tag = 17)]
    pub(crate) cluster_pass: Bytes,
    #[prost(message, optional, tag = 18)]
    pub(crate) inquiry: Option<Inquiry>,
    /// In the answer to an inquiry: the digest of the pass that it shows to the asker.
    #[prost(bytes = "bytes", tag = 19)]
    pub(crate) pass_digest: Bytes,
    /// In the same: the peer URLs that it has for the subject.
    #[prost(string, repeated, tag = 21)]
    pub(crate) subject_urls: Vec<String>,
    /// It has been told to stop.
    #[prost(bool, tag = 22)]
    pub(crate) is_stopping: bool,
}

/// What a member wants to know before it believes a caller.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Inquiry {
    #[prost(fixed64, tag = 1)]
    pub(crate) asker: u64,
    /// The member that the caller claims to be, or 0.
    #[prost(fixed64, tag = 2)]
    pub(crate) subject: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Append {
    /// The Raft id that this is meant for, here and below.
    #[prost(fixed64, tag = 1)]
    pub(crate) to: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) vote: Vote,
    #[prost(message, optional, tag = 3)]
    pub(crate) previous: Option<Position>,
    #[prost(message, repeated, tag = 4)]
    pub(crate) entries: Vec<Entry>,
    #[prost(message, optional, tag = 5)]
    pub(crate) committed: Option<Position>,
    /// The sender no longer counts as a leader, though it goes on calling.
    #[prost(bool, tag = 6)]
    pub(crate) has_lost_majority: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Entry {
    #[prost(uint64, tag = 1)]
    pub(crate) term: u64,
    #[prost(bytes = "bytes", tag = 2)]
    pub(crate) payload: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Appended {
    #[prost(message, optional, tag = 1)]
    pub(crate) matching: Option<Position>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Canvass {
    #[prost(fixed64, tag = 1)]
    pub(crate) to: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) vote: Vote,
    #[prost(message, optional, tag = 3)]
    pub(crate) last: Option<Position>,
    /// A pre-vote, which binds nobody.
    #[prost(bool, tag = 4)]
    pub(crate) trial: bool,
    /// The leader asked for this election.
    #[prost(bool, tag = 5)]
    pub(crate) handover: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Ballot {
    #[prost(message, required, tag = 1)]
    pub(crate) vote: Vote,
    #[prost(message, optional, tag = 2)]
    pub(crate) last: Option<Position>,
    #[prost(bool, tag = 3)]
    pub(crate) granted: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Handover {
    #[prost(fixed64, tag = 1)]
    pub(crate) to: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) vote: Vote,
    #[prost(fixed64, tag = 3)]
    pub(crate) successor: u64,
    #[prost(message, optional, tag = 4)]
    pub(crate) last: Option<Position>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Proposal {
    /// The only term in which the batch may enter the log.
    #[prost(uint64, tag = 1)]
    pub(crate) term: u64,
    /// An encoded [`Batch`](crate::sequencer::Batch).
    #[prost(bytes = "bytes", tag = 2)]
    pub(crate) batch: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Snapshot {
    #[prost(fixed64, tag = 1)]
    pub(crate) to: u64,
    #[prost(message, required, tag = 2)]
    pub(crate) vote: Vote,
    #[prost(bytes = "bytes", tag = 3)]
    pub(crate) manifest: Bytes,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct HashQuery {
    #[prost(int64, tag = 1)]
    pub(crate) revision: i64,
    /// The hash made by the compaction at that revision, rather than one of the history as it is now.
    #[prost(bool, tag = 2)]
    pub(crate) of_compaction: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Hashed {
    #[prost(fixed32, tag = 1)]
    pub(crate) hash: u32,
    #[prost(sint64, tag = 2)]
    pub(crate) compacted: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Fingerprint {
    #[prost(fixed32, tag = 1)]
    pub(crate) hash: u32,
    /// Of the entry that it follows.
    #[prost(uint64, tag = 2)]
    pub(crate) term: u64,
}

/// A disk has promised nothing to any leader or candidate above this term.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Standing {
    #[prost(fixed64, tag = 1)]
    pub(crate) raft_id: u64,
    #[prost(uint64, tag = 2)]
    pub(crate) term: u64,
}
