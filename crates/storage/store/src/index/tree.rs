//! The tree itself: its nodes, and how they are searched and changed.

use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

use super::packed::Packed;
use crate::{KeyRange, Revision, types::RecordId};

pub(super) const MOST_ITEMS: usize = if cfg!(test) { 4 } else { 32 };
/// Keeps the cost of copying a leaf low where keys are huge.
pub(super) const MOST_LEAF_KEY_BYTES: usize = 16 << 10;
/// The size of an item in a leaf: a head, and the offset at which its key ends.
const ITEM_BYTES: usize = 32;

/// A key's newest record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) record: RecordId,
    pub(crate) revision: Revision,
    /// False for a deletion, which stays in the index until it is compacted.
    pub(crate) live: bool,
    pub(crate) leased: bool,
}

#[derive(Clone)]
pub(super) enum Node {
    Leaf(Packed<Head>),
    /// A child's key is at most its lowest key, and above all keys of the children before it.
    Inner(Packed<Subtree>),
}

#[derive(Clone)]
pub(super) struct Subtree {
    node: Arc<Node>,
    live: u64,
    /// No key below has changed after this.
    newest: Revision,
}

#[derive(Clone)]
pub(crate) struct Index {
    pub(super) root: Subtree,
    pub(super) memory_bytes: u64,
}

impl Default for Index {
    fn default() -> Self {
        Self { root: Subtree::of(Node::Leaf(Packed::default())), memory_bytes: 0 }
    }
}

impl Index {
    pub(crate) fn live_keys(&self) -> u64 {
        self.root.live
    }

    /// An estimate that errs on the high side.
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Head> {
        let mut node = &*self.root.node;
        loop {
            match node {
                Node::Leaf(heads) => return heads.search(key).ok().map(|at| *heads.value(at)),
                Node::Inner(children) => node = &children.value(child_for(children, key)).node,
            }
        }
    }

    /// Returns the head that `head` replaces.
    pub(crate) fn set(&mut self, key: &[u8], head: Head) -> Option<Head> {
        let replaced = self.root.set(key, head);
        self.memory_bytes += if replaced.is_none() { cost(1, key.len()) } else { 0 };
        if let Some(upper) = self.root.split_if_full() {
            self.root = Subtree::above(&[self.root.clone(), upper]);
        }
        replaced
    }

    /// Forgets a key that it holds, and whose head is a deletion.
    pub(crate) fn remove_deleted(&mut self, key: &[u8]) {
        self.memory_bytes -= cost(1, key.len());
        self.root.remove_deleted(key);
        while let Node::Inner(children) = &*self.root.node {
            match children.len() {
                0 => *self = Self::default(),
                1 => self.root = children.value(0).clone(),
                _ => break,
            }
        }
    }

    /// Visits the heads in `range` in key order.
    pub(crate) fn scan<B>(
        &self,
        range: &KeyRange,
        visit: &mut impl FnMut(&[u8], Head) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.root.scan(range, &|_| true, visit)
    }

    /// Like [`Index::scan`], but passes over whole subtrees that had no live key at `revision`. So a range that has been
    /// deleted costs little, even before it is compacted.
    pub(crate) fn scan_at<B>(
        &self,
        range: &KeyRange,
        revision: Revision,
        visit: &mut impl FnMut(&[u8], Head) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.root.scan(range, &|subtree| subtree.live > 0 || subtree.newest > revision, visit)
    }

    /// Visits the heads in `range` that are of `revision` or later, and passes over subtrees that have none.
    pub(crate) fn scan_changed<B>(
        &self,
        range: &KeyRange,
        revision: Revision,
        visit: &mut impl FnMut(Head) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.root.scan(range, &|subtree| subtree.newest >= revision, &mut |_, head| {
            if head.revision >= revision { visit(head) } else { ControlFlow::Continue(()) }
        })
    }

    /// The keys in `range` that were live at `revision`. `was_live` decides for those changed since.
    pub(crate) fn count(
        &self,
        range: &KeyRange,
        revision: Revision,
        was_live: &impl Fn(Head) -> bool,
    ) -> u64 {
        self.root.count(range, Edges { low: true, high: true }, revision, was_live)
    }
}

/// The memory that keys take in the index. Their bytes count twice, since a long key has a leaf to itself and is
/// repeated in the node above.
pub(crate) fn cost(keys: usize, key_bytes: usize) -> u64 {
    (keys * ITEM_BYTES + 2 * key_bytes) as u64
}

fn child_for(children: &Packed<Subtree>, key: &[u8]) -> usize {
    children.partition(|low| low <= key).saturating_sub(1)
}

fn heads_in(heads: &Packed<Head>, range: &KeyRange) -> Range<usize> {
    heads.partition(|key| key < range.start())..heads.partition(|key| !range.ends_before(key))
}

fn children_in(children: &Packed<Subtree>, range: &KeyRange) -> Range<usize> {
    child_for(children, range.start())..children.partition(|low| !range.ends_before(low))
}

/// On which sides a subtree may reach outside the range.
#[derive(Clone, Copy)]
struct Edges {
    low: bool,
    high: bool,
}

impl Subtree {
    pub(super) fn of(node: Node) -> Self {
        let (live, newest) = match &node {
            Node::Leaf(heads) => (
                heads.values().filter(|head| head.live).count() as u64,
                heads.values().map(|head| head.revision).max(),
            ),
            Node::Inner(children) => (
                children.values().map(|child| child.live).sum(),
                children.values().map(|child| child.newest).max(),
            ),
        };
        Self { node: Arc::new(node), live, newest: newest.unwrap_or_default() }
    }

