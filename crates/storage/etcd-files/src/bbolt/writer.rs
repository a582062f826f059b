//! Writing a file from front to back, holding only one open page for each level of a tree.
//!
//! Children come before their parents. Only the file's head refers to what comes after it, so a caller that
//! cannot seek writes everything twice: first to learn the [`Layout`], which depends on sizes alone.

use bytes::BufMut;

use super::{BRANCH, BUCKET, ELEMENT_BYTES, FREELIST, HEADER_BYTES, Header, LEAF, META, Meta};

pub(super) const PAGE_BYTES: usize = 4096;
/// After the two meta pages.
const FREELIST_PAGE: u64 = 2;
/// A leaf grows by further pages while it would otherwise waste much of its last, up to this size.
const LONG_LEAF_BYTES: usize = 8 * PAGE_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    root: u64,
    pages: u64,
}

impl Layout {
    pub(crate) fn file_bytes(self) -> u64 {
        self.pages * PAGE_BYTES as u64
    }

    /// The pages that come before a writer's.
    pub(crate) fn head(self) -> Vec<u8> {
        let (mut out, Self { root, pages }) = (Vec::new(), self);
        for id in 0..FREELIST_PAGE {
            Header { id, kind: META, count: 0, overflow: 0 }.encode(&mut out);
            Meta { page_bytes: PAGE_BYTES as u32, root, freelist: FREELIST_PAGE, pages, transaction: id }
                .encode(&mut out);
            out.resize(out.len().next_multiple_of(PAGE_BYTES), 0);
        }
        Header { id: FREELIST_PAGE, kind: FREELIST, count: 0, overflow: 0 }.encode(&mut out);
        out.resize(out.len().next_multiple_of(PAGE_BYTES), 0);
        out
    }
}

pub(crate) struct Writer {
    /// Finished pages, for the caller to take away.
    pub(crate) out: Vec<u8>,
    next_page: u64,
    leaf: Node,
    /// The open branch of each level, lowest first.
    branches: Vec<Node>,
    buckets: Vec<(&'static str, u64)>,
}

#[derive(Default)]
struct Node {
    elements: Vec<Element>,
    /// Keys and values, back to back.
    data: Vec<u8>,
}

struct Element {
    key_bytes: usize,
    value_bytes: usize,
    /// A branch's child, or a leaf's flags.
    detail: u64,
}

impl Node {
    fn bytes(&self) -> usize {
        HEADER_BYTES + self.elements.len() * ELEMENT_BYTES + self.data.len()
    }

    fn push(&mut self, key: &[u8], value: &[u8], detail: u64) {
        self.elements.push(Element { key_bytes: key.len(), value_bytes: value.len(), detail });
        self.data.put_slice(key);
        self.data.put_slice(value);
    }

    fn first_key(&self) -> &[u8] {
        &self.data[..self.elements[0].key_bytes]
    }
}

impl Writer {
    pub(crate) fn new() -> Self {
        let (out, leaf, branches, buckets) = Default::default();
        Self { out, next_page: FREELIST_PAGE + 1, leaf, branches, buckets }
    }

    /// Adds to the open bucket. Keys must rise.
    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) {
        self.put_flagged(key, value, 0);
    }

    /// Makes a bucket of all that was put since the last one.
    pub(crate) fn close_bucket(&mut self, name: &'static str) {
        let root = self.close_tree();
        self.buckets.push((name, root));
    }

    pub(crate) fn finish(&mut self) -> Layout {
        self.buckets.sort();
        for (name, root) in std::mem::take(&mut self.buckets) {
            self.put_flagged(name.as_bytes(), &[root.to_le_bytes(), [0; 8]].concat(), BUCKET);
        }
        Layout { root: self.close_tree(), pages: self.next_page }
    }

    fn put_flagged(&mut self, key: &[u8], value: &[u8], flags: u32) {
        let used = self.leaf.bytes();
        let spare = used.next_multiple_of(PAGE_BYTES) - used;
        let fits = ELEMENT_BYTES + key.len() + value.len() <= spare;
        if !fits && !self.leaf.elements.is_empty() && (spare <= used / 8 || used >= LONG_LEAF_BYTES) {
            let leaf = std::mem::take(&mut self.leaf);
            self.write_child(&leaf, LEAF, 0);
        }
        self.leaf.push(key, value, flags.into());
    }

    /// Writes `node` and adds it to the branch at `level`.
    fn write_child(&mut self, node: &Node, kind: u16, level: usize) {
        let (page, key) = (self.write(node, kind), node.first_key());
        if level == self.branches.len() {
            self.branches.push(Node::default());
        }
        let branch = &mut self.branches[level];
        let is_full = branch.elements.len() > 2 && branch.bytes() + ELEMENT_BYTES + key.len() > PAGE_BYTES;
        // bbolt panics when it deletes below a branch with one child, so the next one starts with two.
        if let Some(last) = branch.elements.pop_if(|_| is_full) {
            let data = branch.data.split_off(branch.data.len() - last.key_bytes);
            let full = std::mem::replace(branch, Node { elements: vec![last], data });
            self.write_child(&full, BRANCH, level + 1);
        }
        self.branches[level].push(key, &[], page);
    }

    /// Returns the root page.
    fn close_tree(&mut self) -> u64 {
        let (mut node, mut kind, mut level) = (std::mem::take(&mut self.leaf), LEAF, 0);
        while level < self.branches.len() {
            self.write_child(&node, kind, level);
            (node, kind, level) = (std::mem::take(&mut self.branches[level]), BRANCH, level + 1);
        }
        self.branches.clear();
        self.write(&node, kind)
    }

    fn write(&mut self, node: &Node, kind: u16) -> u64 {
        let (id, pages, count) = (self.next_page, node.bytes().div_ceil(PAGE_BYTES), node.elements.len());
        let (out, end) = (&mut self.out, self.next_page + pages as u64);
        let start = out.len();
        Header { id, kind, count: count as u16, overflow: pages as u32 - 1 }.encode(out);
        let mut distance = count * ELEMENT_BYTES;
        for Element { key_bytes, value_bytes, detail } in &node.elements {
            if kind == LEAF {
                for field in [*detail as usize, distance, *key_bytes, *value_bytes] {
                    out.put_u32_le(field as u32);
                }
            } else {
                out.put_u32_le(distance as u32);
                out.put_u32_le(*key_bytes as u32);
                out.put_u64_le(*detail);
            }
            distance = distance + key_bytes + value_bytes - ELEMENT_BYTES;
        }
        out.put_slice(&node.data);
        out.resize(start + pages * PAGE_BYTES, 0);
        self.next_page = end;
        id
    }
}
