//! Finding what a Range returns. Values stay on disk until they are sent.

use std::ops::ControlFlow;

use bytes::Bytes;
use prost::{Message, encoding::key_len, length_delimiter_len};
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
/// Enough for Kubernetes' largest page to be found in one scan.
const WINDOW_BYTES: usize = if cfg!(test) { 40 } else { 256 << 10 };
/// For a selection that was given less room, once its turn has come.
const LEAST_WINDOW_BYTES: usize = if cfg!(test) { 20 } else { 4 << 10 };
const KEY_FIELD: u32 = 1;

/// A Range that cannot be refused any more, and the instant it reads.
#[derive(Clone)]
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

fn is_in_key_order(request: &RangeRequest) -> bool {
    request.sort_target() == SortTarget::Key && request.sort_order() != SortOrder::Descend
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
            request.limit > 0 && few(request.limit as u64) && is_in_key_order(request) && !self.is_filtered();
        request.range_end.is_empty()
            || request.count_only
            || stops_early
            || (request.sort_target() != SortTarget::Value
                && few(self.view.count(&self.keys(), self.revision())))
    }

    pub fn select(self) -> Result<Selection, Fault> {
        self.select_keeping(WINDOW_BYTES)
    }

    /// Keeps about `room` bytes of what it finds, and finds as much again each time that is taken.
    pub fn select_keeping(self, room: usize) -> Result<Selection, Fault> {
        let (mut len, mut delimited_bytes) = (0, 0);
        let mut window = Window::new(&self.request, room.min(WINDOW_BYTES));
        let more = self.find(&self.keys(), self.limit(), |key, version| {
            let bytes =
                if self.request.keys_only { bare_bytes(key, version) } else { version.location.bytes() };
            (len, delimited_bytes) = (len + 1, delimited_bytes + length_delimiter_len(bytes) + bytes);
            window.offer(key, version);
            ControlFlow::Continue(())
        })?;
        // The count is of the whole range, whatever the limit and the filters say.
        let saw_all = !more && !self.request.count_only && !self.is_filtered();
        let count = if saw_all { len as u64 } else { self.view.count(&self.keys(), self.revision()) };
        let revision = self.view.revision();
        Ok(Selection { revision, count, more, delimited_bytes, left: len, read: self, window })
    }

    /// Visits up to `limit` rows in their order. Returns whether there are more.
    fn find(
        &self,
        keys: &KeyRange,
        limit: usize,
        mut visit: impl FnMut(&[u8], Version) -> ControlFlow<()>,
    ) -> Result<bool, Fault> {
        let (view, request, revision) = (&self.view, &self.request, self.revision());
        if request.count_only {
            return Ok(false);
        }
        if is_in_key_order(request) {
            let mut found = 0;
            let cut = view.scan(keys, revision, |key, version| match self.admits(&version) {
                false => ControlFlow::Continue(()),
                true if found == limit => ControlFlow::Break(()),
                true => {
                    found += 1;
                    visit(key, version)
                }
            });
            return Ok(cut.is_some());
        }
        let mut hits = Vec::new();
        view.for_each(keys, revision, |key, version| {
            let key = if request.keys_only { key } else { &[] };
            hits.extend(self.admits(&version).then(|| Hit { key: key.into(), version }));
        });
        sort(view, &mut hits, request.sort_target(), request.sort_order() == SortOrder::Descend)?;
        let cut = hits.iter().take(limit).try_for_each(|hit| visit(&hit.key, hit.version));
        Ok(cut.is_break() || hits.len() > limit)
    }

    fn limit(&self) -> usize {
        usize::try_from(self.request.limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX)
    }

    fn keys(&self) -> KeyRange {
        KeyRange::from_wire(&self.request.key, &self.request.range_end)
    }

    fn revision(&self) -> Revision {
        if self.request.revision > 0 { Revision(self.request.revision) } else { self.view.revision() }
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
    /// Of all the encoded `KeyValue`s, each with its length before it.
    pub delimited_bytes: usize,
    left: usize,
    read: Read,
    window: Window,
}

/// The next rows of a selection.
struct Window {
    rows: Rows,
    taken: usize,
    bytes: usize,
    room: usize,
    /// The key of the first row that found no room.
    beyond: Option<Bytes>,
}

enum Rows {
    Stored(Vec<Location>),
    /// Encoded `KeyValue`s without values, made from the index alone.
    Bare(Vec<Box<[u8]>>),
}

