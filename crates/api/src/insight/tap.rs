//! The latest requests, kept only while somebody asks for them.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use quorate_proto::quoratepb::TracedRequest;
use tokio::time::Instant;

const STAYS_ON: Duration = Duration::from_secs(5);
const KEPT_BYTES: usize = 4 << 20;
/// An answer shares its connection with Raft's messages.
const ANSWER_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Tap {
    is_on: AtomicBool,
    ring: Mutex<Option<Ring>>,
}

struct Ring {
    until: Instant,
    /// The numbers of the first request that it has had, and of the first that it has. No earlier ring has used them.
    began_at: u64,
    first: u64,
    requests: VecDeque<TracedRequest>,
    bytes: usize,
}

pub(crate) struct Draught {
    pub(crate) requests: Vec<TracedRequest>,
    pub(crate) next: u64,
    pub(crate) missed: u64,
}

impl Tap {
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub(super) fn record(&self, request: TracedRequest) {
        let mut ring = self.ring.lock();
        ring.take_if(|ring| ring.until < Instant::now());
        let Some(ring) = &mut *ring else { return self.is_on.store(false, Relaxed) };
        ring.bytes += weight(&request);
        ring.requests.push_back(request);
        while ring.bytes > KEPT_BYTES
            && let Some(oldest) = ring.requests.pop_front()
        {
            (ring.first, ring.bytes) = (ring.first + 1, ring.bytes - weight(&oldest));
        }
    }

    /// Turns it on. A first call, which has no `next`, gets nothing.
    pub(crate) fn draw(&self, next: Option<u64>, is_wanted: impl Fn(&TracedRequest) -> bool) -> Draught {
        let (mut ring, until) = (self.ring.lock(), Instant::now() + STAYS_ON);
        let first = quorate_runtime::unix_time().as_micros() as u64;
        let ring =
            ring.get_or_insert(Ring { until, began_at: first, first, requests: VecDeque::new(), bytes: 0 });
        ring.until = until;
        self.is_on.store(true, Relaxed);

        let end = ring.first + ring.requests.len() as u64;
        let from = next.unwrap_or(end).clamp(ring.began_at, end);
        let mut draught = Draught {
            requests: Vec::new(),
            next: from.max(ring.first),
            missed: ring.first.saturating_sub(from),
        };
        let mut bytes = 0;
        for request in ring.requests.range((draught.next - ring.first) as usize..) {
            if bytes > ANSWER_BYTES {
                break;
            }
            draught.next += 1;
            if is_wanted(request) {
                bytes += request.encoded_len();
                draught.requests.push(request.clone());
            }
        }
        draught
    }
}

fn weight(request: &TracedRequest) -> usize {
    size_of::<TracedRequest>() + request.encoded_len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_request_is_drawn_once_or_counted_as_missed_until_nobody_asks() {
        let (tap, count) = (Tap::default(), 50_000);
        assert!(!tap.is_on());
        let mut next = tap.draw(None, |_| true).next;
        (0..count).for_each(|revision| tap.record(TracedRequest { revision, ..TracedRequest::default() }));
        let (mut drawn, mut missed) = (Vec::new(), 0);
        for _ in 0..10 {
            let draught = tap.draw(Some(next), |_| true);
            drawn.extend(draught.requests.iter().map(|request| request.revision));
            (next, missed) = (draught.next, missed + draught.missed as i64);
        }
        assert!(missed > 0 && drawn.into_iter().eq(missed..count));
        assert!(tap.draw(Some(u64::MAX), |_| true).requests.is_empty());

        tokio::time::advance(2 * STAYS_ON).await;
        tap.record(TracedRequest::default());
        assert!(!tap.is_on() && tap.ring.lock().is_none());
    }
}
