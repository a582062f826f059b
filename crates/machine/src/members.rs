//! The members as clients see them. Raft's own membership follows this list.

use std::fmt;

use prost::Message;

use crate::{Admission, Found, MemberChange, Publish, Refusal};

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
}

impl Members {
    pub fn get(&self, id: MemberId) -> Option<&Member> {
        self.list.iter().find(|member| member.id == id.0)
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
        if self.get(MemberId(member.id)).is_some() || self.removed.contains(&member.id) {
            return Err(Refusal::MemberExists);
        }
        self.check_urls(&member)?;
        if member.is_learner && (self.list.len() - self.voters().count()) as u64 >= most_learners {
            return Err(Refusal::TooManyLearners);
        }
        self.list.insert(self.list.partition_point(|other| other.id < member.id), member);
        Ok(())
    }

    pub(crate) fn remove(&mut self, MemberChange { id, strict }: MemberChange) -> Result<(), Refusal> {
        self.check_removal(MemberId(id), strict)?;
        self.list.retain(|member| member.id != id);
        self.removed.push(id);
        Ok(())
    }

    pub(crate) fn change_peer_urls(&mut self, moved: Member) -> Result<(), Refusal> {
        self.get_mut(moved.id)?;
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
        self.get_mut(id)?.is_learner = false;
        Ok(())
    }

    fn check_urls(&self, member: &Member) -> Result<(), Refusal> {
        let mut taken =
            self.list.iter().filter(|other| other.id != member.id).flat_map(|other| &other.peer_urls);
        if taken.any(|url| member.peer_urls.contains(url)) { Err(Refusal::PeerUrlExists) } else { Ok(()) }
    }

    pub(crate) fn publish(&mut self, publish: Publish) -> Result<(), Refusal> {
        let member = self.get_mut(publish.member)?;
        (member.name, member.client_urls) = (publish.name, publish.client_urls);
        Ok(())
    }
}

impl Member {
    /// One that was added has no name until it runs.
    pub fn has_started(&self) -> bool {
        !self.name.is_empty()
    }
}

fn require_started_majority<'a>(voters: impl Iterator<Item = &'a Member>) -> Result<(), Refusal> {
    let lead: isize = voters.map(|voter| if voter.has_started() { 1 } else { -1 }).sum();
    if lead > 0 { Ok(()) } else { Err(Refusal::NotEnoughStarted) }
}
