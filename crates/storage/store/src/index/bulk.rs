//! Making an index from a whole history at once.
//!
//! Setting keys one by one in a large tree misses the processor's caches several times for each. So they are sorted in
//! runs that fit those caches, and the runs are merged into leaves.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    mem::take,
    vec,
};

use super::{
    packed::Packed,
    tree::{Head, Index, MOST_ITEMS, MOST_LEAF_KEY_BYTES, Node, Subtree, cost},
};
use crate::types::RecordId;

const RUN_BYTES: usize = if cfg!(test) { 512 } else { 1 << 20 };
/// Leaves room, so that the first writes do not split every node.
const ITEMS_IN_A_NODE: usize = MOST_ITEMS * 3 / 4;
/// Merging early drops repeated keys, so that a long history of a few keys takes little memory.
const GROWTH_BETWEEN_MERGES: usize = 8;

/// Says which record of the same key came before `record`.
pub(crate) struct Link {
    pub(crate) record: RecordId,
    pub(crate) previous: RecordId,
}

/// The records of one key in some stretch of history.
#[derive(Clone, Copy)]
struct Chain {
    oldest: RecordId,
    head: Head,
}

/// Sorted, with each key once, in pieces the size of leaves.
type Run = Vec<Packed<Chain>>;

#[derive(Default)]
pub(crate) struct Builder {
    unsorted: Packed<Chain>,
    runs: Vec<Run>,
    merged_bytes: usize,
    links: Vec<Link>,
}

impl Builder {
    /// Records must be added in the order of history.
    pub(crate) fn add(&mut self, key: &[u8], head: Head) {
        self.unsorted.push(key, Chain { oldest: head.record, head });
        if self.unsorted.bytes() >= RUN_BYTES {
            self.sort();
            if self.runs.len() > GROWTH_BETWEEN_MERGES * (1 + self.merged_bytes / RUN_BYTES) {
                self.merge();
            }
        }
    }

    pub(crate) fn finish(mut self) -> (Index, Vec<Link>) {
        self.sort();
        self.merge();
        let memory_bytes = self.runs.iter().flatten().map(|piece| cost(piece.len(), piece.key_bytes())).sum();
        let leaf = |piece: Packed<Chain>| Subtree::of(Node::Leaf(piece.map(|chain| chain.head)));
        let mut level: Vec<_> = self.runs.into_iter().flatten().map(leaf).collect();
        while level.len() > 1 {
            level = level.chunks(ITEMS_IN_A_NODE).map(Subtree::above).collect();
        }
        (level.pop().map(|root| Index { root, memory_bytes }).unwrap_or_default(), self.links)
    }

    fn sort(&mut self) {
        let (unsorted, mut writer) = (take(&mut self.unsorted), Writer::default());
        let mut order: Vec<_> =
            (0..unsorted.len()).map(|at| (unsorted.key(at), unsorted.value(at))).collect();
        order.sort_by_key(|(key, _)| *key);
        self.links.extend(order.into_iter().filter_map(|(key, chain)| writer.push(key, *chain)));
        self.runs.push(writer.finish());
    }

    fn merge(&mut self) {
        let mut cursors: BinaryHeap<_> = take(&mut self.runs).into_iter().filter_map(Cursor::new).collect();
        let mut writer = Writer::default();
        while let Some(mut first) = cursors.peek_mut() {
            self.links.extend(writer.push(first.piece.key(first.at), *first.piece.value(first.at)));
            if first.advance().is_none() {
                PeekMut::pop(first);
            }
        }
        let run = writer.finish();
        self.merged_bytes = run.iter().map(Packed::bytes).sum();
        self.runs.push(run);
    }
}

/// Makes a run from chains in the order of their keys, and then of history.
#[derive(Default)]
struct Writer {
    run: Run,
    open: Packed<Chain>,
}

impl Writer {
    fn push(&mut self, key: &[u8], chain: Chain) -> Option<Link> {
        if let Some(last) = self.open.len().checked_sub(1) {
            if self.open.key(last) == key {
                let previous = std::mem::replace(&mut self.open.value_mut(last).head, chain.head).record;
                return Some(Link { record: chain.oldest, previous });
            }
            if self.open.len() == ITEMS_IN_A_NODE || self.open.key_bytes() + key.len() > MOST_LEAF_KEY_BYTES {
                // Cloning drops the unused capacity.
                self.run.push(self.open.clone());
                self.open.clear();
            }
        }
        self.open.push(key, chain);
        None
    }

    fn finish(mut self) -> Run {
        self.run.extend((self.open.len() > 0).then(|| self.open.clone()));
        self.run
    }
}

/// Frees each piece of its run once it is past it.
struct Cursor {
    piece: Packed<Chain>,
    at: usize,
    rest: vec::IntoIter<Packed<Chain>>,
}

impl Cursor {
    fn new(run: Run) -> Option<Self> {
        let mut rest = run.into_iter();
        Some(Self { piece: rest.next()?, at: 0, rest })
    }

    fn advance(&mut self) -> Option<()> {
        self.at += 1;
        if self.at == self.piece.len() {
            (self.piece, self.at) = (self.rest.next()?, 0);
        }
        Some(())
    }

    fn place(&self) -> (&[u8], RecordId) {
        (self.piece.key(self.at), self.piece.value(self.at).oldest)
    }
}

/// Reversed, since `BinaryHeap` yields its greatest item and the merge needs the least.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.place().cmp(&self.place())
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Eq for Cursor {}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use super::*;
    use crate::{KeyRange, Revision};

    fn contents(index: &Index) -> Vec<(Vec<u8>, Head)> {
        let mut all = Vec::new();
        let _: ControlFlow<()> = index.scan(&KeyRange::all(), &mut |key, head| {
            assert_eq!(index.get(key), Some(head));
            all.push((key.to_vec(), head));
            ControlFlow::Continue(())
        });
        all
    }

    #[test]
    fn it_builds_what_setting_each_key_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for (records, keys) in [(0, 1), (1, 1), (4, 100), (3000, 3), (3000, 300), (3000, 100_000)] {
            let (mut builder, mut expected, mut expected_links) =
                (Builder::default(), Index::default(), vec![]);
            for id in 1..=records {
                let number = random.u32(..keys);
                let key = number.to_string().repeat(if number % 97 == 1 { 5000 } else { 1 });
                let (record, revision) = (RecordId(id), Revision(id as i64));
                let head = Head { record, revision, live: random.bool(), leased: false };
                builder.add(key.as_bytes(), head);
                expected_links.extend(expected.set(key.as_bytes(), head).map(|old| (record, old.record)));
            }
            let (index, links) = builder.finish();
            let mut links = Vec::from_iter(links.iter().map(|link| (link.record, link.previous)));
            links.sort();
            assert_eq!(links, expected_links);
            assert_eq!(contents(&index), contents(&expected));
            assert_eq!(index.live_keys(), expected.live_keys());
            assert_eq!(index.memory_bytes(), expected.memory_bytes());
        }
    }
}
