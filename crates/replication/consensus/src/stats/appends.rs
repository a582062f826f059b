//! Counts of the calls that carry log entries, for `/v2/stats`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quorate_machine::MemberId;
use quorate_protocol::SentEntry;

const RATE_SAMPLES: usize = 200;
const IDLE_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct AppendStats {
    pub sent: Flow,
    pub received: Flow,
    /// Since the present leader was established.
    pub followers: BTreeMap<MemberId, RoundTrips>,
    pub leader_since: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Flow {
    pub count: u64,
    latest: VecDeque<(Instant, usize)>,
}

impl Flow {
    fn add(&mut self, bytes: usize) {
        self.count += 1;
        if self.latest.len() == RATE_SAMPLES {
            self.latest.pop_front();
        }
        self.latest.push_back((Instant::now(), bytes));
    }

    /// Calls and bytes a second over the latest calls, unless they have stopped.
    pub fn rates(&self) -> Option<(f64, f64)> {
        let ((first, _), (last, _)) = (self.latest.front()?, self.latest.back()?);
        let seconds = (*last - *first).as_secs_f64();
        let bytes: usize = self.latest.iter().skip(1).map(|(_, bytes)| bytes).sum();
        (seconds > 0.0 && last.elapsed() < IDLE_AFTER)
            .then(|| ((self.latest.len() - 1) as f64 / seconds, bytes as f64 / seconds))
    }
}

#[derive(Clone, Copy, Default)]
pub struct RoundTrips {
    pub answered: u64,
    pub failed: u64,
    pub latest_ms: f64,
    pub least_ms: f64,
    pub most_ms: f64,
    pub mean_ms: f64,
    squared_deviations: f64,
}

impl RoundTrips {
    fn add(&mut self, ms: f64) {
        self.least_ms = if self.answered == 0 { ms } else { self.least_ms.min(ms) };
        (self.latest_ms, self.most_ms) = (ms, self.most_ms.max(ms));
        self.answered += 1;
        let deviation = ms - self.mean_ms;
        self.mean_ms += deviation / self.answered as f64;
        self.squared_deviations += deviation * (ms - self.mean_ms);
    }

    pub fn standard_deviation_ms(&self) -> f64 {
        (self.squared_deviations / self.answered.max(1) as f64).sqrt()
    }
}

/// Calls without entries are heartbeats, and do not count.
#[derive(Default)]
pub(crate) struct Appends(Mutex<AppendStats>);

impl Appends {
    pub(crate) fn stats(&self) -> AppendStats {
        self.0.lock().clone()
    }

    pub(crate) fn leader_established(&self) {
        let mut stats = self.0.lock();
        stats.followers.clear();
        stats.leader_since = Some(Instant::now());
    }

    pub(crate) fn received(&self, entries: &[SentEntry]) {
        if !entries.is_empty() {
            self.0.lock().received.add(bytes(entries));
        }
    }

    /// Returns a function to call when the append has ended, with whether it was answered.
    pub(crate) fn sent(self: &Arc<Self>, to: MemberId, entries: &[SentEntry]) -> impl FnOnce(bool) + use<> {
        let counted = (!entries.is_empty()).then(|| {
            self.0.lock().sent.add(bytes(entries));
            (self.clone(), Instant::now())
        });
        move |answered| {
            let Some((appends, began)) = counted else { return };
            let mut stats = appends.0.lock();
            let trips = stats.followers.entry(to).or_default();
            if answered { trips.add(began.elapsed().as_secs_f64() * 1000.0) } else { trips.failed += 1 }
        }
    }
}

fn bytes(entries: &[SentEntry]) -> usize {
    entries.iter().map(|entry| entry.payload.len()).sum()
}
