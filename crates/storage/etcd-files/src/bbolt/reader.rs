//! Reading a file that may hold anything, one path from a root to a leaf at a time.
//!
//! Only the meta pages have checksums. So the reader holds all else to what bbolt really writes, which is
//! more than bbolt itself checks.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use bytes::{Buf, Bytes};

use super::{BRANCH, BUCKET, ELEMENT_BYTES, HEADER_BYTES, Header, LEAF, Meta};
use crate::error::{Problem, damage};

/// A tree this deep would not fit any disk.
const DEEPEST: usize = 64;
/// A leaf holds a few values at most once they are large, and etcd's are a few megabytes.
const LARGEST_NODE_BYTES: u64 = 1 << 30;
const BUCKET_VALUE_BYTES: usize = 16;

pub(crate) trait Source {
    fn size(&self) -> io::Result<u64>;
    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Source for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }
}

#[cfg(any(test, feature = "fuzzing", feature = "simulated"))]
impl Source for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

pub(crate) struct Reader<S> {
    source: S,
    meta: Meta,
}

struct Node {
    kind: u16,
    elements: Vec<Element>,
    bytes: Bytes,
}

struct Element {
    key: Range<usize>,
    value: Range<usize>,
    /// A branch's child, or a leaf's flags.
    detail: u64,
}

/// One pass over one tree. It ends, since no leaf below a branch is empty and keys must rise.
struct Walk<'a> {
    leaf_flags: u32,
    previous_key: Bytes,
    visit: &'a mut dyn FnMut(Bytes, Bytes) -> Result<(), Problem>,
}

impl<S: Source> Reader<S> {
    /// Both meta pages must be whole: falling back on the older would quietly drop a transaction.
    pub(crate) fn open(source: S) -> Result<Self, Problem> {
        let meta_at = |offset: u64| {
            let mut bytes = [0; Meta::BYTES];
            source.read_into(offset + HEADER_BYTES as u64, &mut bytes)?;
            Meta::decode(&bytes).ok_or_else(|| damage("its header is not that of a bbolt database"))
        };
        let first = meta_at(0)?;
        let second = meta_at(first.page_bytes.into())?;
        let meta = if first.transaction > second.transaction { first } else { second };
        let (size, needed) = (source.size()?, meta.pages.saturating_mul(meta.page_bytes.into()));
        if size < needed {
            return Err(damage(format!("it is cut off after {size} of {needed} bytes")));
        }
        Ok(Self { source, meta })
    }

    /// Visits a bucket's keys and values in order. Returns whether the bucket exists.
    pub(crate) fn for_each(
        &self,
        bucket: &str,
        mut visit: impl FnMut(Bytes, Bytes) -> Result<(), Problem>,
    ) -> Result<bool, Problem> {
        let mut found = None;
        self.for_each_bucket(|name, value| {
            if name == bucket {
                found = Some(value);
            }
            Ok(())
        })?;
        let Some(mut value) = found else { return Ok(false) };
        let invalid = || damage(format!("the bucket {bucket:?} is not valid"));
        let mut head = value.get(..BUCKET_VALUE_BYTES).ok_or_else(invalid)?;
        let root = match head.get_u64_le() {
            0 => Node::inline(value.split_off(BUCKET_VALUE_BYTES)).ok_or_else(invalid)?,
            page => self.node(page)?,
        };
        self.walk_tree(root, 0, &mut visit).map(|()| true)
    }

    /// Visits each bucket's name, with what leads to its contents.
    pub(crate) fn for_each_bucket(
        &self,
        mut visit: impl FnMut(Bytes, Bytes) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.walk_tree(self.node(self.meta.root)?, BUCKET, &mut visit)
    }

    fn walk_tree(
        &self,
        root: Node,
        leaf_flags: u32,
        visit: &mut dyn FnMut(Bytes, Bytes) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.walk(root, 0, &mut Walk { leaf_flags, previous_key: Bytes::new(), visit })
    }

