//! One watch stream. One task orders all that a stream says, so a progress notice cannot overtake an event.
//!
//! History is read only when the client is ready for more.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use quorate_machine::Refusal;
use quorate_planted::planted;
use quorate_proto::etcdserverpb::{
    WatchCreateRequest, WatchRequest, WatchResponse, watch_create_request::FilterType,
    watch_request::RequestUnion,
};
use quorate_replica::{Subscription, Woken};
use quorate_store::{KeyRange, Revision, View};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::permission::{admit, cancel_reason};
use crate::{
    call::{Call, CallTrace, Responses, StreamAuth},
    limits::{Charge, FREE_BYTES, PieceSource, Ticket, WatcherClaim},
    message::Message,
    metrics::METRICS,
    status::Status,
    watch::{Delivery, Interest, read_events},
};

/// The watch id of a response that concerns the whole stream, or a watch that was refused.
const NO_WATCH: i64 = -1;
const WATCHES_SERVED_AT_ONCE: usize = 128;

struct Watch {
    interest: Arc<Interest>,
    /// The revision that the client asked to start at; 0 for "now".
    start: Revision,
    wants_notices: bool,
    /// It has been sent no event since the last periodic notice.
    quiet: bool,
    notice_due: bool,
    /// It has been told that its history is gone. As in etcd, its id stays taken until it is canceled.
    compacted: bool,
    _claim: WatcherClaim,
}

struct WatchStream {
    call: Call,
    stream_auth: StreamAuth,
    /// Ends when the client half-closes, which does not end the watches.
    requests: stream::Fuse<BoxStream<'static, Result<WatchRequest, Status>>>,
    subscription: Subscription,
    watches: BTreeMap<i64, Watch>,
    /// The watches that may have events, and the revision that each must read next.
    behind: BTreeMap<i64, Revision>,
    last_served: i64,
    next_id: i64,
    progress_requests: usize,
    notices: Interval,
    notices_due: bool,
    outbox: VecDeque<Message>,
    outbox_charge: Option<Charge>,
    /// Those that came into the outbox since it was last empty.
    pending_events: i64,
}

pub(crate) fn watch(call: Call, requests: BoxStream<'static, Result<WatchRequest, Status>>) -> Responses {
    // The jitter keeps the streams of one client from all speaking at once.
    let interval = call.api.options.progress_notify_interval.mul_f64(1.0 + fastrand::f64() / 10.0);
    let mut notices = tokio::time::interval_at(Instant::now() + interval, interval);
    notices.set_missed_tick_behavior(MissedTickBehavior::Delay);
    METRICS.watch_streams.inc();
    let watches = Box::new(WatchStream {
        subscription: call.subscribe(),
        call,
        stream_auth: StreamAuth::default(),
        requests: requests.fuse(),
        watches: BTreeMap::new(),
        behind: BTreeMap::new(),
        last_served: 0,
        next_id: 0,
        progress_requests: 0,
        notices,
        notices_due: false,
        outbox: VecDeque::new(),
        outbox_charge: None,
        pending_events: 0,
    });
    stream::try_unfold(watches, async |mut watches| Ok(Some((watches.next().await?, watches)))).boxed()
}

impl WatchStream {
    async fn next(&mut self) -> Result<Message, Status> {
        loop {
            if let Some(message) = self.outbox.pop_front() {
                return Ok(message);
            }
            self.outbox_charge = None;
            METRICS.pending_events.sub(std::mem::take(&mut self.pending_events));
            tokio::select! {
                biased;
                Some(request) = self.requests.next() => self.obey(request?).await?,
                _ = self.notices.tick() => self.schedule_notices(),
                () = tokio::task::consume_budget(), if !self.behind.is_empty() => {}
                () = self.subscription.arrival() => {}
            }
            self.advance().await?;
        }
    }

