//! What the log holds, and what applying it gives. Tags are part of the stored format.

use bytes::Bytes;
use prost::{Message, Oneof};
use quorate_proto::etcdserverpb::{AlarmMember, DeleteRangeRequest, PutRequest, TxnRequest};
use quorate_store::Revision;

use crate::{
    Admission, AuthChange, AuthCommand, Caller, Enlistment, Found, Grant, Member, MemberChange, Move,
    OpReply, Publish, Refusal, Step, v2,
};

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
    /// As in [`Origin`](crate::Origin).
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

impl From<AuthChange> for Operation {
    fn from(change: AuthChange) -> Self {
        Self::Auth(AuthCommand { change: Some(change) })
    }
}

impl Move {
    pub fn in_turn(self, turn: u64) -> Operation {
        Operation::Succession(Box::new(Step { r#move: Some(self), turn: Some(turn) }))
    }
}

impl From<Move> for Operation {
    fn from(r#move: Move) -> Self {
        Self::Succession(Box::new(Step { r#move: Some(r#move), turn: None }))
    }
}

impl Operation {
    /// Whether it changes what a standby copies. Members, alarms and tokens are each cluster's own.
    pub fn changes_data(&self) -> bool {
        use Operation::*;
        match self {
            Put(_) | Delete(_) | Txn(_) | Compact(_) | GrantLease(_) | RevokeLease(_) | RenewLease(_)
            | V2(_) => true,
            Auth(command) => !matches!(command.change, Some(AuthChange::OfferTokenKey(_))),
            Found(_) | Publish(_) | AddMember(_) | RemoveMember(_) | MoveMember(_) | PromoteMember(_)
            | Refound(_) | RaiseAlarm(_) | DisarmAlarm(_) | ReportDisk(_) | Succession(_) | Enlist(_)
            | RaiseLevel(_) | SetClusterKey(_) => false,
        }
    }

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
