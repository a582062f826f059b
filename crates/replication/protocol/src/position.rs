//! Where a log ends, and whom a member has voted for.

use crate::{
    ids::{LogIndex, RaftId, Term},
    message,
};

message! {
    /// Names one entry. Positions are ordered as Raft orders logs: by term, then by index.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub struct Position {
        1 => term: Term,
        2 => index: LogIndex,
    }
}

impl Position {
    pub const fn new(term: u64, index: u64) -> Self {
        Self { term: Term(term), index: LogIndex(index) }
    }

    /// A founder writes its first entry itself, in term 0.
    pub fn is_from_a_leader(self) -> bool {
        self.term > Term(0)
    }
}

impl From<quorate_wal::Position> for Position {
    fn from(quorate_wal::Position { term, index }: quorate_wal::Position) -> Self {
        Self::new(term, index)
    }
}

impl From<Position> for quorate_wal::Position {
    fn from(Position { term, index }: Position) -> Self {
        Self { term: term.0, index: index.0 }
    }
}

message! {
    #[derive(Copy, Eq)]
    pub struct Vote {
        1 => term: Term,
        2 => candidate: RaftId,
        /// The candidate is known to have won.
        3 => elected: bool,
    }
}

impl From<quorate_wal::Vote> for Vote {
    fn from(quorate_wal::Vote { term, candidate, elected }: quorate_wal::Vote) -> Self {
        Self { term: Term(term), candidate: RaftId(candidate), elected }
    }
}

impl From<Vote> for quorate_wal::Vote {
    fn from(Vote { term, candidate, elected }: Vote) -> Self {
        Self { term: term.0, candidate: candidate.0, elected }
    }
}
