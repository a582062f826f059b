//! The cluster level that each command needs.
//!
//! The matches here name every variant and every field, so that a new one does not compile until it has a level.

use quorate_proto::etcdserverpb::{AlarmMember, DeleteRangeRequest, PutRequest, TxnRequest};

use crate::{
    Admission, AuthChange, AuthCommand, Caller, Command, DiskReport, Enlistment, Found, Grant, Level, Member,
    MemberChange, Move, Operation, Publish, Step, v2,
};

impl Command {
    /// The lowest level at which every member understands all of it.
    pub fn level(&self) -> Level {
        let Self { operation, caller, client: _ } = self;
        let of_caller = match caller {
            None | Some(Caller { user: _, token_revision: _, is_jwt: _ }) => Level::ONE,
        };
        operation.iter().map(Operation::level).fold(of_caller, Level::max)
    }
}

impl Operation {
    /// The lowest level at which every member understands all of it.
    pub fn level(&self) -> Level {
        match self {
            Self::Put(PutRequest {
                key: _,
                value: _,
                lease: _,
                prev_kv: _,
                ignore_value: _,
                ignore_lease: _,
            })
            | Self::Delete(DeleteRangeRequest { key: _, range_end: _, prev_kv: _ })
            | Self::Txn(TxnRequest { compare: _, success: _, failure: _ })
            | Self::Compact(_)
            | Self::GrantLease(Grant { id: _, ttl_seconds: _ })
            | Self::RevokeLease(_)
            | Self::RenewLease(_)
            | Self::RemoveMember(MemberChange { id: _, strict: _ })
            | Self::PromoteMember(MemberChange { id: _, strict: _ })
            | Self::RaiseAlarm(AlarmMember { member_id: _, alarm: _ })
            | Self::DisarmAlarm(AlarmMember { member_id: _, alarm: _ })
            | Self::ReportDisk(DiskReport { member: _, is_full: _, is_memory: false }) => Level::ONE,
            Self::ReportDisk(DiskReport { member: _, is_full: _, is_memory: true })
            | Self::SetClusterKey(_) => Level::TWO,
            Self::Publish(Publish { member: _, name: _, client_urls: _, peer_urls: _, public_key }) => {
                if public_key.is_empty() {
                    Level::ONE
                } else {
                    Level::TWO
                }
            }
            Self::Found(Found { birth: _, members }) | Self::Refound(Found { birth: _, members }) => {
                members.iter().map(Member::level).fold(Level::ONE, Level::max)
            }
            Self::AddMember(Admission { member, strict: _, most_learners: _ })
            | Self::Enlist(Enlistment { member, size: _ })
            | Self::MoveMember(member) => member.level(),
            Self::Auth(AuthCommand { change }) => change.as_ref().map_or(Level::ONE, AuthChange::level),
            Self::V2(request) => {
                let v2::Request { change } = &**request;
                change.as_ref().map_or(Level::ONE, v2::Change::level)
            }
            Self::Succession(step) => {
                let Step { r#move, turn: _ } = &**step;
                r#move.as_ref().map_or(Level::ONE, Move::level)
            }
            Self::RaiseLevel(number) => Level::from_number(*number).max(Level::TWO),
        }
    }
}

impl Member {
    fn level(&self) -> Level {
        let Self { id: _, name: _, peer_urls: _, client_urls: _, is_learner: _, is_enlisted: _, replaces: _ } =
            self;
        Level::ONE
    }
}

impl AuthChange {
    fn level(&self) -> Level {
        use AuthChange::*;
        match self {
            Enable(()) | Disable(()) | AddUser(_) | DeleteUser(_) | SetPassword(_) | GrantRole(_)
            | RevokeRole(_) | AddRole(_) | DeleteRole(_) | GrantPermission(_) | RevokePermission(_)
            | OfferTokenKey(_) => Level::ONE,
        }
    }
}

impl v2::Change {
    fn level(&self) -> Level {
        use v2::Change::*;
        match self {
            Key(_) | PutUser(_) | DeleteUser(_) | PutRole(_) | DeleteRole(_) | EnableAuth(_) => Level::ONE,
        }
    }
}

impl Move {
    fn level(&self) -> Level {
        use Move::*;
        match self {
            BeginTurn(_) | Follow(_) | Descend(_) | Estrange(()) | Copy(_) | BeginSeed(()) | Seed(_)
            | FinishSeed(_) | Ask(_) | Abandon(_) | Promote(_) | Announce(()) | Fence(_) | Unfence(_)
            | GiveWay(_) | Recover(()) => Level::ONE,
            GainStandby(()) => Level::TWO,
        }
    }
}
