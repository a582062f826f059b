//! Clients that watch, and resume on another member where they left off.

use std::time::Duration;

use quorate_harness::{PATIENCE, request};
use quorate_proto::etcdserverpb::WatchResponse;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Caller,
    journal::{GLANCE, Phase},
};
use crate::{
    history::{Interest, News, Watch},
    keys::{Revision, Span},
    wire,
};

/// A stream that says nothing for this long is left for another.
const SILENCE: Duration = Duration::from_secs(1);
/// The id in a notice that is meant for all watches of a stream.
const WHOLE_STREAM: i64 = -1;

struct Cursor {
    /// Its `start` follows the news, ready for resuming.
    interest: Interest,
    /// In the journal, once created on the present stream.
    place: Option<usize>,
    compacted: bool,
}

struct Watcher {
    caller: Caller,
    /// By watch id, from 1.
    cursors: Vec<Cursor>,
    /// From this phase on it only catches up.
    last_phase: Phase,
}

/// Follows every key from the first revision to the last.
pub(super) async fn record(caller: Caller) {
    let everything = Interest { span: Span::All, start: Some(1), previous: false, notices: false };
    let mut watcher = Watcher { caller, cursors: vec![Cursor::new(everything)], last_phase: Phase::Closing };
    while !watcher.is_catching_up() && !watcher.cursors[0].compacted {
        watcher.follow(Duration::from_secs(10), Duration::ZERO).await;
    }
    watcher.catch_up().await;
}

pub(super) async fn run(caller: Caller) {
    let mut watcher = Watcher { caller, cursors: Vec::new(), last_phase: Phase::CatchingUp };
    while !watcher.is_catching_up() {
        let Watcher { caller, cursors, .. } = &mut watcher;
        cursors.retain(|cursor| !cursor.compacted && caller.rng.bool());
        while cursors.is_empty() || cursors.len() < 3 && caller.rng.bool() {
            cursors.push(Cursor::new(draw(caller)));
        }
        let stay = if caller.one_in(5) { caller.millis(1000..5000) } else { caller.millis(100..1000) };
        let slowness = if caller.one_in(5) { caller.millis(20..400) } else { Duration::ZERO };
        watcher.follow(stay, slowness).await;
    }
    watcher.catch_up().await;
}

fn draw(caller: &mut Caller) -> Interest {
    let (span, start) = match caller.rng.u8(..8) {
        0 | 1 => (caller.span(), None),
        2 | 3 => (Span::All, Some(caller.journal.known().compacted.max(1))),
        4 => (caller.span(), Some(caller.journal.known().latest + caller.rng.i64(1..30))),
        _ => (caller.span(), Some(caller.past_revision())),
    };
    Interest { span, start, previous: caller.rng.bool(), notices: caller.rng.bool() }
}

impl Cursor {
    fn new(interest: Interest) -> Self {
        Self { interest, place: None, compacted: false }
    }

    fn has_reached(&self, revision: Revision) -> bool {
        self.compacted || self.interest.start.is_some_and(|start| start > revision)
    }
}

impl Watcher {
    fn is_catching_up(&self) -> bool {
        self.caller.journal.phase() >= self.last_phase
    }

    fn has_caught_up(&self) -> bool {
        let latest = self.caller.journal.known().latest;
        self.cursors.iter().all(|cursor| cursor.has_reached(latest))
    }

    async fn catch_up(&mut self) {
        let (deadline, journal) = (Instant::now() + PATIENCE, self.caller.journal.clone());
        while !self.has_caught_up() {
            let latest = journal.known().latest;
            // A watch that is compacted or yet to start would keep notices from the others on its stream.
            self.cursors.retain(|cursor| !cursor.has_reached(latest));
            if Instant::now() > deadline {
                let (client, behind) = (self.caller.id, self.cursors.first().map(|cursor| cursor.interest));
                return journal
                    .give_up(format!("client {client} never reached revision {latest} with {behind:?}"));
            }
            self.follow(PATIENCE / 10, Duration::ZERO).await;
        }
    }

    /// Watches on one stream until `stay` is over or the stream fails, resting `slowness` after each response.
    async fn follow(&mut self, stay: Duration, slowness: Duration) {
        self.caller.reconnect();
        self.cursors.iter_mut().for_each(|cursor| cursor.place = None);
        if self.try_follow(stay, slowness).await.is_none() {
            sleep(self.caller.millis(10..100)).await;
        }
    }

    async fn try_follow(&mut self, stay: Duration, slowness: Duration) -> Option<()> {
        let was_catching_up = self.is_catching_up();
        let mut creations =
            (1..).zip(&self.cursors).map(|(id, cursor)| wire::create_watch(id, cursor.interest));
        // A member can be slow without being cut off, so a watcher that must get through waits longer.
        let silence = if was_catching_up { stay } else { SILENCE };
        let mut stream = timeout(silence, self.caller.connection.open(creations.next()?)).await.ok()?.ok()?;
        creations.all(|creation| stream.try_send(creation)).then_some(())?;
        let (end, mut heard, mut asks) = (Instant::now() + stay, Instant::now(), false);
        while Instant::now() < end && heard.elapsed() < silence {
            if self.is_catching_up() != was_catching_up || was_catching_up && self.has_caught_up() {
                break;
            }
            // Only once all are created is it clear which watches a notice speaks for.
            if asks && self.cursors.iter().all(|cursor| cursor.place.is_some()) {
                stream.try_send(request::request_progress()).then_some(())?;
            }
            let Ok(response) = timeout(GLANCE, stream.try_next()).await else {
                asks = was_catching_up || self.caller.one_in(3);
                continue;
            };
            let response = response.ok()??;
            // Right after its creation a watch is most likely to be behind.
            asks = self.caller.one_in(if response.created { 2 } else { 20 });
            self.take(&response)?;
            if !slowness.is_zero() {
                sleep(slowness).await;
            }
            heard = Instant::now();
        }
        Some(())
    }

    /// `None` if the stream is of no more use.
    fn take(&mut self, response: &WatchResponse) -> Option<()> {
        if response.canceled && response.compact_revision == 0 {
            return None;
        }
        let (journal, header) = (&self.caller.journal, response.header.unwrap_or_default());
        let is_meant = |id| response.watch_id == id || response.watch_id == WHOLE_STREAM;
        for (_, cursor) in (1..).zip(&mut self.cursors).filter(|(id, _)| is_meant(*id)) {
            if response.created {
                cursor.place = Some(journal.add_watch(Watch {
                    client: self.caller.id,
                    member: header.member_id,
                    interest: cursor.interest,
                    created: journal.now(),
                    created_revision: header.revision,
                    news: Vec::new(),
                }));
                cursor.interest.start.get_or_insert(header.revision + 1);
            } else if !(cursor.compacted && response.watch_id == WHOLE_STREAM) {
                let news = wire::news(response);
                cursor.compacted |= matches!(news, News::Compacted(_));
                cursor.interest.start = cursor.interest.start.max(news.reach().map(|reach| reach + 1));
                journal.add_news(cursor.place?, news);
            }
        }
        self.cursors.iter().any(|cursor| !cursor.compacted).then_some(())
    }
}