    fn walk(&self, node: Node, depth: usize, walk: &mut Walk) -> Result<(), Problem> {
        for element in &node.elements {
            let key = node.bytes.slice(element.key.clone());
            if key <= walk.previous_key {
                return Err(damage("its keys are out of order"));
            }
            if node.kind == BRANCH {
                let child = self.node(element.detail)?;
                let starts_right =
                    child.elements.first().is_some_and(|first| child.bytes[first.key.clone()] == key);
                if !starts_right || depth == DEEPEST {
                    return Err(damage(format!("page {} does not belong where it is", element.detail)));
                }
                self.walk(child, depth + 1, walk)?;
            } else if element.detail == u64::from(walk.leaf_flags) {
                walk.previous_key = key.clone();
                (walk.visit)(key, node.bytes.slice(element.value.clone()))?;
            } else {
                return Err(damage("a bucket and a value are mixed up"));
            }
        }
        Ok(())
    }

    fn node(&self, id: u64) -> Result<Node, Problem> {
        let invalid = || damage(format!("page {id} is not valid"));
        let page_bytes = u64::from(self.meta.page_bytes);
        if !(2..self.meta.pages).contains(&id) {
            return Err(invalid());
        }
        let mut bytes = Vec::new();
        // Reads no more than both the header and the elements vouch for.
        let mut read_to = |end: usize, pages: u64| {
            if end as u64 > (pages * page_bytes).min(LARGEST_NODE_BYTES) || pages > self.meta.pages - id {
                return Err(invalid());
            }
            let start = bytes.len();
            bytes.resize(end.max(start), 0);
            self.source.read_into(id * page_bytes + start as u64, &mut bytes[start..])?;
            Ok((Header::decode(&bytes), Node::elements(&bytes)))
        };
        let (header, mut elements) = read_to(page_bytes as usize, 1)?;
        let header = header.filter(|header| header.id == id).ok_or_else(invalid)?;
        let pages = u64::from(header.overflow) + 1;
        if elements.is_none() {
            (_, elements) = read_to(HEADER_BYTES + usize::from(header.count) * ELEMENT_BYTES, pages)?;
        }
        let elements = elements.ok_or_else(invalid)?;
        let end = Node::end(&elements);
        if pages > end as u64 / page_bytes + 1 {
            return Err(invalid());
        }
        if end as u64 > page_bytes {
            read_to(end, pages)?;
        }
        Ok(Node { kind: header.kind, elements, bytes: bytes.into() })
    }
}

impl Node {
    fn inline(bytes: Bytes) -> Option<Self> {
        let (header, elements) = (Header::decode(&bytes)?, Self::elements(&bytes)?);
        (header.kind == LEAF && Self::end(&elements) == bytes.len()).then_some(Self {
            kind: LEAF,
            elements,
            bytes,
        })
    }

    /// Needs only the header and the elements themselves, whose keys and values must follow back to back.
    fn elements(bytes: &[u8]) -> Option<Vec<Element>> {
        let Header { kind, count, .. } = Header::decode(bytes)?;
        if kind != LEAF && (kind != BRANCH || count == 0) {
            return None;
        }
        let mut next = HEADER_BYTES + usize::from(count) * ELEMENT_BYTES;
        let raw = bytes.get(HEADER_BYTES..next)?.chunks(ELEMENT_BYTES);
        let parse = |(mut raw, at): (&[u8], usize)| {
            let flags = if kind == LEAF { raw.get_u32_le() } else { 0 };
            let (distance, key_bytes) = (raw.get_u32_le() as usize, raw.get_u32_le() as usize);
            let (value_bytes, detail) =
                if kind == LEAF { (raw.get_u32_le() as usize, flags.into()) } else { (0, raw.get_u64_le()) };
            let key = next..next.checked_add(key_bytes)?;
            next = key.end.checked_add(value_bytes)?;
            (at.checked_add(distance)? == key.start).then_some(Element { value: key.end..next, key, detail })
        };
        raw.zip((HEADER_BYTES..).step_by(ELEMENT_BYTES)).map(parse).collect()
    }

    fn end(elements: &[Element]) -> usize {
        elements.last().map_or(HEADER_BYTES, |last| last.value.end)
    }
}