    async fn obey(&mut self, request: WatchRequest) -> Result<(), Status> {
        match request.request_union {
            Some(RequestUnion::CreateRequest(create)) => {
                let call = Call {
                    trace: CallTrace::begin(
                        &self.call.api,
                        &self.call.ticket,
                        "etcdserverpb.Watch",
                        "Watch",
                        None,
                    ),
                    ..self.call.clone()
                };
                call.note(|trace| trace.touches(&create.key, &create.range_end));
                let created =
                    admit(&mut self.stream_auth, &call, &create).await?.and_then(|()| self.create(create));
                call.note(|trace| trace.ends(created.as_ref().map(|()| 0).map_err(String::as_str)));
                if let Err(cancel_reason) = created {
                    let refusal =
                        WatchResponse { created: true, canceled: true, cancel_reason, ..Default::default() };
                    self.say(NO_WATCH, self.call.api.node.state().keys.revision(), refusal);
                }
            }
            Some(RequestUnion::CancelRequest(cancel)) => self.cancel(cancel.watch_id, String::new()),
            Some(RequestUnion::ProgressRequest(_)) => self.progress_requests += 1,
            None => {}
        }
        Ok(())
    }

    fn create(&mut self, request: WatchCreateRequest) -> Result<(), String> {
        let claim = self.call.api.budgets.watcher(request.key.len() + request.range_end.len());
        let _claim = claim.map_err(|refusal| refusal.message)?;
        // Copies, since a slice would keep all that came with the request.
        let key = Bytes::copy_from_slice(if request.key.is_empty() { &[0] } else { &request.key });
        let keys = KeyRange::from_wire(&key, &Bytes::copy_from_slice(&request.range_end));
        let start = Revision(request.start_revision);
        if start.0 < 0 {
            return Err(Refusal::Compacted.to_string());
        }
        if !keys.contains(&key) {
            return Err("mvcc: watcher range is empty".into());
        }
        let id = match request.watch_id {
            0 => self.choose_id(),
            id if self.watches.contains_key(&id) => {
                return Err("mvcc: duplicate watch ID provided on the WatchStream".into());
            }
            id => id,
        };

        let view = self.subscription.add(id, keys.clone());
        if start.0 > 0 && (start < view.compacted() || view.has_changes(&keys, start)) {
            self.behind.insert(id, start);
        }
        let filtered = |filter: FilterType| request.filters.contains(&filter.into());
        let interest = Interest {
            id,
            keys,
            puts: !filtered(FilterType::Noput),
            deletes: !filtered(FilterType::Nodelete),
            previous: request.prev_kv,
            fragment_bytes: request.fragment.then_some(self.call.api.options.max_request_bytes),
            created_at: view.revision(),
            compacted_at_creation: view.compacted(),
        };
        let (interest, wants_notices) = (Arc::new(interest), request.progress_notify);
        self.watches.insert(
            id,
            Watch {
                interest,
                start,
                wants_notices,
                quiet: true,
                notice_due: false,
                compacted: false,
                _claim,
            },
        );
        METRICS.watchers.inc();
        self.say(id, view.revision(), WatchResponse { created: true, ..Default::default() });
        Ok(())
    }

    fn choose_id(&mut self) -> i64 {
        while self.watches.contains_key(&self.next_id) {
            self.next_id += 1;
        }
        self.next_id += 1;
        self.next_id - 1
    }

    /// An unknown id gets no answer.
    fn cancel(&mut self, id: i64, cancel_reason: String) {
        if self.watches.remove(&id).is_some() {
            self.subscription.remove(id);
            self.behind.remove(&id);
            METRICS.watchers.dec();
            self.say(
                id,
                self.call.api.node.state().keys.revision(),
                WatchResponse { canceled: true, cancel_reason, ..Default::default() },
            );
        }
    }

    /// Cancels the watches whose user may no longer read their keys.
    fn cancel_forbidden(&mut self) -> Result<(), Status> {
        let Some(auth) = self.stream_auth.changed_auth(&self.call.api) else { return Ok(()) };
        let mut forbidden = Vec::new();
        for (id, watch) in &self.watches {
            forbidden.extend(
                self.stream_auth.check(&auth, &watch.interest.keys)?.err().map(|status| (*id, status)),
            );
        }
        forbidden.into_iter().for_each(|(id, status)| self.cancel(id, cancel_reason(status)));
        Ok(())
    }

    fn schedule_notices(&mut self) {
        for watch in self.watches.values_mut().filter(|watch| watch.wants_notices) {
            watch.notice_due = std::mem::replace(&mut watch.quiet, true);
            self.notices_due |= watch.notice_due;
        }
    }

