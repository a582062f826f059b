//! A ring buffer of the latest calls, for `quorate trace`. It records only while a tracer keeps polling it.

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
/// The most that one poll returns, since the answer shares a connection with Raft's messages.
const ANSWER_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct TraceBuffer {
    is_on: AtomicBool,
    ring: Mutex<Option<Ring>>,
}

struct Ring {
    until: Instant,
    /// Requests are numbered. `began_at` is the first that this ring ever held, and `first` the oldest that it still
    /// holds. Numbering starts from the clock, so a cursor left from an earlier ring lies before both.
    began_at: u64,
    first: u64,
    requests: VecDeque<TracedRequest>,
    bytes: usize,
}

pub(crate) struct Polled {
    pub(crate) requests: Vec<TracedRequest>,
    pub(crate) next: u64,
    pub(crate) missed: u64,
}

impl TraceBuffer {
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub(crate) fn record(&self, request: TracedRequest) {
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

    /// Turns recording on, and returns the requests from the cursor `next` on. A first poll has no cursor, and gets
    /// only a cursor back.
    pub(crate) fn poll(&self, next: Option<u64>, is_wanted: impl Fn(&TracedRequest) -> bool) -> Polled {
        let (mut ring, until) = (self.ring.lock(), Instant::now() + STAYS_ON);
        let first = quorate_runtime::unix_time().as_micros() as u64;
        let ring =
            ring.get_or_insert(Ring { until, began_at: first, first, requests: VecDeque::new(), bytes: 0 });
        ring.until = until;
        self.is_on.store(true, Relaxed);

        let end = ring.first + ring.requests.len() as u64;
        let from = next.unwrap_or(end).clamp(ring.began_at, end);
        let mut polled = Polled {
            requests: Vec::new(),
            next: from.max(ring.first),
            missed: ring.first.saturating_sub(from),
        };
        let mut bytes = 0;
        for request in ring.requests.range((polled.next - ring.first) as usize..) {
            if bytes > ANSWER_BYTES {
                break;
            }
            polled.next += 1;
            if is_wanted(request) {
                bytes += request.encoded_len();
                polled.requests.push(request.clone());
            }
        }
        polled
    }
}

fn weight(request: &TracedRequest) -> usize {
    size_of::<TracedRequest>() + request.encoded_len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_request_is_polled_once_or_counted_as_missed_until_nobody_asks() {
        let (trace_buffer, count) = (TraceBuffer::default(), 50_000);
        assert!(!trace_buffer.is_on());
        let mut next = trace_buffer.poll(None, |_| true).next;
        (0..count)
            .for_each(|revision| trace_buffer.record(TracedRequest { revision, ..TracedRequest::default() }));
        let (mut polled_so_far, mut missed) = (Vec::new(), 0);
        for _ in 0..10 {
            let polled = trace_buffer.poll(Some(next), |_| true);
            polled_so_far.extend(polled.requests.iter().map(|request| request.revision));
            (next, missed) = (polled.next, missed + polled.missed as i64);
        }
        assert!(missed > 0 && polled_so_far.into_iter().eq(missed..count));
        assert!(trace_buffer.poll(Some(u64::MAX), |_| true).requests.is_empty());

        tokio::time::advance(2 * STAYS_ON).await;
        trace_buffer.record(TracedRequest::default());
        assert!(!trace_buffer.is_on() && trace_buffer.ring.lock().is_none());
    }
}