    pub(super) fn above(subtrees: &[Self]) -> Self {
        let mut children = Packed::default();
        for (at, child) in subtrees.iter().enumerate() {
            children.insert(at, child.node.first_key(), child.clone());
        }
        Self::of(Node::Inner(children))
    }

    fn set(&mut self, key: &[u8], head: Head) -> Option<Head> {
        // Copying a shared leaf and then making room in it would copy it twice.
        if let Node::Leaf(heads) = &*self.node
            && Arc::strong_count(&self.node) > 1
        {
            self.node = Arc::new(Node::Leaf(heads.copy_with_room_for(key)));
        }
        let replaced = match Arc::make_mut(&mut self.node) {
            Node::Leaf(heads) => match heads.search(key) {
                Ok(at) => Some(std::mem::replace(heads.value_mut(at), head)),
                Err(at) => {
                    heads.insert(at, key, head);
                    None
                }
            },
            Node::Inner(children) => {
                let at = child_for(children, key);
                if at == 0 && key < children.key(0) {
                    let first = children.remove(0);
                    children.insert(0, key, first);
                }
                let replaced = children.value_mut(at).set(key, head);
                if let Some(upper) = children.value_mut(at).split_if_full() {
                    children.insert(at + 1, upper.node.first_key(), upper.clone());
                }
                replaced
            }
        };
        self.live = self.live + u64::from(head.live) - u64::from(replaced.is_some_and(|old| old.live));
        self.newest = self.newest.max(head.revision);
        replaced
    }

    fn scan<B>(
        &self,
        range: &KeyRange,
        enters: &impl Fn(&Self) -> bool,
        visit: &mut impl FnMut(&[u8], Head) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match &*self.node {
            _ if !enters(self) => ControlFlow::Continue(()),
            Node::Leaf(heads) => {
                heads_in(heads, range).try_for_each(|at| visit(heads.key(at), *heads.value(at)))
            }
            Node::Inner(children) => {
                children_in(children, range).try_for_each(|at| children.value(at).scan(range, enters, visit))
            }
        }
    }

    fn split_if_full(&mut self) -> Option<Self> {
        if self.node.len() <= MOST_ITEMS
            && (self.node.leaf_key_bytes() <= MOST_LEAF_KEY_BYTES || self.node.len() < 2)
        {
            return None;
        }
        let upper = Self::of(match Arc::make_mut(&mut self.node) {
            Node::Leaf(heads) => Node::Leaf(heads.split_off(heads.len() / 2)),
            Node::Inner(children) => Node::Inner(children.split_off(children.len() / 2)),
        });
        self.live -= upper.live;
        Some(upper)
    }

    fn remove_deleted(&mut self, key: &[u8]) {
        match Arc::make_mut(&mut self.node) {
            Node::Leaf(heads) => {
                if let Ok(at) = heads.search(key) {
                    assert!(!heads.remove(at).live, "only deleted keys leave the index");
                }
            }
            Node::Inner(children) => {
                let at = child_for(children, key);
                children.value_mut(at).remove_deleted(key);
                if children.value(at).node.len() == 0 {
                    children.remove(at);
                } else if children.len() > 1 {
                    merge_if_small(children, at.saturating_sub(1));
                }
            }
        }
    }

    fn count(
        &self,
        range: &KeyRange,
        edges: Edges,
        revision: Revision,
        was_live: &impl Fn(Head) -> bool,
    ) -> u64 {
        if !edges.low && !edges.high && self.newest <= revision {
            return self.live;
        }
        match &*self.node {
            Node::Leaf(heads) => {
                let heads = heads_in(heads, range).map(|at| *heads.value(at));
                heads
                    .filter(|head| if head.revision <= revision { head.live } else { was_live(*head) })
                    .count() as u64
            }
            Node::Inner(children) => {
                let Range { start: first, end } = children_in(children, range);
                let count_child = |at: usize| {
                    let edges = Edges { low: edges.low && at == first, high: edges.high && at + 1 == end };
                    children.value(at).count(range, edges, revision, was_live)
                };
                (first..end).map(count_child).sum()
            }
        }
    }
}

fn merge_if_small(children: &mut Packed<Subtree>, at: usize) {
    let (lower, upper) = (&children.value(at).node, &children.value(at + 1).node);
    if lower.len() + upper.len() > MOST_ITEMS * 3 / 4
        || lower.leaf_key_bytes() + upper.leaf_key_bytes() > MOST_LEAF_KEY_BYTES
    {
        return;
    }
    let upper = children.remove(at + 1);
    let lower = children.value_mut(at);
    lower.live += upper.live;
    lower.newest = lower.newest.max(upper.newest);
    match (Arc::make_mut(&mut lower.node), Arc::unwrap_or_clone(upper.node)) {
        (Node::Leaf(lower), Node::Leaf(upper)) => lower.append(upper),
        (Node::Inner(lower), Node::Inner(upper)) => lower.append(upper),
        _ => unreachable!("siblings have the same height"),
    }
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(heads) => heads.len(),
            Self::Inner(children) => children.len(),
        }
    }

    fn first_key(&self) -> &[u8] {
        match self {
            Self::Leaf(heads) => heads.key(0),
            Self::Inner(children) => children.key(0),
        }
    }

    fn leaf_key_bytes(&self) -> usize {
        match self {
            Self::Leaf(heads) => heads.key_bytes(),
            Self::Inner(_) => 0,
        }
    }
}
