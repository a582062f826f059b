//! Timing one call, while `quorate trace` is polling or the call is sampled for OpenTelemetry.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use quorate_proto::{
    etcdserverpb::{DeleteRangeRequest, PutRequest, RangeRequest, TxnRequest, request_op::Request},
    quoratepb::{KeySpan, TracedRequest},
};
use quorate_runtime::unix_time;
use quorate_store::Revision;
use tokio::time::Instant;

use crate::{activity::Sampled, api::Api, limits::Ticket};

pub(crate) const MOST_KEYS: usize = 8;
const LONGEST_KEY_BYTES: usize = 512;

/// The notes on one call. They are recorded on drop, so a call that its client abandons is recorded too.
pub(crate) struct CallTrace {
    api: Arc<Api>,
    ticket: Ticket,
    service: &'static str,
    sampled: Option<Sampled>,
    began: Instant,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    request: TracedRequest,
    user: String,
    waits_since: Option<Instant>,
    first_waited_us: u64,
}

impl Notes {
    fn stop_waiting(&mut self) {
        self.request.quorum_us += self.waits_since.take().map_or(0, micros);
    }
}

impl CallTrace {
    pub(crate) fn begin(
        api: &Arc<Api>,
        ticket: &Ticket,
        service: &'static str,
        method: &str,
        traceparent: Option<&[u8]>,
    ) -> Option<Arc<Self>> {
        let sampled = api.options.spans.as_ref().and_then(|spans| spans.sample(traceparent));
        (sampled.is_some() || api.trace_buffer.is_on()).then(|| {
            let (unix_us, error) = (unix_time().as_micros() as u64, "the client has given up".into());
            let request = TracedRequest { unix_us, method: method.into(), error, ..TracedRequest::default() };
            let notes = Mutex::new(Notes { request, ..Notes::default() });
            Arc::new(Self {
                api: api.clone(),
                ticket: ticket.clone(),
                service,
                sampled,
                began: Instant::now(),
                notes,
            })
        })
    }

    /// Notes that the request has arrived, and which keys it names. A txn's keys are noted by its handler instead,
    /// since decoding a txn can take much memory and must first be paid for.
    pub(crate) fn received(&self, message: &Bytes) {
        let (mut notes, message) = (self.notes.lock(), message.clone());
        notes.request.receive_us = micros(self.began);
        let span = match &notes.request.method[..] {
            "Range" | "RangeStream" => RangeRequest::decode(message).map(|it| (it.key, it.range_end)),
            "DeleteRange" => DeleteRangeRequest::decode(message).map(|it| (it.key, it.range_end)),
            "Put" => PutRequest::decode(message).map(|it| (it.key, Bytes::new())),
            _ => return,
        };
        drop(notes);
        span.iter().for_each(|(key, range_end)| self.touches(key, range_end));
    }

    pub(crate) fn touches(&self, key: &[u8], range_end: &[u8]) {
        let request = &mut self.notes.lock().request;
        // Copies, since a slice would keep the whole message.
        let cut = |bytes: &[u8]| Bytes::copy_from_slice(&bytes[..bytes.len().min(LONGEST_KEY_BYTES)]);
        let span = KeySpan { key: cut(key), range_end: cut(range_end) };
        if request.keys.len() < MOST_KEYS && !request.keys.contains(&span) {
            request.keys_are_cut |= key.len().max(range_end.len()) > LONGEST_KEY_BYTES;
            request.keys.push(span);
        }
    }

    pub(crate) fn touches_all_of(&self, txn: &TxnRequest) {
        for operation in txn.success.iter().chain(&txn.failure).filter_map(|it| it.request.as_ref()) {
            match operation {
                Request::RequestRange(it) => self.touches(&it.key, &it.range_end),
                Request::RequestPut(it) => self.touches(&it.key, &[]),
                Request::RequestDeleteRange(it) => self.touches(&it.key, &it.range_end),
                Request::RequestTxn(nested) => self.touches_all_of(nested),
            }
        }
        txn.compare.iter().for_each(|it| self.touches(&it.key, &it.range_end));
    }

    pub(crate) fn is_by(&self, user: &str) {
        user.clone_into(&mut self.notes.lock().user);
    }

    pub(crate) fn asks_quorum(&self, is_write: bool) {
        let mut notes = self.notes.lock();
        notes.request.is_write |= is_write;
        notes.waits_since = Some(Instant::now());
        if notes.request.quorum_us == 0 {
            notes.first_waited_us = micros(self.began);
        }
        self.note_leader(&mut notes.request);
    }

    /// Notes that the wait for a quorum is over. It names the current leader, which just after an election may have
    /// only committed a write that its predecessor logged.
    pub(crate) fn has_quorum(&self, revision: Option<Revision>) {
        let mut notes = self.notes.lock();
        notes.stop_waiting();
        notes.request.revision = revision.map_or(notes.request.revision, |revision| revision.0);
        self.note_leader(&mut notes.request);
    }

    fn note_leader(&self, request: &mut TracedRequest) {
        let node = &self.api.node;
        let leader = node.leadership().borrow().leader;
        if let Some(leader) = leader {
            request.leader = node.state().members.name_of(leader);
            request.is_forwarded = leader != node.member_id();
        }
    }

    pub(crate) fn ends(&self, response_bytes: Result<usize, &str>) {
        let mut notes = self.notes.lock();
        notes.stop_waiting();
        let (request, total_us) = (&mut notes.request, micros(self.began));
        request.local_us = total_us.saturating_sub(request.receive_us + request.quorum_us);
        request.response_bytes = response_bytes.unwrap_or(0) as u64;
        request.error = response_bytes.err().map(|it| it.chars().take(200).collect()).unwrap_or_default();
    }
}

impl Drop for CallTrace {
    fn drop(&mut self) {
        self.notes.get_mut().stop_waiting();
        let Notes { mut request, user, first_waited_us, .. } = std::mem::take(self.notes.get_mut());
        request.client = Some(self.ticket.account().activity.requester(&user));
        let api = &self.api;
        if let Some((spans, sampled)) = api.options.spans.as_ref().zip(self.sampled) {
            spans.export(sampled, self.service, &request, first_waited_us);
        }
        api.trace_buffer.record(request);
    }
}

fn micros(since: Instant) -> u64 {
    since.elapsed().as_micros() as u64
}
