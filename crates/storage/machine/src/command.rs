//! What the log holds, and what applying it gives. Tags are part of the stored format.

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_proto::etcdserverpb::{AlarmMember, DeleteRangeRequest, PutRequest, TxnRequest};
use quorate_store::Revision;

use crate::{AuthCommand, Caller, Member, OpReply, Refusal, Step, v2};

#[derive(Clone, PartialEq, Message)]
pub struct Command {
    /// `None` where a newer release wrote an operation that this one does not know.
    #[prost(
        oneof = "Operation",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 20, 21, 22, 23, 24, 25"
    )]
    pub operation: Option<Operation>,
    /// `None` for what a member does of its own accord, which needs no permission.
    #[prost(message, optional, tag = 100)]
    pub caller: Option<Caller>,
    /// As in [`Origin`].
    #[prost(bytes = "bytes", tag = 101)]
    pub client: Bytes,
}

impl From<Operation> for Command {
    fn from(operation: Operation) -> Self {
        Self { operation: Some(operation), ..Self::default() }
    }
}

/// Requests must have passed their `check_` function before they are logged.
#[derive(Clone, PartialEq, Oneof)]
pub enum Operation {
    #[prost(message, tag = 1)]
    Put(PutRequest),
    #[prost(message, tag = 2)]
    Delete(DeleteRangeRequest),
    #[prost(message, tag = 3)]
    Txn(TxnRequest),
    #[prost(int64, tag = 4)]
    Compact(i64),
    #[prost(message, tag = 5)]
    GrantLease(Grant),
    #[prost(int64, tag = 6)]
    RevokeLease(i64),
    #[prost(int64, tag = 7)]
    RenewLease(i64),
    #[prost(message, tag = 8)]
    Found(Found),
    #[prost(message, tag = 9)]
    Publish(Publish),
    #[prost(message, tag = 10)]
    AddMember(Admission),
    #[prost(message, tag = 11)]
    RemoveMember(MemberChange),
    /// Changes the peer URLs, and nothing else.
    #[prost(message, tag = 12)]
    MoveMember(Member),
    #[prost(message, tag = 13)]
    PromoteMember(MemberChange),
    /// Replaces the birth id and all members.
    #[prost(message, tag = 14)]
    Refound(Found),
    #[prost(message, tag = 15)]
    RaiseAlarm(AlarmMember),
    #[prost(message, tag = 16)]
    DisarmAlarm(AlarmMember),
    #[prost(message, tag = 17)]
    ReportDisk(DiskReport),
    #[prost(message, boxed, tag = 21)]
    V2(Box<v2::Request>),
    #[prost(message, tag = 20)]
    Auth(AuthCommand),
    #[prost(message, boxed, tag = 22)]
    Succession(Box<Step>),
    #[prost(message, tag = 23)]
    Enlist(Enlistment),
    /// To the [`Level`](crate::Level) of this number. Only the leader logs it, once every member knows that level.
    #[prost(uint32, tag = 24)]
    RaiseLevel(u32),
    /// Only the first one counts.
    #[prost(bytes = "bytes", tag = 25)]
    SetClusterKey(Bytes),
}

impl Operation {
    /// False where a part of it is of a kind that this release does not know, so that applying it stops a member.
    pub fn is_understood(&self) -> bool {
        match self {
            Self::Auth(command) => command.change.is_some(),
            Self::V2(request) => request.change.is_some(),
            Self::Succession(step) => step.r#move.is_some(),
            _ => true,
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Grant {
    #[prost(int64, tag = 1)]
    pub id: i64,
    /// Already raised to the minimum, which depends on a member's flags.
    #[prost(int64, tag = 2)]
    pub ttl_seconds: i64,
}

/// Gives the cluster its birth id and first members. Only the first one counts.
#[derive(Clone, PartialEq, Message)]
pub struct Found {
    #[prost(fixed64, tag = 1)]
    pub birth: u64,
    #[prost(message, repeated, tag = 2)]
    pub members: Vec<Member>,
}

/// Carries the asking member's flags, since others may have different ones.
#[derive(Clone, PartialEq, Message)]
pub struct Admission {
    #[prost(message, required, tag = 1)]
    pub member: Member,
    #[prost(bool, tag = 2)]
    pub strict: bool,
    #[prost(uint64, tag = 3)]
    pub most_learners: u64,
}

/// Adds a member that votes, and takes the place of another, only once it has caught up. Without a `size`, it takes
/// that place at once where the two have a peer URL in common.
#[derive(Clone, PartialEq, Message)]
pub struct Enlistment {
    #[prost(message, required, tag = 1)]
    pub member: Member,
    /// The `--cluster-size` of a cluster that discovers its members, or 0.
    #[prost(uint64, tag = 2)]
    pub size: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct MemberChange {
    #[prost(fixed64, tag = 1)]
    pub id: u64,
    /// Refuse unless a majority of the voters after it have started.
    #[prost(bool, tag = 2)]
    pub strict: bool,
}

/// Raises a member's NOSPACE alarm, or clears one that such a report raised.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct DiskReport {
    #[prost(fixed64, tag = 1)]
    pub member: u64,
    #[prost(bool, tag = 2)]
    pub is_full: bool,
    /// What is full is not its disk, but the memory for its keys. From level 2.
    #[prost(bool, tag = 3)]
    pub is_memory: bool,
}

/// What a member says of itself once it runs.
#[derive(Clone, PartialEq, Message)]
pub struct Publish {
    #[prost(fixed64, tag = 1)]
    pub member: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, repeated, tag = 3)]
    pub client_urls: Vec<String>,
    /// Empty unless the member's address is its own to change.
    #[prost(string, repeated, tag = 4)]
    pub peer_urls: Vec<String>,
}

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

pub struct Outcome {
    /// The store's revision just after the command.
    pub revision: Revision,
    pub result: Result<Reply, Refusal>,
}

impl Outcome {
    /// The revision that a put, a delete or a txn has made, if it has changed any key.
    pub fn own_revision(&self) -> Option<Revision> {
        matches!(&self.result, Ok(Reply::Kv(reply)) if reply.has_changed_keys()).then_some(self.revision)
    }
}

pub enum Reply {
    Done,
    Kv(OpReply),
    /// The alarm had been raised.
    Disarmed,
    LeaseTtl {
        seconds: i64,
    },
    V2(Box<v2::Answer>),
}
