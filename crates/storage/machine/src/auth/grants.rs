//! The keys that one user may read and write.

use bytes::Bytes;
use quorate_proto::authpb::{Permission, permission::Type};
use quorate_store::LeaseId;

use crate::Leases;

pub(super) struct Grants {
    pub(super) read: KeySet,
    pub(super) write: KeySet,
}

/// Sorted spans that neither overlap nor touch, so a range is covered only if one span covers it.
pub(super) struct KeySet(Vec<(Bytes, End)>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Before(Bytes),
    Never,
}

impl Grants {
    pub(super) fn of<'a>(permissions: impl Iterator<Item = &'a Permission> + Clone) -> Self {
        let allowing = |wanted: Type| {
            let kinds = [wanted as i32, Type::Readwrite as i32];
            KeySet::of(permissions.clone().filter(|permission| kinds.contains(&permission.perm_type)))
        };
        Self { read: allowing(Type::Read), write: allowing(Type::Write) }
    }
}

impl KeySet {
    fn of<'a>(permissions: impl Iterator<Item = &'a Permission>) -> Self {
        let span = |Permission { key, range_end, .. }: &Permission| match &range_end[..] {
            [] => (key.clone(), End::Before([&key[..], &[0]].concat().into())),
            [0] => (key.clone(), End::Never),
            _ => (key.clone(), End::Before(range_end.clone())),
        };
        let mut spans: Vec<_> = permissions.map(span).collect();
        spans.sort();
        spans.dedup_by(|(start, end), (_, end_so_far)| {
            let joins = End::Before(start.clone()) <= *end_so_far;
            if joins && end > end_so_far {
                *end_so_far = end.clone();
            }
            joins
        });
        Self(spans)
    }

    /// Takes the `key` and `range_end` of a request. An empty range needs its first key.
    pub(super) fn covers(&self, key: &[u8], range_end: &[u8]) -> bool {
        match self.end_of_last_span_up_to(key) {
            None => false,
            Some(End::Never) => true,
            Some(End::Before(end)) => *key < **end && range_end != [0] && *range_end <= **end,
        }
    }

    /// Looks at one key of the lease in each span, so its cost does not grow with the lease.
    pub(super) fn covers_lease(&self, leases: &Leases, id: LeaseId) -> bool {
        let mut covered_until: &[u8] = &[];
        while let Some(key) = leases.keys_from(id, covered_until).next() {
            match self.end_of_last_span_up_to(key) {
                Some(End::Never) => break,
                Some(End::Before(end)) if *key < **end => covered_until = end,
                _ => return false,
            }
        }
        true
    }

    fn end_of_last_span_up_to(&self, key: &[u8]) -> Option<&End> {
        self.0[..self.0.partition_point(|(start, _)| **start <= *key)].last().map(|(_, end)| end)
    }
}
