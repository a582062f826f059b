//! The v2 store: a tree of keys with an index, events and users of its own, apart from v3's.

mod auth;
mod events;
mod keys;
mod refusal;
#[cfg(test)]
mod tests;
mod tree;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

pub use auth::{Access, Auth, AuthRefusal, AuthReply, Names, Permissions, RoleChange, User, UserChange};
use bytes::Bytes;
pub use events::{Action, Event, Interest};
pub use keys::Write;
use prost::{Message, Oneof};
pub use refusal::{KeyRefusal, Problem};
pub use tree::{Expiry, MOST_LEVELS, Node, Tree, is_hidden};

use self::events::Window;
use crate::STEPS_IN_FLIGHT;

/// Where a new etcd of one member stands. Clients take an index of 0 for none at all.
const FIRST_INDEX: u64 = 3;

/// Tags are part of the stored format.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Change", tags = "1, 2, 3, 4, 5, 6")]
    pub change: Option<Change>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Change {
    #[prost(message, tag = 1)]
    Key(Write),
    #[prost(message, tag = 2)]
    PutUser(UserChange),
    #[prost(string, tag = 3)]
    DeleteUser(String),
    #[prost(message, tag = 4)]
    PutRole(RoleChange),
    #[prost(string, tag = 5)]
    DeleteRole(String),
    #[prost(bool, tag = 6)]
    EnableAuth(bool),
}

pub enum Answer {
    Key(Result<Arc<Event>, KeyRefusal>),
    Auth(Result<AuthReply, AuthRefusal>),
}

/// How many writes of one kind the cluster has applied.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Tally {
    #[prost(uint64, tag = 1)]
    pub succeeded: u64,
    #[prost(uint64, tag = 2)]
    pub failed: u64,
}

/// The keys whose time started in one step of the clock.
#[derive(Clone, PartialEq, Message)]
struct Fresh {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    keys: Vec<Bytes>,
}

/// A clone shares nearly all its memory with the original, so readers never hold up the applier.
#[derive(Clone)]
pub struct Store {
    /// Rises by one with each event.
    index: u64,
    /// Moves with the lease clock, but only while some key has a TTL.
    clock_ms: u64,
    tree: Tree,
    window: Window,
    auth: Arc<Auth>,
    /// By [`Action`].
    tallies: [Tally; Action::COUNT],
    /// Newest first.
    fresh: [Fresh; STEPS_IN_FLIGHT],
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Saved {
    #[prost(uint64, tag = 1)]
    index: u64,
    #[prost(uint64, tag = 2)]
    clock_ms: u64,
    #[prost(message, repeated, tag = 3)]
    nodes: Vec<Node>,
    #[prost(message, repeated, tag = 4)]
    events: Vec<Event>,
    #[prost(message, required, tag = 5)]
    auth: Auth,
    #[prost(message, repeated, tag = 6)]
    tallies: Vec<Tally>,
    #[prost(message, repeated, tag = 7)]
    fresh: Vec<Fresh>,
}

impl Store {
    pub fn index(&self) -> u64 {
        self.index
    }

    /// What an [`Expiry`] is measured against.
    pub fn clock_ms(&self) -> u64 {
        self.clock_ms
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn auth(&self) -> &Arc<Auth> {
        &self.auth
    }

    pub fn tally(&self, action: Action) -> Tally {
        self.tallies[action as usize]
    }

    /// Whether there is any key, user or role.
    pub fn has_content(&self) -> bool {
        self.tree.nodes().next().is_some() || *self.auth != Auth::default()
    }

    /// Whether the keys, users and roles are the same, given that one of the two grew from the other.
    pub(crate) fn is_unchanged_from(&self, older: &Self) -> bool {
        self.index == older.index && self.auth == older.auth
    }

    /// `unix_ms` is the time that the leader logged. It is only ever shown.
    pub(crate) fn apply(&mut self, change: Change, unix_ms: u64) -> Answer {
        Answer::Auth(match change {
            Change::Key(write) => return Answer::Key(self.write(write, unix_ms)),
            Change::PutUser(user) => Arc::make_mut(&mut self.auth).put_user(user),
            Change::DeleteUser(name) => Arc::make_mut(&mut self.auth).delete_user(name),
            Change::PutRole(role) => Arc::make_mut(&mut self.auth).put_role(role),
            Change::DeleteRole(name) => Arc::make_mut(&mut self.auth).delete_role(name),
            Change::EnableAuth(on) => Arc::make_mut(&mut self.auth).enable(on),
        })
    }

    /// How far the clock has to move before a key ends.
    pub(crate) fn next_expiry(&self) -> Option<Duration> {
        self.tree.next_to_end().map(|(end_ms, _)| Duration::from_millis(end_ms.saturating_sub(self.clock_ms)))
    }

    /// As with leases, the time of a slow commit is given back to the keys that may have been in it.
    pub(crate) fn advance_clock(self: &mut Arc<Self>, step_ms: u64, commit_ms: u64) {
        if self.next_expiry().is_none() && self.fresh.iter().all(|step| step.keys.is_empty()) {
            return;
        }
        let store = Arc::make_mut(self);
        store.clock_ms += step_ms;
        if commit_ms > 0 {
            let keys: BTreeSet<&Bytes> = store.fresh.iter().flat_map(|step| &step.keys).collect();
            keys.into_iter().for_each(|key| store.tree.delay_end(key, commit_ms));
        }
        store.fresh.rotate_right(1);
        store.fresh[0].keys.clear();
    }

    /// Removes up to `most` of the keys whose time is over.
    pub(crate) fn expire(self: &mut Arc<Self>, most: usize) {
        for _ in 0..most {
            let due = self.tree.next_to_end().filter(|(end_ms, _)| *end_ms <= self.clock_ms);
            let Some(node) = due.map(|(_, node)| node.clone()) else { break };
            let store = Arc::make_mut(self);
            store.remove(Action::Expire, node);
            store.tallies[Action::Expire as usize].succeeded += 1;
        }
    }

    pub(crate) fn save(&self) -> Saved {
        Saved {
            index: self.index,
            clock_ms: self.clock_ms,
            nodes: self.tree.nodes().cloned().collect(),
            events: self.window.since(0).map(|event| Event::clone(event)).collect(),
            auth: Auth::clone(&self.auth),
            tallies: self.tallies.into(),
            fresh: self.fresh.to_vec(),
        }
    }

    pub(crate) fn restore(saved: Saved) -> Self {
        let mut store = Self {
            index: saved.index.max(FIRST_INDEX),
            clock_ms: saved.clock_ms,
            tree: Tree::default(),
            window: Window::default(),
            auth: Arc::new(saved.auth),
            tallies: std::array::from_fn(|action| saved.tallies.get(action).copied().unwrap_or_default()),
            fresh: std::array::from_fn(|step| saved.fresh.get(step).cloned().unwrap_or_default()),
        };
        saved.nodes.into_iter().for_each(|node| store.tree.insert(node));
        saved.events.into_iter().for_each(|event| store.window.push(Arc::new(event)));
        store
    }
}
