//! The first message each way on a connection between members: who the sender is, and what it knows of its cluster.
//!
//! Members that are not running yet greet too, and make all their decisions from each other's greetings.

use bytes::Bytes;
use quorate_machine::{Level, Member, MemberId, Members};

use crate::{
    disk_key::DiskKey,
    ids::{Birth, ClusterId, LogIndex, Nonce, ReplicaSetId, StateDigest},
    message,
    position::Position,
};

/// The most members and URLs in a greeting, which is kept for a while before its sender is believed.
const MOST_ITEMS: usize = 4096;
/// How many times one seeker can be enlisted, and dropped for not showing up.
const IDS_PER_SEEKER: u64 = 1 << 16;

message! {
    pub struct Hello {
        /// `None` from a member that has no data and was told only to join.
        1 => cluster_id: Option<ClusterId>,
        2 => birth: Option<Birth>,
        /// `None` from a member that is not running yet. Such a connection ends after the greeting.
        3 => member: Option<MemberId>,
        4 => peer_urls: Vec<String>,
        /// Its cluster has had a leader, or it has data and has not looked yet.
        5 => founded: bool,
        6 => members: Vec<Member>,
        /// The entry that `members` is as of.
        7 => applied: LogIndex,
        /// The state that its cluster starts from, unless that is the empty one.
        8 => founded_on: Option<StateDigest>,
        /// From a member that is starting on a folder which etcd has run on.
        9 => takeover_vote: Option<TakeoverVote>,
        /// From a replica under `--discover`.
        10 => replica_set: Option<ReplicaSetId>,
        /// From such a replica that has no data.
        11 => seeker: Option<Seeker>,
        /// Only in an answer: the sender votes and has a leader, and the caller is neither too old for the cluster nor
        /// a seeker that the lookup leaves out.
        12 => is_serving: bool,
        /// The recoveries that its cluster has been through.
        13 => recoveries: Vec<Recovery>,
        /// The highest cluster level that its release knows.
        14 => highest_level: Level,
        /// The cluster level, as far as it has applied the log.
        15 => level: Level,
        /// From a member that is going to make calls: its [pass](crate::Passes) for the callee.
        16 => pass: Bytes,
        /// A second pass, made with the cluster's key if it has one.
        17 => cluster_pass: Bytes,
        18 => inquiry: Option<Inquiry>,
        /// In the answer to an inquiry: the digest of the pass that the sender shows to the asker.
        19 => pass_digest: Bytes,
        /// The sender is empty and its backup may not be, so nobody is to found an empty cluster.
        20 => objects_to_founding: bool,
        /// In the answer to an inquiry: the peer URLs that the sender has for its subject.
        21 => subject_urls: Vec<String>,
        /// The sender has been told to stop.
        22 => is_stopping: bool,
        /// Its [signature](crate::DiskKey) of `peer_urls`, unless those are stale or a mere default.
        23 => signature: Bytes,
        24 => stray: Option<Stray>,
        /// `peer_urls` are new at this start, so the others' lists may lack them.
        25 => has_moved: bool,
    }
}

/// Why two members cannot be of one cluster.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("cluster ID mismatch: it belongs to cluster {theirs} and this member to {ours}")]
    Cluster { ours: ClusterId, theirs: ClusterId },
    #[error(
        "it belongs to another cluster that was founded with the same flags; after `quorate restore`, start all but \
         one on empty folders, and after `quorate recover`, move aside those of the side that you give up"
    )]
    Birth,
    #[error(
        "it and this member were not restored from the same snapshot with the same options; after `quorate restore`, \
         start all but one on empty folders"
    )]
    InitialState,
}

impl Hello {
    /// What either side does not know yet is no mismatch.
    pub fn mismatch(&self, theirs: &Self) -> Option<Mismatch> {
        if let Some((ours, theirs)) =
            self.cluster_id.zip(theirs.cluster_id).filter(|(ours, theirs)| ours != theirs)
        {
            return Some(Mismatch::Cluster { ours, theirs });
        }
        if self.founded_on != theirs.founded_on && !self.is_blank() && !theirs.is_blank() {
            return Some(Mismatch::InitialState);
        }
        self.birth.zip(theirs.birth).is_some_and(|(ours, theirs)| ours != theirs).then_some(Mismatch::Birth)
    }

    /// Whether the sender could join a cluster on any initial state: it has no data, or cannot read whose data it has.
    fn is_blank(&self) -> bool {
        self.member.is_none() && self.founded_on.is_none() && (!self.founded || self.cluster_id.is_none())
    }

    pub fn is_too_long(&self) -> bool {
        let members = self.members.iter().map(|member| 1 + member.peer_urls.len() + member.client_urls.len());
        members.sum::<usize>() + self.peer_urls.len() + self.subject_urls.len() + self.recoveries.len()
            > MOST_ITEMS
    }

    /// Whether it is of a cluster that has had a leader. A member that has only taken its seat has no list yet.
    pub fn has_been_led(&self) -> bool {
        self.founded && !self.members.is_empty()
    }

