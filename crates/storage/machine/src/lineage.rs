//! Which cluster of a succession this is, and whether it may take writes. `docs/guides/standby.md` has the reasons.

use prost::Message;
pub use quorate_proto::quoratepb::Role;
use quorate_store::Revision;

use crate::Refusal;

const START_OF_2026_UNIX_MS: u64 = 1_767_225_600_000;
/// More than a cluster writes, yet little enough that revisions keep to the 14 digits that Lua prints.
const REVISIONS_PER_MS: u64 = 100;
const LEAST_JUMP: i64 = 1_000_000;
const JUMP_WITHOUT_CLOCK: i64 = 1_000_000_000;

/// Where to go on from after writes beyond `last` may have been lost: above all that clients have seen.
///
/// It follows the clock, since adding a constant would give the same answer for the same `last` twice.
pub fn revision_after_loss(last: Revision, unix_ms: u64) -> Revision {
    let by_clock = unix_ms.saturating_sub(START_OF_2026_UNIX_MS).saturating_mul(REVISIONS_PER_MS);
    let by_clock = i64::try_from(by_clock).ok().filter(|revision| *revision > last.0 + LEAST_JUMP);
    Revision(by_clock.unwrap_or(last.0 + JUMP_WITHOUT_CLOCK))
}

/// The default is a cluster that has never had to do with another. Tags are part of the stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Lineage {
    #[prost(enumeration = "Role", tag = 1)]
    pub role: i32,
    /// The id that clients are shown in place of the cluster's own, or 0.
    #[prost(fixed64, tag = 2)]
    pub cluster_id: u64,
    /// How many promotions lie behind the data.
    #[prost(uint64, tag = 3)]
    pub epoch: u64,
    /// The highest epoch that another cluster is known to have, or may have taken.
    #[prost(uint64, tag = 4)]
    pub rival_epoch: u64,
    /// Added to the Raft term that clients are shown, which must not fall from one cluster to the next.
    #[prost(uint64, tag = 5)]
    pub term_offset: u64,
    /// The Raft term of the leader whose steps count.
    #[prost(uint64, tag = 6)]
    pub turn: u64,
    /// A standby that has never been seeded.
    #[prost(bool, tag = 7)]
    pub lacks_copy: bool,
    /// A standby whose source has shown another history, and may have lost what only this cluster holds.
    #[prost(bool, tag = 8)]
    pub is_estranged: bool,
    /// The token of the attempt that this cluster is fenced for, or 0.
    #[prost(fixed64, tag = 9)]
    pub fence: u64,
    #[prost(message, optional, tag = 10)]
    pub attempt: Option<Attempt>,
    /// The last few, newest last. They can never succeed, so their fences may be lifted at any time.
    #[prost(message, repeated, tag = 11)]
    pub abandoned: Vec<Abandoned>,
    #[prost(message, optional, tag = 12)]
    pub promoted: Option<Promoted>,
    /// The birth of the source that a standby last found to share its history, or 0. etcd has none.
    #[prost(fixed64, tag = 13)]
    pub source_birth: u64,
    /// A standby has followed this cluster, and so may be promoted while it is down. From level 2.
    #[prost(bool, tag = 14)]
    pub has_standby: bool,
}

/// A request to promote this cluster.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Attempt {
    #[prost(fixed64, tag = 1)]
    pub token: u64,
    #[prost(bool, tag = 2)]
    pub force: bool,
    /// Even where another cluster has been promoted in this one's place.
    #[prost(bool, tag = 3)]
    pub overrule: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Abandoned {
    #[prost(fixed64, tag = 1)]
    pub token: u64,
    /// Empty where only a change of leader was in the way.
    #[prost(string, tag = 2)]
    pub reason: String,
    /// It has not even tried to fence the source, so nothing is lost by forgetting it.
    #[prost(bool, tag = 3)]
    pub left_no_fence: bool,
}

/// The promotion that made this cluster the primary.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Promoted {
    #[prost(message, required, tag = 1)]
    pub attempt: Attempt,
    /// The last one that was copied.
    #[prost(int64, tag = 2)]
    pub revision: i64,
    #[prost(bool, tag = 3)]
    pub is_lossless: bool,
    /// When it last held all that its source did, or 0 if that is not known.
    #[prost(uint64, tag = 4)]
    pub in_step_unix_ms: u64,
    /// The old primary has been told, and takes no more writes.
    #[prost(bool, tag = 5)]
    pub is_announced: bool,
}

impl Lineage {
    /// The cluster id and the term that clients are shown, given the cluster's own.
    pub fn public_ids(&self, cluster_id: u64, term: u64) -> (u64, u64) {
        (if self.cluster_id == 0 { cluster_id } else { self.cluster_id }, term + self.term_offset)
    }

    /// Whether it is a primary that has never followed another.
    pub fn is_on_its_own(&self) -> bool {
        self.role() == Role::Primary && self.promoted.is_none()
    }

    pub fn highest_epoch(&self) -> u64 {
        self.epoch.max(self.rival_epoch)
    }

    pub(crate) fn check_writable(&self) -> Result<(), Refusal> {
        match self.role() {
            Role::Primary => Ok(()),
            Role::Standby => Err(Refusal::Standby),
            Role::Fenced => Err(Refusal::Fenced),
            Role::Superseded => Err(Refusal::Superseded),
        }
    }

    /// Behind a fence another cluster may be taking writes, so a read that must be current cannot be answered.
    pub fn check_readable(&self, serializable: bool) -> Result<(), Refusal> {
        match self.role() {
            Role::Standby if self.lacks_copy => Err(Refusal::NoCopy),
            Role::Fenced | Role::Superseded if !serializable => self.check_writable(),
            _ => Ok(()),
        }
    }

    /// Whether another cluster has been promoted past the data that this one holds.
    pub(crate) fn has_rival(&self) -> bool {
        self.rival_epoch > self.epoch
    }

    pub fn abandonment(&self, token: u64) -> Option<&Abandoned> {
        self.abandoned.iter().find(|abandoned| abandoned.token == token)
    }
}
