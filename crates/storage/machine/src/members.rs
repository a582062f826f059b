//! The members as clients see them. Raft's own membership follows this list.

use std::fmt;

use prost::Message;

use crate::{Refusal, refusal::require};

/// Members send each other the list when they connect, in a greeting of at most 1 MiB.
const LONGEST_LIST_BYTES: usize = 256 << 10;

/// A member's public id. It stays the same when the member's disk is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub u64);

impl fmt::Display for MemberId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:x}", self.0)
    }
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Member {
    #[prost(fixed64, tag = 1)]
    pub id: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, repeated, tag = 3)]
    pub peer_urls: Vec<String>,
    /// Empty until the member has started.
    #[prost(string, repeated, tag = 4)]
    pub client_urls: Vec<String>,
    #[prost(bool, tag = 5)]
    pub is_learner: bool,
    /// A learner that the leader promotes once it has caught up.
    #[prost(bool, tag = 6)]
    pub is_enlisted: bool,
    /// The member that is removed when this one is promoted, or 0.
    #[prost(fixed64, tag = 7)]
    pub replaces: u64,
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

/// What a member says of itself once it runs.
#[derive(Clone, PartialEq, Message)]
pub struct Publish {
    #[prost(fixed64, tag = 1)]
    pub member: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, repeated, tag = 3)]
    pub client_urls: Vec<String>,
    /// Empty leaves them as they are.
    #[prost(string, repeated, tag = 4)]
    pub peer_urls: Vec<String>,
    /// The key of its disk. Empty leaves it as it is.
    #[prost(bytes = "vec", tag = 5)]
    pub public_key: Vec<u8>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Members {
    /// Drawn at random when the cluster is founded, and 0 until then. It tells apart two clusters that
    /// were founded with the same flags, and so have the same cluster id.
    #[prost(fixed64, tag = 1)]
    pub birth: u64,
    /// Sorted by id.
    #[prost(message, repeated, tag = 2)]
    pub list: Vec<Member>,
    /// These may never come back.
    #[prost(fixed64, repeated, tag = 3)]
    pub removed: Vec<u64>,
    /// By member id, for those that have published a key.
    #[prost(btree_map = "fixed64, message", tag = 4)]
    pub movers: std::collections::BTreeMap<u64, Mover>,
}

const MOST_FORMER_URLS: usize = 16;

/// What the others know of a member that may move by itself.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Mover {
    /// It signs its new peer URLs with this.
    #[prost(bytes = "vec", tag = 1)]
    pub public_key: Vec<u8>,
    /// Where it has moved from, the latest first. A copy of its folder may have been left there.
    #[prost(string, repeated, tag = 2)]
    pub former_urls: Vec<String>,
}

impl Members {
    pub fn get(&self, id: MemberId) -> Option<&Member> {
        self.list.iter().find(|member| member.id == id.0)
    }

    /// Its id, where it has yet to start or is no longer a member.
    pub fn name_of(&self, id: MemberId) -> String {
        self.get(id)
            .map(|member| member.name.clone())
            .filter(|name| !name.is_empty())
            .unwrap_or(id.to_string())
    }

    fn get_mut(&mut self, id: u64) -> Result<&mut Member, Refusal> {
        self.list.iter_mut().find(|member| member.id == id).ok_or(Refusal::MemberNotFound)
    }

    pub(crate) fn found(&mut self, found: Found) {
        if self.birth == 0 {
            self.refound(found);
        }
    }

    pub(crate) fn refound(&mut self, found: Found) {
        (self.birth, self.list) = (found.birth, found.members);
        self.list.sort_by_key(|member| member.id);
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.list.iter().filter(|member| !member.is_learner)
    }

    pub fn successor_of(&self, id: u64) -> Option<&Member> {
        self.list.iter().find(|member| member.replaces == id)
    }

    /// Those that will vote once all who are enlisted have caught up.
    pub fn staff(&self) -> impl Iterator<Item = &Member> {
        let will_vote = |member: &&Member| !member.is_learner || member.is_enlisted;
        self.list.iter().filter(will_vote).filter(|member| self.successor_of(member.id).is_none())
    }

    /// The strict check: a lone member may grow, and otherwise a majority must have started.
    pub fn check_addition(&self, newcomer: &Member) -> Result<(), Refusal> {
        let is_free = newcomer.is_learner || self.voters().count() == 1;
        if is_free { Ok(()) } else { require_started_majority(self.voters().chain([newcomer])) }
    }

    /// Even when not `strict`, some voter that has started must remain.
    pub fn check_removal(&self, id: MemberId, strict: bool) -> Result<(), Refusal> {
        let mut remaining = self.voters().filter(|voter| voter.id != id.0);
        match self.get(id).ok_or(Refusal::MemberNotFound)? {
            member if member.is_learner => Ok(()),
            _ if strict => require_started_majority(remaining),
            _ => remaining.any(Member::has_started).then_some(()).ok_or(Refusal::NotEnoughStarted),
        }
    }

    pub(crate) fn add(
        &mut self,
        Admission { member, strict, most_learners }: Admission,
    ) -> Result<(), Refusal> {
        if strict {
            self.check_addition(&member)?;
        }
        require(!self.has_had(member.id), Refusal::MemberExists)?;
        self.check_room(&member)?;
        self.check_urls(&member)?;
        let learners = self.list.iter().filter(|other| other.is_learner && !other.is_enlisted);
        require(!member.is_learner || (learners.count() as u64) < most_learners, Refusal::TooManyLearners)?;
        self.insert(member);
        Ok(())
    }

