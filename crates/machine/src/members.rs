//! The members as clients see them. Raft's own membership follows this list.

use std::fmt;

use prost::Message;

use crate::{Found, Publish, Refusal};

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
            (self.birth, self.list) = (found.birth, found.members);
            self.list.sort_by_key(|member| member.id);
        }
    }

    pub(crate) fn publish(&mut self, publish: Publish) -> Result<(), Refusal> {
        let member = self.get_mut(publish.member)?;
        (member.name, member.client_urls) = (publish.name, publish.client_urls);
        Ok(())
    }
}