    /// Only a large response that is under way holds the view for longer, so an idle stream pins no files.
    async fn advance(&mut self) -> Result<(), Status> {
        let Woken { view, unread_from } = self.subscription.take();
        self.cancel_forbidden()?;
        for (id, from) in unread_from {
            let from = self.watches.get(&id).map(|watch| {
                if planted!("future-watch-gets-old-events") { from } else { from.max(watch.start) }
            });
            if let Some(from) = from.filter(|from| *from <= view.revision()) {
                self.behind.entry(id).or_insert(from);
            }
        }
        self.serve_some(&view).await?;
        // The feed is told how far this stream lags. A sample of its watches is enough for that, and bounds the work.
        self.subscription.set_behind_from(self.behind.values().take(WATCHES_SERVED_AT_ONCE).min().copied());
        self.report_progress(view.revision());
        Ok(())
    }

    /// Serves the watches that are behind, round-robin.
    async fn serve_some(&mut self, view: &View) -> Result<(), Status> {
        let after = self.behind.range((Bound::Excluded(self.last_served), Bound::Unbounded));
        let round = after.chain(self.behind.range(..=self.last_served)).take(WATCHES_SERVED_AT_ONCE);
        let cursors: Vec<_> = round.map(|(id, from)| (self.watches[id].interest.clone(), *from)).collect();
        let Some(oldest) = cursors.iter().map(|(_, from)| *from).min() else { return Ok(()) };
        let (header, api) = (self.call.api.header(Revision(0)), self.call.api.clone());
        let (bulky_through, seen) = (&self.call.api.bulky_through, view.clone());
        let is_quick = view.is_recent(oldest) && oldest.0 > bulky_through.load(Relaxed);
        let read = move |ticket: &Ticket| read_events(&seen, header, &cursors, &api.watch_cache, ticket);
        let deliveries = self.call.ticket.read(is_quick, read).await;
        for Delivery { id, responses, events, next } in
            deliveries.map_err(|fault| self.call.api.halt(fault))?
        {
            self.last_served = id;
            match next.filter(|next| *next <= view.revision()) {
                Some(next) => self.behind.insert(id, next),
                None => self.behind.remove(&id),
            };
            if let Some(watch) = self.watches.get_mut(&id) {
                watch.quiet &= responses.is_empty();
                watch.compacted = next.is_none();
            }
            if next.is_none() {
                self.subscription.remove(id);
            }
            self.outbox.extend(responses);
            self.pending_events += events as i64;
            METRICS.pending_events.add(events as i64);
        }
        let is_bulky = self.outbox.iter().any(|response| response.in_memory().is_none());
        if is_bulky {
            bulky_through.fetch_max(view.revision().0, Relaxed);
        }
        // The first response leaves at once and is counted by the transport, so only the rest are claimed here.
        let bytes = self.outbox.iter().skip(1).map(Message::kept_bytes).sum();
        self.outbox_charge = (is_bulky || bytes > FREE_BYTES).then(|| self.call.ticket.charge(bytes));
        Ok(())
    }

    /// A notice promises that every event up to `revision` has been sent.
    fn report_progress(&mut self, revision: Revision) {
        let can_promise = |watch: &Watch| !watch.compacted && watch.start <= revision;
        let mut notices = Vec::new();
        if std::mem::take(&mut self.notices_due) {
            for (id, watch) in &mut self.watches {
                let caught_up = !self.behind.contains_key(id);
                if std::mem::take(&mut watch.notice_due) && can_promise(watch) && caught_up {
                    notices.push(*id);
                }
            }
        }
        if self.progress_requests > 0 && (self.behind.is_empty() || planted!("progress-ahead-of-events")) {
            // Bounded, however many were asked for while a watch was catching up.
            let requests = std::mem::take(&mut self.progress_requests).min(WATCHES_SERVED_AT_ONCE);
            if !self.watches.is_empty() && self.watches.values().all(can_promise) {
                notices.extend(std::iter::repeat_n(NO_WATCH, requests));
            }
        }
        notices.into_iter().for_each(|id| self.say(id, revision, WatchResponse::default()));
    }

    fn say(&mut self, watch_id: i64, revision: Revision, response: WatchResponse) {
        let header = Some(self.call.api.header(revision));
        self.outbox.push_back(Message::of(&WatchResponse { header, watch_id, ..response }));
    }
}

impl Drop for WatchStream {
    fn drop(&mut self) {
        METRICS.watchers.sub(self.watches.len() as i64);
        METRICS.pending_events.sub(self.pending_events);
        METRICS.watch_streams.dec();
    }
}
