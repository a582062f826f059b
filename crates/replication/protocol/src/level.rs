//! The cluster level that each message needs, and who is too old for a cluster.
//!
//! A connection holds back any message above its level. The match here names every variant and field, so that a new
//! one does not compile until it has a level.

use quorate_machine::Level;
use quorate_planted::planted;

use crate::{
    greeting::Hello,
    messages::{
        Append, Appended, Body, Fingerprint, HashQuery, Hashed, RequestVote, SnapshotOffer, SyncedTerm,
        TransferLeadership, VoteResponse,
    },
    proposal::Proposal,
};

impl Body {
    /// The lowest level at which every member understands all of it. The commands inside have their own gate.
    pub fn level(&self) -> Level {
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
            | Self::RequestVote(RequestVote { to: _, vote: _, last: _, is_pre_vote: _, is_transfer: _ })
            | Self::VoteResponse(VoteResponse { vote: _, last: _, granted: _ })
            | Self::TransferLeadership(TransferLeadership { to: _, vote: _, successor: _, last: _ })
            | Self::Done(())
            | Self::Propose(Proposal { term: _, batch: _ })
            | Self::ConfirmRead(SyncedTerm { raft_id: _, term: _ })
            | Self::ReadIndex(_)
            | Self::WantSeat(_)
            | Self::Snapshot(SnapshotOffer { to: _, vote: _, manifest: _ })
            | Self::Chunk(_)
            | Self::Ping(())
            | Self::IsInSync(_)
            | Self::CallBack(())
            | Self::HashQuery(HashQuery { revision: _, of_compaction: _ })
            | Self::Hashed(Hashed { hash: _, compacted: _ })
            | Self::FingerprintAt(_)
            | Self::Fingerprint(Fingerprint { hash: _, term: _ })
            | Self::AskTerm(())
            | Self::SyncedTerm(SyncedTerm { raft_id: _, term: _ })
            | Self::AskDuties(())
            | Self::Recovering(_) => Level::ONE,
            Self::IsReleased(()) => Level::TWO,
        }
    }
}

/// Why another member is refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error(
    "its quorate is too old: it knows cluster levels up to {highest}, and the cluster has risen to level {level}; \
     run the other members' release on it"
)]
pub struct TooOld {
    highest: Level,
    level: Level,
}

impl TooOld {
    /// Whether a member that knows levels up to `highest` may take part in a cluster at `level`.
    pub fn check(highest: Level, level: Level) -> Result<(), Self> {
        if highest >= level || planted!("admit-below-the-level") {
            Ok(())
        } else {
            Err(Self { highest, level })
        }
    }
}

/// Why this member must stop.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error(
    "this quorate is too old: it knows cluster levels up to {highest}, and the cluster has risen to level {level}; run \
     the other members' release"
)]
pub struct Outdated {
    highest: Level,
    level: Level,
}

impl Outdated {
    /// Fails where `theirs`, an answer from this member's own cluster, shows a level that this member does not know.
    pub fn check(ours: &Hello, theirs: &Hello) -> Result<(), Self> {
        let (highest, level) = (ours.highest_level, theirs.level);
        // Release 0.1 does not read the level, so a simulated member that stands for it must not either.
        if highest >= level || highest == Level::ONE { Ok(()) } else { Err(Self { highest, level }) }
    }
}
