//! Finding what a Range returns. Values stay on disk until they are sent.

use std::ops::ControlFlow;

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_planted::planted;
use quorate_proto::{
    etcdserverpb::{
        RangeRequest,
        range_request::{SortOrder, SortTarget},
    },
    mvccpb::KeyValue,
};
use quorate_store::{KeyRange, LeaseId, Location, Revision, Version, View};

use super::sort::{Hit, sort};
use crate::Refusal;

const MOST_QUICK_KEYS: u64 = 512;

/// A Range that cannot be refused any more, and the instant it reads.
pub struct Read {
    pub(super) view: View,
    pub(super) request: RangeRequest,
}

pub(super) fn check_revision(view: &View, request: &RangeRequest) -> Result<(), Refusal> {
    match Revision(request.revision) {
        Revision(..=0) => Ok(()),
        revision if revision > view.revision() => Err(Refusal::FutureRevision),
        revision if revision < view.compacted() && !planted!("read-a-compacted-revision") => {
            Err(Refusal::Compacted)
        }
        _ => Ok(()),
    }
}

impl Read {
    pub fn new(view: View, request: RangeRequest) -> Result<Self, Refusal> {
        check_revision(&view, &request)?;
        Ok(Self { view, request })
    }

    /// Whether [`Read::select`] visits few keys and reads no values.
    pub fn is_quick(&self) -> bool {
        let request = &self.request;
        let few = |count: u64| count <= MOST_QUICK_KEYS;
        let stops_early =
            request.limit > 0 && few(request.limit as u64) && self.is_in_key_order() && !self.is_filtered();
        request.range_end.is_empty()
            || request.count_only
            || stops_early
            || (request.sort_target() != SortTarget::Value
                && few(self.view.count(&self.keys(), self.revision())))
    }

    pub fn select(self) -> Result<Selection, Fault> {
        let (view, request, keys, revision) = (&self.view, &self.request, self.keys(), self.revision());
        let limit = usize::try_from(request.limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let mut rows = if request.keys_only { Rows::Bare(Vec::new()) } else { Rows::Stored(Vec::new()) };
        let more = if request.count_only {
            false
        } else if self.is_in_key_order() {
            let cut = view.scan(&keys, revision, |key, version| {
                if self.admits(&version) {
                    if rows.len() == limit {
                        return ControlFlow::Break(());
                    }
                    rows.push(key, version);
                }
                ControlFlow::Continue(())
            });
            cut.is_some()
        } else {
            let mut hits = Vec::new();
            view.for_each(&keys, revision, |key, version| {
                let key = if request.keys_only { key } else { &[] };
                hits.extend(self.admits(&version).then(|| Hit { key: key.into(), version }));
            });
            sort(view, &mut hits, request.sort_target(), request.sort_order() == SortOrder::Descend)?;
            hits.iter().take(limit).for_each(|hit| rows.push(&hit.key, hit.version));
            hits.len() > limit
        };
        // The count is of the whole range, whatever the limit and the filters say.
        let saw_all = !more && !request.count_only && !self.is_filtered();
        let count = if saw_all { rows.len() as u64 } else { view.count(&keys, revision) };
        Ok(Selection { revision: view.revision(), count, more, view: self.view, rows, sent: 0 })
    }

    fn keys(&self) -> KeyRange {
        KeyRange::from_wire(&self.request.key, &self.request.range_end)
    }

    fn revision(&self) -> Revision {
        if self.request.revision > 0 { Revision(self.request.revision) } else { self.view.revision() }
    }

    fn is_in_key_order(&self) -> bool {
        self.request.sort_target() == SortTarget::Key && self.request.sort_order() != SortOrder::Descend
    }

    fn is_filtered(&self) -> bool {
        let request = &self.request;
        [
            request.min_mod_revision,
            request.max_mod_revision,
            request.min_create_revision,
            request.max_create_revision,
        ] != [0; 4]
    }

    fn admits(&self, version: &Version) -> bool {
        let within =
            |Revision(revision), min: i64, max: i64| revision >= min && (max == 0 || revision <= max);
        within(version.modified, self.request.min_mod_revision, self.request.max_mod_revision)
            && within(version.created, self.request.min_create_revision, self.request.max_create_revision)
    }
}

/// The result of a Range, whose size is known before its values are read.
pub struct Selection {
    /// The store's revision, even where the Range read an older one.
    pub revision: Revision,
    pub count: u64,
    pub more: bool,
    view: View,
    rows: Rows,
    sent: usize,
}

enum Rows {
    Stored(Vec<Location>),
    /// Encoded `KeyValue`s without values, made from the index alone.
    Bare(Vec<Box<[u8]>>),
}

impl Rows {
    fn len(&self) -> usize {
        match self {
            Self::Stored(rows) => rows.len(),
            Self::Bare(rows) => rows.len(),
        }
    }

    fn push(&mut self, key: &[u8], version: Version) {
        match self {
            Self::Stored(rows) => rows.push(version.location),
            Self::Bare(rows) => {
                let bare = KeyValue {
                    key: Bytes::copy_from_slice(key),
                    create_revision: version.created.0,
                    mod_revision: version.modified.0,
                    version: version.version,
                    value: Bytes::new(),
                    lease: LeaseId::to_wire(version.lease),
                };
                rows.push(bare.encode_to_vec().into());
            }
        }
    }
}

impl Selection {
    /// The size of each encoded `KeyValue` that has not been taken yet.
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        (self.sent..self.rows.len()).map(|at| match &self.rows {
            Rows::Stored(rows) => rows[at].bytes(),
            Rows::Bare(rows) => rows[at].len(),
        })
    }

    /// Visits the next encoded `KeyValue`s, until they add up to `budget` bytes.
    pub fn take(&mut self, budget: usize, mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        let mut spent = 0;
        let within_budget = |size: &usize| {
            let within = spent < budget;
            spent += size;
            within
        };
        let taken = self.sent..self.sent + self.sizes().take_while(within_budget).count();
        self.sent = taken.end;
        match &self.rows {
            Rows::Stored(rows) => self.view.read(&rows[taken], visit)?,
            Rows::Bare(rows) => rows[taken].iter().for_each(|row| visit(row)),
        }
        Ok(())
    }
}
