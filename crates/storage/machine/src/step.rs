//! The logged steps by which a cluster follows another, is promoted, or gives way. Tags are part of the stored format.

use prost::{Message, Oneof};

use crate::{Abandoned, Attempt, Effects};

#[derive(Clone, PartialEq, Message)]
pub struct Step {
    /// `None` where a newer release wrote a move that this one does not know.
    #[prost(oneof = "Move", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17")]
    pub r#move: Option<Move>,
    /// Where it is given, the step counts only in that turn.
    #[prost(uint64, optional, tag = 100)]
    pub turn: Option<u64>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Move {
    /// Starts a leader's turn, and gives up what the last left unfinished.
    #[prost(message, tag = 1)]
    BeginTurn(Turn),
    /// Makes a standby of a cluster that is empty, or has met a successor of this epoch.
    #[prost(uint64, tag = 2)]
    Follow(u64),
    /// The source holds the same history.
    #[prost(message, tag = 3)]
    Descend(Ancestor),
    #[prost(message, tag = 4)]
    Estrange(()),
    #[prost(message, tag = 5)]
    Copy(Effects),
    #[prost(message, tag = 6)]
    BeginSeed(()),
    #[prost(message, tag = 7)]
    Seed(Effects),
    /// Puts the seed in the place of the data, in one instant.
    #[prost(message, tag = 8)]
    FinishSeed(Ancestor),
    #[prost(message, tag = 9)]
    Ask(Attempt),
    #[prost(message, tag = 10)]
    Abandon(Abandoned),
    #[prost(message, tag = 11)]
    Promote(Promotion),
    /// The old primary has been told.
    #[prost(message, tag = 12)]
    Announce(()),
    /// On a source, by an attempt's token, here and in the next.
    #[prost(fixed64, tag = 13)]
    Fence(u64),
    #[prost(fixed64, tag = 14)]
    Unfence(u64),
    /// On a source, or on another of its standbys, by the successor's epoch.
    #[prost(uint64, tag = 15)]
    GiveWay(u64),
    /// The cluster has lost a majority, and with it perhaps its last writes.
    #[prost(message, tag = 16)]
    Recover(()),
    /// On a source.
    #[prost(message, tag = 17)]
    GainStandby(()),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Turn {
    #[prost(uint64, tag = 1)]
    pub term: u64,
}

/// What a source shows its clients.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Ancestor {
    #[prost(fixed64, tag = 1)]
    pub cluster_id: u64,
    #[prost(uint64, tag = 2)]
    pub epoch: u64,
    #[prost(uint64, tag = 3)]
    pub term: u64,
    /// Of a quorate cluster that is being followed, or 0.
    #[prost(fixed64, tag = 4)]
    pub birth: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Promotion {
    #[prost(fixed64, tag = 1)]
    pub token: u64,
    /// The source's last revision, if it is fenced and has been drained.
    #[prost(int64, optional, tag = 2)]
    pub drained: Option<i64>,
    #[prost(uint64, tag = 3)]
    pub in_step_unix_ms: u64,
}
