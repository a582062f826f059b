//! The latest changes, which waits read from.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use prost::{Enumeration, Message};

use super::{KeyRefusal, Node, Problem, Store, is_hidden, tree::below};

const MOST_EVENTS: usize = 1000;
/// Every checkpoint holds the window, so large values shorten it.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Action {
    Set = 0,
    Create = 1,
    Update = 2,
    CompareAndSwap = 3,
    Delete = 4,
    CompareAndDelete = 5,
    Expire = 6,
}

impl Action {
    pub(super) const COUNT: usize = 7;
}

#[derive(Clone, PartialEq, Message)]
pub struct Event {
    #[prost(enumeration = "Action", tag = 1)]
    pub action: i32,
    /// Its `modified` is the event's index.
    #[prost(message, required, tag = 2)]
    pub node: Node,
    #[prost(message, optional, tag = 3)]
    pub previous: Option<Node>,
    /// The store's clock at the time.
    #[prost(uint64, tag = 4)]
    pub clock_ms: u64,
    /// A refresh takes an index, but wakes nobody.
    #[prost(bool, tag = 5)]
    pub is_refresh: bool,
}

impl Event {
    pub fn index(&self) -> u64 {
        self.node.modified
    }

    /// About how much it holds.
    pub fn bytes(&self) -> usize {
        self.node.bytes() + self.previous.as_ref().map_or(0, Node::bytes)
    }
}

/// What a wait is for.
pub struct Interest {
    pub key: Bytes,
    pub recursive: bool,
}

impl Interest {
    fn covers(&self, event: &Event) -> bool {
        let changed = &event.node.key;
        let is_inside = || self.recursive && below(&self.key, changed).is_some_and(|rest| !is_hidden(rest));
        let takes_key_along =
            || matches!(event.action(), Action::Delete | Action::Expire) && event.node.is_directory;
        !event.is_refresh
            && (*changed == self.key
                || is_inside()
                || (takes_key_along() && below(changed, &self.key).is_some()))
    }
}

#[derive(Clone, Default)]
pub(super) struct Window {
    by_index: OrdMap<u64, Arc<Event>>,
    bytes: usize,
}

impl Window {
    pub(super) fn push(&mut self, event: Arc<Event>) {
        self.bytes += event.bytes();
        self.by_index.insert(event.index(), event);
        while (self.by_index.len() > MOST_EVENTS || (self.bytes > MOST_BYTES && self.by_index.len() > 1))
            && let Some((index, bytes)) =
                self.by_index.get_min().map(|(index, event)| (*index, event.bytes()))
        {
            self.by_index.remove(&index);
            self.bytes -= bytes;
        }
    }

    pub(super) fn since(&self, index: u64) -> impl Iterator<Item = &Arc<Event>> {
        self.by_index.range(index..).map(|(_, event)| event)
    }
}

impl Store {
    /// The first event of interest at or after `index`, if it has happened yet.
    pub fn first_event(&self, interest: &Interest, index: u64) -> Result<Option<&Arc<Event>>, KeyRefusal> {
        let oldest = self.window.by_index.get_min().map_or(0, |(oldest, _)| *oldest);
        // Nothing came before the very first event, so nothing has been cleared while that is held.
        if index < oldest && oldest > super::FIRST_INDEX + 1 {
            let cause = format!("the requested history has been cleared [{oldest}/{index}]");
            return Err(self.refuse(Problem::EventsCleared, cause));
        }
        Ok(self.window.since(index).find(|event| interest.covers(event)))
    }
}