fn without_key(version: Version) -> KeyValue {
    KeyValue {
        create_revision: version.created.0,
        mod_revision: version.modified.0,
        version: version.version,
        lease: LeaseId::to_wire(version.lease),
        ..KeyValue::default()
    }
}

fn bare_bytes(key: &[u8], version: Version) -> usize {
    key_len(KEY_FIELD) + length_delimiter_len(key.len()) + key.len() + without_key(version).encoded_len()
}

impl Window {
    fn new(request: &RangeRequest, room: usize) -> Self {
        let rows = if request.keys_only { Rows::Bare(Vec::new()) } else { Rows::Stored(Vec::new()) };
        // A sort cannot be resumed, so it keeps all or nothing.
        let room = if is_in_key_order(request) || room == 0 { room } else { usize::MAX };
        Self { rows, taken: 0, bytes: 0, room, beyond: None }
    }

    fn offer(&mut self, key: &[u8], version: Version) {
        if self.bytes >= self.room {
            self.beyond.get_or_insert_with(|| Bytes::copy_from_slice(key));
            return;
        }
        match &mut self.rows {
            Rows::Stored(rows) => {
                self.bytes += size_of::<Location>();
                rows.push(version.location);
            }
            Rows::Bare(rows) => {
                let row =
                    KeyValue { key: Bytes::copy_from_slice(key), ..without_key(version) }.encode_to_vec();
                self.bytes += size_of::<Box<[u8]>>() + row.len();
                rows.push(row.into());
            }
        }
    }

    fn sizes(&self) -> impl Iterator<Item = usize> {
        (self.taken..).map_while(|at| match &self.rows {
            Rows::Stored(rows) => rows.get(at).map(Location::bytes),
            Rows::Bare(rows) => rows.get(at).map(|row| row.len()),
        })
    }
}

impl Selection {
    /// How many `KeyValue`s have not been taken yet.
    pub fn left(&self) -> usize {
        self.left
    }

    /// Lets go of the buffer that its request came in, which may be far larger than its keys.
    pub fn detach(&mut self) {
        let RangeRequest { key, range_end, .. } = &mut self.read.request;
        (*key, *range_end) = (Bytes::copy_from_slice(key), Bytes::copy_from_slice(range_end));
    }

    /// The memory that it holds, or that its sort will hold.
    pub fn kept_bytes(&self) -> usize {
        let (request, window) = (&self.read.request, &self.window);
        let row_bytes = match window.rows {
            _ if window.room > 0 || is_in_key_order(request) => window.bytes,
            Rows::Stored(_) => self.left * size_of::<Location>(),
            Rows::Bare(_) => self.left * size_of::<Box<[u8]>>() + self.delimited_bytes,
        };
        let key_bytes =
            request.key.len() + request.range_end.len() + window.beyond.as_ref().map_or(0, Bytes::len);
        size_of::<Self>() + row_bytes + key_bytes
    }

    /// Visits the next encoded `KeyValue`s, until they add up to `budget` bytes.
    pub fn take(&mut self, budget: usize, mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        let mut spent = 0;
        while self.left > 0 && spent < budget {
            if self.window.sizes().next().is_none() {
                self.move_window()?;
            }
            let within_budget = |size: &usize| {
                let within = spent < budget;
                spent += size;
                within
            };
            let window = &mut self.window;
            let taken = window.taken..window.taken + window.sizes().take_while(within_budget).count();
            assert!(!taken.is_empty(), "a view gives the same rows each time");
            (window.taken, self.left) = (taken.end, self.left - taken.len());
            match &window.rows {
                Rows::Stored(rows) => self.read.view.read(&rows[taken], &mut visit)?,
                Rows::Bare(rows) => rows[taken].iter().for_each(|row| visit(row)),
            }
        }
        Ok(())
    }

    fn move_window(&mut self) -> Result<(), Fault> {
        let request = &self.read.request;
        let start = self.window.beyond.as_ref().filter(|_| is_in_key_order(request)).unwrap_or(&request.key);
        let keys = KeyRange::from_wire(start, &request.range_end);
        let mut window = Window::new(request, self.window.room.max(LEAST_WINDOW_BYTES));
        self.read.find(&keys, self.left, |key, version| {
            window.offer(key, version);
            if window.beyond.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        self.window = window;
        Ok(())
    }
}
