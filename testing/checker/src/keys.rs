//! The workload's keys and values, as numbers.

use std::ops::Range;

pub(crate) type Revision = i64;
pub(crate) type LeaseId = i64;

/// Named by its digits, so that ten neighbours share a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub(crate) u32);

const DIGITS: usize = 7;
const FIRST_ANCHOR: u32 = 1000;

impl Key {
    /// Stands for any name that the workload never wrote.
    const FOREIGN: Self = Self(u32::MAX);

    /// The first key put under a lease. No client deletes it, so its deletion marks the lease's end.
    pub(crate) fn anchor(lease: LeaseId) -> Self {
        Self(FIRST_ANCHOR + lease as u32)
    }

    pub(crate) fn anchored_lease(self) -> Option<LeaseId> {
        self.0.checked_sub(FIRST_ANCHOR).map(LeaseId::from)
    }

    pub(crate) fn name(self) -> String {
        format!("/{:0DIGITS$}", self.0)
    }

    pub(crate) fn parse(name: &[u8]) -> Self {
        let digits = name.strip_prefix(b"/").filter(|digits| digits.len() == DIGITS);
        digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).map_or(Self::FOREIGN, Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Span {
    One(Key),
    /// The keys that differ from this one in the last digit at most.
    Around(Key),
    All,
}

impl Span {
    pub(crate) fn keys(self) -> Range<Key> {
        match self {
            Self::One(key) => key..Key(key.0 + 1),
            Self::Around(Key(number)) => Key(number / 10 * 10)..Key(number / 10 * 10 + 10),
            Self::All => Key(0)..Key::FOREIGN,
        }
    }

    /// A key's name, or a prefix.
    pub(crate) fn name(self) -> String {
        match self {
            Self::One(key) => key.name(),
            Self::Around(key) => key.name()[..DIGITS].to_owned(),
            Self::All => "/".to_owned(),
        }
    }
}

/// No two puts share an id, so a value names the write that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub(crate) id: u32,
    pub(crate) bytes: usize,
}

impl Value {
    pub(crate) const SMALLEST: usize = 8;

    /// The id, over and over.
    pub(crate) fn encode(self) -> Vec<u8> {
        let mut encoded = self.id.to_le_bytes().repeat(self.bytes.div_ceil(4));
        encoded.truncate(self.bytes);
        encoded
    }

    /// Garbled bytes get the id 0, which no put has.
    pub(crate) fn decode(encoded: &[u8]) -> Self {
        let id = encoded.first_chunk().filter(|_| encoded[4..] == encoded[..encoded.len() - 4]);
        Self { id: id.map_or(0, |id| u32::from_le_bytes(*id)), bytes: encoded.len() }
    }
}

/// A key as it is stored. A deletion has only `key` and `modified`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub(crate) key: Key,
    pub(crate) value: Option<Value>,
    pub(crate) created: Revision,
    pub(crate) modified: Revision,
    pub(crate) version: i64,
    pub(crate) lease: Option<LeaseId>,
}

impl Entry {
    pub(crate) fn deletion(key: Key, modified: Revision) -> Self {
        Self { key, value: None, created: 0, modified, version: 0, lease: None }
    }

    pub(crate) fn is_deletion(&self) -> bool {
        self.value.is_none()
    }
}
