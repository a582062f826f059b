//! The cluster level that each message needs. [`Writer::push`](super::framing::Writer::push) holds back any above its
//! connection's.
//!
//! The match names every variant and field, so that a new one does not compile until it has a level.

use quorate_machine::Level;

use super::wire::{
    Append, Appended, Ballot, Body, Canvass, Fingerprint, Handover, HashQuery, Hashed, Proposal, Snapshot,
    Standing,
};

impl Body {
    /// The lowest level at which every member understands all of it. The commands inside have their own gate.
    pub(super) fn level(&self) -> Level {
        match self {
            // A greeting comes before the level is known, and reports are only shown to people. So a field may be
            // added to these at any level, provided that a member which ignores it does no harm.
            Self::Hello(_) | Self::Duties(_) | Self::Question(_) | Self::Answer(_) => Level::ONE,
            Self::Append(Append {
                to: _,
                vote: _,
                previous: _,
                entries: _,
                committed: _,
                has_lost_majority: _,
            })
            | Self::Appended(Appended { matching: _ })
            | Self::Conflict(_)
            | Self::CurrentVote(_)
            | Self::Canvass(Canvass { to: _, vote: _, last: _, trial: _, handover: _ })
            | Self::Ballot(Ballot { vote: _, last: _, granted: _ })
            | Self::Handover(Handover { to: _, vote: _, successor: _, last: _ })
            | Self::Done(())
            | Self::Propose(Proposal { term: _, batch: _ })
            | Self::ConfirmRead(Standing { raft_id: _, term: _ })
            | Self::ReadIndex(_)
            | Self::WantSeat(_)
            | Self::Snapshot(Snapshot { to: _, vote: _, manifest: _ })
            | Self::Chunk(_)
            | Self::Ping(())
            | Self::IsInSync(_)
            | Self::CallBack(())
            | Self::HashQuery(HashQuery { revision: _, of_compaction: _ })
            | Self::Hashed(Hashed { hash: _, compacted: _ })
            | Self::FingerprintAt(_)
            | Self::Fingerprint(Fingerprint { hash: _, term: _ })
            | Self::AskStanding(())
            | Self::Standing(Standing { raft_id: _, term: _ })
            | Self::AskDuties(())
            | Self::Recovering(_) => Level::ONE,
            Self::IsReleased(()) => Level::TWO,
        }
    }
}