    /// The checks are for askers that have decided at the same time.
    pub(crate) fn enlist(&mut self, Enlistment { member, size }: Enlistment) -> Result<(), Refusal> {
        require(member.id != 0 && !self.has_had(member.id), Refusal::MemberExists)?;
        let has_place = match member.replaces {
            0 => size == 0 || (self.staff().count() as u64) < size,
            old => {
                self.get(MemberId(old)).is_some_and(|old| !old.is_enlisted)
                    && self.successor_of(old).is_none()
            }
        };
        let is_namesake =
            |other: &Member| other.has_started() && other.name == member.name && other.id != member.replaces;
        require(has_place && !self.list.iter().any(is_namesake), Refusal::PlaceTaken)?;
        self.check_room(&member)?;
        // Replicas pass their addresses on to each other, and are told apart by their ids.
        let old = member.replaces;
        let ousts =
            size == 0 && self.get(MemberId(old)).is_some_and(|old| old.shares_a_url(&member.peer_urls));
        if size == 0 {
            self.check_urls(&Member { id: old, ..member.clone() })?;
        }
        if ousts {
            self.check_removal(MemberId(old), true)?;
        }
        self.insert(Member { is_learner: true, is_enlisted: true, ..member });
        if ousts {
            self.strike_off(old);
        }
        Ok(())
    }

    /// Now or ever.
    pub fn has_had(&self, id: u64) -> bool {
        self.get(MemberId(id)).is_some() || self.removed.contains(&id)
    }

    fn insert(&mut self, member: Member) {
        self.list.insert(self.list.partition_point(|other| other.id < member.id), member);
    }

    fn strike_off(&mut self, id: u64) {
        self.list.retain(|member| member.id != id);
        self.list.iter_mut().filter(|member| member.replaces == id).for_each(|member| member.replaces = 0);
        self.removed.push(id);
    }

    pub(crate) fn remove(&mut self, MemberChange { id, strict }: MemberChange) -> Result<(), Refusal> {
        self.check_removal(MemberId(id), strict)?;
        self.strike_off(id);
        Ok(())
    }

    pub(crate) fn change_peer_urls(&mut self, moved: Member) -> Result<(), Refusal> {
        self.get_mut(moved.id)?;
        self.check_room(&moved)?;
        self.check_urls(&moved)?;
        self.get_mut(moved.id)?.peer_urls = moved.peer_urls;
        Ok(())
    }

    pub(crate) fn promote(&mut self, MemberChange { id, strict }: MemberChange) -> Result<(), Refusal> {
        if !self.get_mut(id)?.is_learner {
            return Err(Refusal::NotLearner);
        }
        if strict {
            require_started_majority(
                self.list.iter().filter(|member| !member.is_learner || member.id == id),
            )?;
        }
        let member = self.get_mut(id)?;
        (member.is_learner, member.is_enlisted) = (false, false);
        if let old @ 1.. = member.replaces {
            self.strike_off(old);
        }
        Ok(())
    }

    fn check_room(&self, member: &Member) -> Result<(), Refusal> {
        let bytes: usize = self.list.iter().chain([member]).map(Member::encoded_len).sum();
        require(bytes <= LONGEST_LIST_BYTES, Refusal::ListTooLong)
    }

    fn check_urls(&self, member: &Member) -> Result<(), Refusal> {
        let mut others = self.list.iter().filter(|other| other.id != member.id);
        require(!others.any(|other| other.shares_a_url(&member.peer_urls)), Refusal::PeerUrlExists)
    }

    /// Only of a member that is listed.
    pub fn public_key(&self, id: MemberId) -> Option<&[u8]> {
        self.get(id).and(self.movers.get(&id.0)).map(|mover| &mover.public_key[..])
    }

    /// Whether that member has moved away from these URLs.
    pub fn has_left(&self, id: MemberId, peer_urls: &[String]) -> bool {
        let former = self.movers.get(&id.0).map_or(&[][..], |mover| &mover.former_urls);
        self.get(id).is_some_and(|member| !member.shares_a_url(peer_urls))
            && peer_urls.iter().any(|url| former.contains(url))
    }

    pub(crate) fn publish(&mut self, publish: Publish) -> Result<(), Refusal> {
        let member = self.get_mut(publish.member)?;
        (member.name, member.client_urls) = (publish.name, publish.client_urls);
        if !publish.peer_urls.is_empty() {
            let left = std::mem::replace(&mut member.peer_urls, publish.peer_urls);
            if let Some(Mover { former_urls, .. }) = self.movers.get_mut(&publish.member) {
                former_urls.retain(|url| !left.contains(url));
                former_urls.splice(..0, left);
                former_urls.truncate(MOST_FORMER_URLS);
            }
        }
        if !publish.public_key.is_empty() {
            self.movers.retain(|id, _| self.list.iter().any(|member| member.id == *id));
            self.movers.entry(publish.member).or_default().public_key = publish.public_key;
        }
        Ok(())
    }
}

impl Member {
    /// One that was added has no name until it runs.
    pub fn has_started(&self) -> bool {
        !self.name.is_empty()
    }

    pub fn shares_a_url(&self, peer_urls: &[String]) -> bool {
        self.peer_urls.iter().any(|url| peer_urls.contains(url))
    }
}

fn require_started_majority<'a>(voters: impl Iterator<Item = &'a Member>) -> Result<(), Refusal> {
    let lead: isize = voters.map(|voter| if voter.has_started() { 1 } else { -1 }).sum();
    if lead > 0 { Ok(()) } else { Err(Refusal::NotEnoughStarted) }
}
