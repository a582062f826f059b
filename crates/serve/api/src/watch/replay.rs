//! Encoding events, and reading those of a large response again while it is sent.

use std::{
    collections::VecDeque,
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard},
};

use quorate_disk::Fault;
use quorate_store::{Change, Location, Revision, View};

use super::interest::Interest;
use crate::message::{CHUNK_BYTES, Part, field_bytes, open_field, put_field};

/// The numbers of the fields that are encoded by hand.
const RESPONSE_EVENTS: u32 = 11;
const EVENT_KV: u32 = 2;
const EVENT_PREV_KV: u32 = 3;
const EVENT_TYPE_DELETE: &[u8] = &[1 << 3, 1];

/// A large response is read again in at most this many windows. History can be entered only at the start of a revision,
/// so each window into a huge revision scans it from its start.
const MOST_WINDOWS: usize = 32;

pub(super) struct Event<'a> {
    kind: &'static [u8],
    key_value: &'a [u8],
    previous: Option<Location>,
}

impl<'a> Event<'a> {
    pub(super) fn of(change: &Change<'a>, interest: &Interest) -> Self {
        let wants_previous = interest.previous && change.revision > interest.compacted_at_creation;
        Self {
            kind: if change.is_deletion { EVENT_TYPE_DELETE } else { &[] },
            key_value: change.key_value,
            previous: wants_previous.then(|| change.previous()).flatten(),
        }
    }

    /// As a field of a response.
    pub(super) fn bytes(&self) -> usize {
        field_bytes(RESPONSE_EVENTS, self.inner_bytes())
    }

    fn inner_bytes(&self) -> usize {
        self.kind.len()
            + field_bytes(EVENT_KV, self.key_value.len())
            + self.previous.map_or(0, |previous| field_bytes(EVENT_PREV_KV, previous.bytes()))
    }

    pub(super) fn encode(&self, view: &View, out: &mut Vec<u8>) -> Result<(), Fault> {
        out.reserve(self.bytes());
        self.encode_start(out);
        encode_previous(view, self.previous, out)
    }

    /// All but the previous value.
    fn encode_start(&self, out: &mut Vec<u8>) {
        open_field(RESPONSE_EVENTS, self.inner_bytes(), out);
        out.extend_from_slice(self.kind);
        put_field(EVENT_KV, self.key_value, out);
    }
}

fn encode_previous(view: &View, previous: Option<Location>, out: &mut Vec<u8>) -> Result<(), Fault> {
    view.read(previous.as_slice(), |previous| put_field(EVENT_PREV_KV, previous, out))
}

/// The events of some revisions. The fragments of a response share it, and are sent in order.
#[derive(Clone)]
pub(super) struct Replay(Arc<Mutex<Cursor>>);

struct Cursor {
    view: View,
    interest: Arc<Interest>,
    from: Revision,
    /// The events of `from` that earlier windows held.
    passed: usize,
    last: Revision,
    window_bytes: usize,
    /// The start of each event in the window, and what it still lacks.
    window: VecDeque<(Vec<u8>, Option<Location>)>,
    kept_bytes: usize,
}

const ENTRY_BYTES: usize = size_of::<(Vec<u8>, Option<Location>)>();

impl Replay {
    /// `own_bytes` is the size of the events without their previous values.
    pub(super) fn new(
        view: &View,
        interest: &Arc<Interest>,
        from: Revision,
        last: Revision,
        own_bytes: usize,
    ) -> Self {
        Self(Arc::new(Mutex::new(Cursor {
            view: view.clone(),
            interest: interest.clone(),
            from,
            passed: 0,
            last,
            window_bytes: (own_bytes / MOST_WINDOWS).max(CHUNK_BYTES / 2),
            window: VecDeque::new(),
            kept_bytes: 0,
        })))
    }

    /// The events that make up the next `bytes` bytes.
    pub(super) fn next(&self, bytes: usize) -> impl Part + use<> {
        Fragment { replay: self.clone(), left: bytes }
    }

    fn cursor(&self) -> MutexGuard<'_, Cursor> {
        self.0.lock().expect("no holder of the lock has panicked")
    }
}

impl Cursor {
    fn move_window(&mut self) -> Result<(), Fault> {
        let (mut at, mut first_left_out, mut own_bytes) = ((self.from, 0), None, 0);
        let next = self.view.changes(&self.interest.keys, self.from, usize::MAX, |change| {
            if self.interest.wants(&change) {
                at = if at.0 == change.revision { at } else { (change.revision, 0) };
                if own_bytes >= self.window_bytes {
                    first_left_out.get_or_insert(at);
                } else if at >= (self.from, self.passed) {
                    let (event, mut start) = (Event::of(&change, &self.interest), Vec::new());
                    start
                        .reserve_exact(event.bytes() - event.previous.map_or(0, |previous| previous.bytes()));
                    event.encode_start(&mut start);
                    own_bytes += change.key_value.len();
                    self.kept_bytes += ENTRY_BYTES + start.len();
                    self.window.push_back((start, event.previous));
                }
                at.1 += 1;
            }
            let enough = own_bytes >= self.window_bytes || change.revision >= self.last;
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        (self.from, self.passed) = first_left_out.unwrap_or((next, 0));
        Ok(())
    }

    fn encode_next(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        if self.window.is_empty() {
            self.move_window()?;
        }
        let (start, previous) = self.window.pop_front().expect("a view gives the same events each time");
        self.kept_bytes -= ENTRY_BYTES + start.len();
        out.extend_from_slice(&start);
        encode_previous(&self.view, previous, out)
    }
}

struct Fragment {
    replay: Replay,
    left: usize,
}

impl Part for Fragment {
    fn read(&mut self, budget: usize, out: &mut Vec<u8>) -> Result<bool, Fault> {
        let (mut cursor, start) = (self.replay.cursor(), out.len());
        while out.len() - start < budget.min(self.left) {
            cursor.encode_next(out)?;
        }
        self.left -= out.len() - start;
        Ok(self.left == 0)
    }

    fn kept_bytes(&self) -> usize {
        size_of::<Cursor>() + self.replay.cursor().kept_bytes
    }
}