    /// Whether it is from the folder that a member left behind when it moved, which has that member's vote and an old log.
    /// `members` are as of `applied`. A sender that is further along may have moved back since.
    pub fn is_left_over(&self, members: &Members, applied: LogIndex) -> bool {
        let Some(member) = self.member.filter(|_| !self.has_moved && self.applied < applied) else {
            return false;
        };
        members.has_left(member, &self.peer_urls)
            && self.listed(member).is_some_and(|it| members.has_left(member, &it.peer_urls))
    }

    /// Whether its sender's disk has signed `peer_urls`. `None` where that disk's key is not known.
    pub fn is_signed(&self, members: &Members) -> Option<bool> {
        Some(DiskKey::has_signed(members.public_key(self.member?)?, &self.peer_urls, &self.signature))
    }

    pub fn listed(&self, member: MemberId) -> Option<&Member> {
        self.members.iter().find(|listed| listed.id == member.0)
    }

    pub fn listed_at(&self, peer_urls: &[String]) -> Option<&Member> {
        self.members.iter().find(|listed| listed.peer_urls == peer_urls)
    }

    /// The sender's URLs for a message, cut short, since anybody may have sent them.
    pub fn address(&self) -> String {
        format!("{:.200}", self.peer_urls.join(","))
    }
}

message! {
    /// What a member wants to know before it believes a caller.
    #[derive(Copy)]
    pub struct Inquiry {
        1 => asker: MemberId,
        /// The member that the caller claims to be.
        2 => subject: Option<MemberId>,
    }
}

message! {
    /// From a member that is alone in its cluster, though its flags name several.
    #[derive(Copy)]
    pub struct Stray {
        /// The cluster that its flags describe.
        1 => flags_cluster_id: ClusterId,
        2 => revision: u64,
    }
}

message! {
    /// One run of `quorate recover`, by which the members that were lost know to give way.
    #[derive(Copy)]
    pub struct Recovery {
        1 => former_birth: Option<Birth>,
        /// Only release 0.1 reads it.
        2 => unix_ms: u64,
        /// Where the survivor's log ended. `None` from release 0.1.
        3 => kept: Option<Position>,
    }
}

message! {
    /// A member's part in choosing whose etcd log a takeover goes on from. It is on disk before any peer is told.
    #[derive(Copy)]
    pub struct TakeoverVote {
        1 => member: MemberId,
        /// Of etcd's log.
        2 => log_end: Position,
        3 => is_voter: bool,
        4 => backs: Candidacy,
        /// The member has had data of its own since, so etcd's files are stale.
        5 => is_spent: bool,
    }
}

message! {
    #[derive(Copy)]
    pub struct Candidacy {
        1 => member: MemberId,
        /// Drawn anew each time the member stands, so that a backer who may be leaving is not counted.
        2 => attempt: Nonce,
    }
}

message! {
    /// A replica without data, which looks for a cluster or for others to found one with.
    pub struct Seeker {
        /// Random, and the same for as long as the process runs. The lowest founds.
        1 => rank: Nonce,
        /// The first of the member ids that it answers to.
        2 => id: MemberId,
        3 => name: String,
        /// The rank of the seeker that it would found a cluster with.
        4 => backs: Option<Nonce>,
        /// A cluster that it founded would be a second one, whatever has become of the first.
        5 => has_seen_cluster: bool,
    }
}

impl Seeker {
    /// The same seeker under the first of its ids that can still be listed.
    pub fn without_removed_ids(self, members: &Members) -> Option<Self> {
        let mut ids = (0..IDS_PER_SEEKER).map(|offset| self.id.0.wrapping_add(offset));
        Some(Self { id: MemberId(ids.find(|id| !members.removed.contains(id))?), ..self })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.rank, self.id, &self.name) == (other.rank, other.id, &other.name)
    }

    /// Whether that record was made for this seeker.
    pub fn is(&self, member: &Member) -> bool {
        member.id.wrapping_sub(self.id.0) < IDS_PER_SEEKER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_both_sides_know_can_differ() {
        let running = |cluster, birth, digest: Option<u64>| Hello {
            cluster_id: Some(ClusterId(cluster)),
            birth: Birth::known(birth),
            member: Some(MemberId(1)),
            founded_on: digest.map(StateDigest),
            ..Hello::default()
        };
        let ours = running(1, 5, Some(9));
        assert_eq!(ours.mismatch(&Hello::default()), None);
        assert_eq!(ours.mismatch(&running(1, 0, Some(9))), None);
        assert_eq!(ours.mismatch(&running(1, 6, Some(9))), Some(Mismatch::Birth));
        assert_eq!(ours.mismatch(&running(1, 5, None)), Some(Mismatch::InitialState));
        assert!(matches!(ours.mismatch(&running(2, 5, Some(9))), Some(Mismatch::Cluster { .. })));
    }

    #[test]
    fn a_greeting_that_would_take_much_memory_is_too_long() {
        let with = |count| Hello { members: vec![Member::default(); count], ..Hello::default() };
        assert!(!with(MOST_ITEMS).is_too_long() && with(MOST_ITEMS + 1).is_too_long());
    }
}
