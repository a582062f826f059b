//! What the clients share: the history so far, and what they know of the cluster from it.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::{
    history::{Call, Ending, History, Moment, News, Request, Watch},
    keys::{Key, Revision},
};

/// How soon a waiting client notices a new phase. It polls, since tokio's channels wake in a random order.
pub(super) const GLANCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Running,
    Ending,
    CatchingUp,
    Closing,
}

#[derive(Default)]
pub(super) struct Known {
    pub(super) phase: Phase,
    pub(super) acknowledged_writes: u64,
    /// The highest revision that anybody has seen.
    pub(super) latest: Revision,
    /// The highest compaction that was acknowledged.
    pub(super) compacted: Revision,
    /// How far the recorder has come. The next two are as of then.
    pub(super) recorded: Revision,
    pub(super) last_deletion: Revision,
    pub(super) modified: BTreeMap<Key, Revision>,
}

#[derive(Default)]
struct Pages {
    history: History,
    known: Known,
    ticks: i64,
    last_id: u32,
}

pub(super) struct Journal {
    start: Instant,
    pages: Mutex<Pages>,
}

impl Journal {
    pub(super) fn new() -> Self {
        let known = Known { latest: 1, recorded: 1, ..Known::default() };
        Self { start: Instant::now(), pages: Mutex::new(Pages { known, ..Pages::default() }) }
    }

    pub(super) fn now(&self) -> Moment {
        let mut pages = self.pages.lock();
        pages.ticks += 1;
        Moment { tick: pages.ticks, elapsed: self.start.elapsed() }
    }

    pub(super) fn unique_id(&self) -> u32 {
        let mut pages = self.pages.lock();
        pages.last_id += 1;
        pages.last_id
    }

    pub(super) fn known(&self) -> MappedMutexGuard<'_, Known> {
        MutexGuard::map(self.pages.lock(), |pages| &mut pages.known)
    }

    pub(super) fn phase(&self) -> Phase {
        self.known().phase
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.known().phase = phase;
    }

    /// Sleeps, but not far into the ending. Returns whether the run goes on.
    pub(super) async fn rest(&self, duration: Duration) -> bool {
        let end = Instant::now() + duration;
        while self.phase() == Phase::Running && Instant::now() < end {
            sleep_until(end.min(Instant::now() + GLANCE)).await;
        }
        self.phase() == Phase::Running
    }

    pub(super) fn add_call(&self, call: Call) {
        let Pages { history, known, .. } = &mut *self.pages.lock();
        if let Some(reply) = call.reply() {
            known.latest = known.latest.max(reply.revision);
            known.acknowledged_writes += u64::from(reply.made_revision());
            if let Request::Compact(revision) = call.request {
                known.compacted = known.compacted.max(revision);
            }
        }
        history.calls.push(call);
    }

    /// Returns the watch's place, for [`Journal::add_news`].
    pub(super) fn add_watch(&self, watch: Watch) -> usize {
        let Pages { history, known, .. } = &mut *self.pages.lock();
        known.latest = known.latest.max(watch.created_revision);
        history.watches.push(watch);
        history.watches.len() - 1
    }

    pub(super) fn add_news(&self, place: usize, news: News) {
        let now = self.now();
        let Pages { history, known, .. } = &mut *self.pages.lock();
        let watch = &mut history.watches[place];
        known.latest = known.latest.max(news.reach().unwrap_or(0));
        if let (Watch::RECORDER, News::Events(events)) = (watch.client, &news) {
            for entry in events.iter().map(|event| event.entry) {
                known.recorded = known.recorded.max(entry.modified);
                known.modified.insert(entry.key, if entry.is_deletion() { 0 } else { entry.modified });
                if entry.is_deletion() {
                    known.last_deletion = entry.modified;
                }
            }
        }
        watch.news.push((now, news));
    }

    pub(super) fn set_endings(&self, endings: Vec<Ending>) {
        self.pages.lock().history.endings = endings;
    }

    pub(super) fn give_up(&self, what: String) {
        self.pages.lock().history.unfinished.push(what);
    }

    pub(super) fn copy(&self) -> History {
        self.pages.lock().history.clone()
    }
}
