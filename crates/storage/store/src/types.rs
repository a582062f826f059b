//! The numbers and ranges that the rest of the store speaks in.

use bytes::Bytes;

/// Advances by one with each transaction that changes a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);

impl Revision {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Two hashes can be compared only if both of their revisions agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryHash {
    pub hash: u32,
    pub revision: Revision,
    pub compacted: Revision,
}

/// Never zero, which on the wire means "no lease".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseId(std::num::NonZeroI64);

impl LeaseId {
    pub fn from_wire(id: i64) -> Option<Self> {
        std::num::NonZeroI64::new(id).map(Self)
    }

    pub fn to_wire(id: impl Into<Option<Self>>) -> i64 {
        id.into().map_or(0, |id| id.0.get())
    }
}

/// Numbers the records in memory, in the order of history. Unlike a file offset, it survives a rewrite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RecordId(pub(crate) u64);

impl RecordId {
    /// Belongs to no record.
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyRange {
    One(Bytes),
    /// The end is excluded. Empty if it is not above the start.
    Between(Bytes, Bytes),
    From(Bytes),
}

impl KeyRange {
    /// The `key` and `range_end` of a request for it.
    pub fn to_wire(&self) -> (&[u8], &[u8]) {
        match self {
            Self::One(key) => (key, &[]),
            Self::Between(start, end) => (start, end),
            Self::From(start) => (start, &[0]),
        }
    }

    /// Reads the `key` and `range_end` of a request.
    pub fn from_wire(key: &Bytes, range_end: &Bytes) -> Self {
        match &range_end[..] {
            [] => Self::One(key.clone()),
            [0] => Self::From(key.clone()),
            _ => Self::Between(key.clone(), range_end.clone()),
        }
    }

    pub fn all() -> Self {
        Self::From(Bytes::new())
    }

    pub fn start(&self) -> &[u8] {
        match self {
            Self::One(start) | Self::Between(start, _) | Self::From(start) => start,
        }
    }

    pub fn ends_before(&self, key: &[u8]) -> bool {
        match self {
            Self::One(only) => key > only,
            Self::Between(_, end) => key >= end,
            Self::From(_) => false,
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        key >= self.start() && !self.ends_before(key)
    }
}

/// Names one change. Rows are in the order of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub revision: Revision,
    pub sub_revision: u32,
    pub is_deletion: bool,
}

impl RowKey {
    /// How etcd writes a revision by itself.
    pub fn of(revision: Revision) -> Self {
        Self { revision, sub_revision: 0, is_deletion: false }
    }

    pub fn encode(self) -> Vec<u8> {
        let (main, sub) = (self.revision.0.to_be_bytes(), u64::from(self.sub_revision).to_be_bytes());
        [&main[..], b"_", &sub, if self.is_deletion { b"t" } else { b"" }].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (main, rest) = bytes.split_first_chunk()?;
        let (sub, mark) = rest.strip_prefix(b"_")?.split_first_chunk()?;
        let key = Self {
            revision: Revision(i64::from_be_bytes(*main)),
            sub_revision: u64::from_be_bytes(*sub).try_into().ok()?,
            is_deletion: mark == b"t",
        };
        (key.is_deletion || mark.is_empty()).then_some(key)
    }
}
