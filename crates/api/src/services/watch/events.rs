//! Turning history into watch responses.

use std::{ops::ControlFlow, sync::Arc};

use prost::Message as _;
use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{ResponseHeader, WatchResponse};
use quorate_store::{Change, KeyRange, Revision, View};

use crate::message::{Message, field_bytes, open_field, put_field};

/// The numbers of the fields that are encoded by hand.
const RESPONSE_EVENTS: u32 = 11;
const EVENT_KV: u32 = 2;
const EVENT_PREV_KV: u32 = 3;
const EVENT_TYPE_DELETE: &[u8] = &[1 << 3, 1];

/// History from before a watch began comes in large responses, as etcd's clients expect.
const HISTORY_REVISIONS: usize = 1000;
const HISTORY_BYTES: usize = 16 << 20;
/// What is read in one turn, beyond which a client that does not read costs nothing.
const TURN_BYTES: usize = 256 << 10;
const SCAN_BYTES: usize = 4 * HISTORY_BYTES;

/// What a watch asked for.
pub(super) struct Interest {
    pub(super) id: i64,
    pub(super) keys: KeyRange,
    pub(super) puts: bool,
    pub(super) deletes: bool,
    pub(super) previous: bool,
    pub(super) fragment_bytes: Option<usize>,
    pub(super) created_at: Revision,
    pub(super) compacted_at_creation: Revision,
}

pub(super) struct Delivery {
    pub(super) id: i64,
    pub(super) responses: Vec<Message>,
    /// The revision to read next; `None` where the watch has ended because its history is gone.
    pub(super) next: Option<Revision>,
}

/// Reads for each cursor in turn, until there is enough to send.
pub(super) fn read(
    view: &View,
    header: ResponseHeader,
    cursors: &[(Arc<Interest>, Revision)],
) -> Result<Vec<Delivery>, Fault> {
    let (mut deliveries, mut bytes) = (Vec::with_capacity(cursors.len()), 0);
    for (interest, from) in cursors {
        let delivery = read_one(view, header, interest, *from)?;
        bytes += delivery.responses.iter().map(Message::len).sum::<usize>();
        deliveries.push(delivery);
        if bytes >= TURN_BYTES {
            break;
        }
    }
    Ok(deliveries)
}

fn read_one(
    view: &View,
    header: ResponseHeader,
    interest: &Interest,
    from: Revision,
) -> Result<Delivery, Fault> {
    let id = interest.id;
    if from < view.released().max(interest.compacted_at_creation) {
        let compact_revision = view.compacted().0;
        let end = WatchResponse {
            header: Some(header),
            watch_id: id,
            canceled: true,
            compact_revision,
            ..Default::default()
        };
        return Ok(Delivery { id, responses: vec![Message::of(&end)], next: None });
    }
    let mut batch = Batch { interest, header, responses: Vec::new(), events: Vec::new(), ends: Vec::new() };
    let (mut last, mut revisions, mut bytes) = (Revision(0), 0, 0);
    let next = view.changes(&interest.keys, from, SCAN_BYTES, |change| {
        if !(if change.is_deletion { interest.deletes } else { interest.puts }) {
            return Ok(ControlFlow::Continue(()));
        }
        let is_history = change.revision <= interest.created_at;
        if change.revision > last {
            // Later revisions go one to a response, so that lagging cannot push one past a client's size limit.
            if !is_history {
                batch.finish(if last <= interest.created_at { change.revision.previous() } else { last });
            }
            (last, revisions) = (change.revision, revisions + 1);
        }
        bytes += batch.push(view, &change)?;
        let enough =
            revisions >= HISTORY_REVISIONS || bytes >= if is_history { HISTORY_BYTES } else { TURN_BYTES };
        Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    // Clients resume after a header's revision, so it never runs ahead of an event that is still to come.
    batch.finish(if last <= interest.created_at { next.previous() } else { last });
    Ok(Delivery { id, responses: batch.responses, next: Some(next) })
}

/// Events that go out as one response, or as its fragments.
struct Batch<'a> {
    interest: &'a Interest,
    header: ResponseHeader,
    responses: Vec<Message>,
    events: Vec<u8>,
    /// Where each event ends, if the response may be split.
    ends: Vec<usize>,
}

impl Batch<'_> {
    /// Returns the bytes added.
    fn push(&mut self, view: &View, change: &Change) -> Result<usize, Fault> {
        let wants_previous = self.interest.previous && change.revision > self.interest.compacted_at_creation;
        let previous = wants_previous.then(|| change.previous()).flatten();
        let kind = if change.is_deletion { EVENT_TYPE_DELETE } else { &[] };
        let bytes = kind.len()
            + field_bytes(EVENT_KV, change.key_value.len())
            + previous.map_or(0, |previous| field_bytes(EVENT_PREV_KV, previous.bytes()));
        self.events.reserve(field_bytes(RESPONSE_EVENTS, bytes));
        open_field(RESPONSE_EVENTS, bytes, &mut self.events);
        self.events.extend_from_slice(kind);
        put_field(EVENT_KV, change.key_value, &mut self.events);
        view.read(previous.as_slice(), |previous| put_field(EVENT_PREV_KV, previous, &mut self.events))?;
        self.ends.extend(self.interest.fragment_bytes.map(|_| self.events.len()));
        Ok(bytes)
    }

    fn finish(&mut self, Revision(revision): Revision) {
        let header = Some(ResponseHeader { revision, ..self.header });
        let mut envelope =
            WatchResponse { header, watch_id: self.interest.id, fragment: true, ..Default::default() };
        let room = self.interest.fragment_bytes.map(|limit| limit.saturating_sub(envelope.encoded_len()));
        let mut start = 0;
        while start < self.events.len() {
            // A fragment holds at least one event, however large.
            let rest = &self.ends[self.ends.partition_point(|end| *end <= start)..];
            let fitting = |room| rest[rest.partition_point(|end| end - start < room).saturating_sub(1)];
            let end = room.map_or(self.events.len(), fitting);
            envelope.fragment = end < self.events.len();
            let mut response = Vec::with_capacity(envelope.encoded_len() + end - start);
            envelope.encode_raw(&mut response);
            response.extend_from_slice(&self.events[start..end]);
            self.responses.push(response.into());
            start = end;
        }
        self.events.clear();
        self.ends.clear();
    }
}
