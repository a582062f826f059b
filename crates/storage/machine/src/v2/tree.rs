//! The keys and directories. A key is a clean path such as `/a/b`, and the root's is empty.

use std::ops::Bound::{Excluded, Unbounded};

use bytes::Bytes;
use imbl::{OrdMap, OrdSet};
use prost::Message;

use crate::leases::GRACE_MS;

/// Listings nest as deep as keys do, both in the server that writes them and in the client that parses them.
pub const MOST_LEVELS: usize = 128;
const NODE_OVERHEAD_BYTES: usize = 128;

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    /// `None` in a directory, and in what an event shows of a removed key.
    #[prost(bytes = "bytes", optional, tag = 2)]
    pub value: Option<Bytes>,
    #[prost(bool, tag = 3)]
    pub is_directory: bool,
    #[prost(uint64, tag = 4)]
    pub created: u64,
    #[prost(uint64, tag = 5)]
    pub modified: u64,
    #[prost(message, optional, tag = 6)]
    pub expiry: Option<Expiry>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Expiry {
    /// By the store's clock, which alone decides.
    #[prost(uint64, tag = 1)]
    pub deadline_ms: u64,
    /// When that will be if the cluster keeps its leader.
    #[prost(uint64, tag = 2)]
    pub unix_ms: u64,
    /// Added to the deadline, because the write was slow to commit.
    #[prost(uint64, tag = 3)]
    pub(super) delay_ms: u64,
}

impl Node {
    pub(super) fn directory(key: Bytes, index: u64) -> Self {
        Self { key, value: None, is_directory: true, created: index, modified: index, expiry: None }
    }

    pub(super) fn bytes(&self) -> usize {
        NODE_OVERHEAD_BYTES + self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }

    fn end(&self) -> Option<(u64, Bytes)> {
        self.expiry
            .map(|expiry| (expiry.deadline_ms.saturating_add(GRACE_MS + expiry.delay_ms), self.key.clone()))
    }
}

/// Whether any name in this part of a path begins with an underscore.
pub fn is_hidden(path: &[u8]) -> bool {
    path.windows(2).any(|pair| pair == b"/_")
}

pub(super) fn level(key: &[u8]) -> usize {
    key.iter().filter(|byte| **byte == b'/').count()
}

/// The rest of `key`, if it lies below `directory`.
pub(super) fn below<'a>(directory: &[u8], key: &'a [u8]) -> Option<&'a [u8]> {
    key.strip_prefix(directory).filter(|rest| rest.starts_with(b"/"))
}

/// From the top down, without the root.
pub(super) fn ancestors(key: &Bytes) -> impl Iterator<Item = Bytes> {
    (1..key.len()).filter(|end| key[*end] == b'/').map(|end| key.slice(..end))
}

/// Flat, so that nothing here recurses.
#[derive(Clone, Default)]
pub struct Tree {
    /// By level and key, which puts a directory's children side by side.
    nodes: OrdMap<(usize, Bytes), Node>,
    by_end: OrdSet<(u64, Bytes)>,
    bytes: usize,
}

impl Tree {
    /// In key order, hidden ones included.
    pub fn children(&self, directory: &[u8]) -> impl Iterator<Item = &Node> {
        self.descendants_at(level(directory) + 1, directory)
    }

    /// The child of `directory` that follows the key `after`, or its first.
    pub fn next_child(&self, directory: &[u8], after: Option<&Bytes>) -> Option<&Node> {
        let Some(after) = after else { return self.children(directory).next() };
        let level = level(after);
        let ((at, key), node) = self.nodes.range((Excluded((level, after.clone())), Unbounded)).next()?;
        (*at == level && below(directory, key).is_some()).then_some(node)
    }

    fn descendants_at(&self, level: usize, directory: &[u8]) -> impl Iterator<Item = &Node> {
        let prefix = Bytes::from([directory, b"/"].concat());
        let from_first = self.nodes.range((level, prefix.clone())..);
        from_first
            .take_while(move |((at, key), _)| *at == level && key.starts_with(&prefix))
            .map(|(_, node)| node)
    }

    pub(super) fn get(&self, key: &Bytes) -> Option<&Node> {
        self.nodes.get(&(level(key), key.clone()))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The node that ends first, and when.
    pub(super) fn next_to_end(&self) -> Option<(u64, &Node)> {
        let (end_ms, key) = self.by_end.get_min()?;
        Some((*end_ms, self.get(key)?))
    }

    /// Replaces a node of the same key, and leaves what is below it.
    pub(super) fn insert(&mut self, node: Node) {
        self.remove_one(&node.key);
        self.bytes += node.bytes();
        self.by_end.extend(node.end());
        self.nodes.insert((level(&node.key), node.key.clone()), node);
    }

    pub(super) fn delay_end(&mut self, key: &Bytes, delay_ms: u64) {
        let Some(mut node) = self.get(key).cloned() else { return };
        node.expiry.iter_mut().for_each(|expiry| expiry.delay_ms += delay_ms);
        self.insert(node);
    }

    /// With all that is below it.
    pub(super) fn remove(&mut self, key: &Bytes) {
        self.remove_one(key);
        for level in level(key) + 1.. {
            let keys: Vec<Bytes> = self.descendants_at(level, key).map(|node| node.key.clone()).collect();
            if keys.is_empty() {
                break;
            }
            keys.iter().for_each(|key| self.remove_one(key));
        }
    }

    fn remove_one(&mut self, key: &Bytes) {
        let Some(node) = self.nodes.remove(&(level(key), key.clone())) else { return };
        self.bytes -= node.bytes();
        if let Some(end) = node.end() {
            self.by_end.remove(&end);
        }
    }
}
