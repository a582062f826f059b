//! Turning history into watch responses.

use std::{ops::ControlFlow, sync::Arc};

use prost::Message as _;
use quorate_disk::Fault;
use quorate_proto::etcdserverpb::{ResponseHeader, WatchResponse};
use quorate_store::{Change, Revision, View};

use super::{
    cache::{CacheKey, ResponseCache},
    interest::{Delivery, Interest},
    replay::{Event, Replay},
};
use crate::{
    limits::{PieceSource, Ticket},
    message::Message,
};

/// History from before a watch began comes in large responses, as etcd's clients expect.
const HISTORY_REVISIONS: usize = 1000;
const HISTORY_BYTES: usize = 16 << 20;
/// How much is encoded in one read of history. The events of a larger response are read again as they are sent.
const BATCH_BYTES: usize = 256 << 10;
const SCAN_BYTES: usize = 4 * HISTORY_BYTES;

/// Reads for one cursor after another, until there is enough to send. Also returns the memory that the responses hold.
pub(crate) fn read_events(
    view: &View,
    header: ResponseHeader,
    cursors: &[(Arc<Interest>, Revision)],
    cache: &ResponseCache,
    ticket: &Ticket,
) -> (Result<Vec<Delivery>, Fault>, usize) {
    let (mut deliveries, room) = (Vec::with_capacity(cursors.len()), ticket.allowance(BATCH_BYTES));
    let (mut bytes, mut kept_bytes) = (0, 0);
    for (interest, from) in cursors {
        let delivery = match copy_or_read(view, header, interest, *from, room, cache) {
            Ok(delivery) => delivery,
            Err(fault) => return (Err(fault), 0),
        };
        bytes += delivery.responses.iter().map(Message::len).sum::<usize>();
        kept_bytes += delivery.responses.iter().map(Message::kept_bytes).sum::<usize>();
        deliveries.push(delivery);
        if bytes >= room {
            break;
        }
    }
    (Ok(deliveries), kept_bytes)
}

fn copy_or_read(
    view: &View,
    header: ResponseHeader,
    interest: &Arc<Interest>,
    from: Revision,
    room: usize,
    cache: &ResponseCache,
) -> Result<Delivery, Fault> {
    // The cache is skipped while memory is short, since a cached response could be larger than the room that is left.
    let cache_key = CacheKey::of(view, header, interest, from).filter(|_| room == BATCH_BYTES);
    if let Some(copy) = cache_key.and_then(|cache_key| cache.copy(interest, cache_key)) {
        return Ok(copy);
    }
    let delivery = read_one(view, header, interest, from, room)?;
    if let Some(cache_key) = cache_key {
        cache.offer(interest, cache_key, &delivery);
    }
    Ok(delivery)
}

fn read_one(
    view: &View,
    header: ResponseHeader,
    interest: &Arc<Interest>,
    from: Revision,
    room: usize,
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
        return Ok(Delivery { id, responses: vec![Message::of(&end)], events: 0, next: None });
    }
    let mut batch = Batch { view, interest, header, room, responses: Vec::new(), events: Events::default() };
    let (mut last, mut revisions, mut events, mut bytes) = (Revision(0), 0, 0, 0);
    let next = view.changes(&interest.keys, from, SCAN_BYTES, |change| {
        if !interest.wants(&change) {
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
        (bytes, events) = (bytes + batch.push(&change)?, events + 1);
        let enough = revisions >= HISTORY_REVISIONS || bytes >= if is_history { HISTORY_BYTES } else { room };
        Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    // Clients resume after a header's revision, so it never runs ahead of an event that is still to come.
    batch.finish(if last <= interest.created_at { next.previous() } else { last });
    Ok(Delivery { id, responses: batch.responses, events, next: Some(next) })
}

/// Makes the responses of one watch.
struct Batch<'a> {
    view: &'a View,
    interest: &'a Arc<Interest>,
    header: ResponseHeader,
    room: usize,
    responses: Vec<Message>,
    events: Events,
}

/// What goes out as one response, or as its fragments.
#[derive(Default)]
struct Events {
    revisions: Option<(Revision, Revision)>,
    bytes: usize,
    /// The part of `bytes` that is not previous values.
    own_bytes: usize,
    /// The encoded events. Once they outgrow the room, encoding stops and a [`Replay`] reads them all again.
    encoded: Vec<u8>,
    /// Where each fragment but the last ends.
    cuts: Vec<usize>,
}

impl Batch<'_> {
    fn envelope(&self, Revision(revision): Revision) -> WatchResponse {
        let header = Some(ResponseHeader { revision, ..self.header });
        WatchResponse { header, watch_id: self.interest.id, fragment: true, ..Default::default() }
    }

    /// Returns the bytes added.
    fn push(&mut self, change: &Change) -> Result<usize, Fault> {
        let event = Event::of(change, self.interest);
        let less_envelope =
            |limit: usize| limit.saturating_sub(self.envelope(self.view.revision()).encoded_len());
        let (fragment_room, events) = (self.interest.fragment_bytes.map(less_envelope), &mut self.events);
        // A fragment holds at least one event, however large.
        let filled = events.bytes - events.cuts.last().unwrap_or(&0);
        if filled > 0 && fragment_room.is_some_and(|room| filled + event.bytes() >= room) {
            events.cuts.push(events.bytes);
        }
        events.revisions.get_or_insert((change.revision, change.revision)).1 = change.revision;
        events.bytes += event.bytes();
        events.own_bytes += change.key_value.len();
        if events.bytes <= self.room {
            event.encode(self.view, &mut events.encoded)?;
        }
        Ok(event.bytes())
    }

    fn finish(&mut self, revision: Revision) {
        let Events { revisions, bytes, own_bytes, encoded, cuts } = std::mem::take(&mut self.events);
        let Some((first, last)) = revisions else { return };
        let replay =
            (bytes > self.room).then(|| Replay::new(self.view, self.interest, first, last, own_bytes));
        let (mut envelope, mut start) = (self.envelope(revision), 0);
        for end in cuts.into_iter().chain([bytes]) {
            envelope.fragment = end < bytes;
            let events = if replay.is_some() { &[] } else { &encoded[start..end] };
            let mut response = Vec::with_capacity(envelope.encoded_len() + events.len());
            envelope.encode_raw(&mut response);
            response.extend_from_slice(events);
            let mut response = Message::from(response);
            if let Some(replay) = &replay {
                response.defer(replay.next(end - start), end - start);
            }
            self.responses.push(response);
            start = end;
        }
    }
}
