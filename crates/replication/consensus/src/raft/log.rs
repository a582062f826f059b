//! Raft's log: the newest entries in memory, and a thread that syncs whatever is waiting in one frame.

use std::{
    collections::VecDeque,
    fmt::Debug,
    io,
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
    time::Duration,
};

use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use quorate_disk::Fault;
use quorate_protocol::{RaftId, Vote};
use quorate_replica::{Halt, Space};
use quorate_runtime::{Pace, blocking, spawn};
use quorate_wal::{Reader, Record, Wal};
use tokio::sync::{mpsc, oneshot};

use super::{
    convert::{self, from_stored, log_id, position, raft_vote},
    error::RaftError,
    types::{Entry, LogId, RaftVote, Types},
};
use crate::{metrics::METRICS, stats::Stats};

const CACHE_BYTES: usize = 2 << 20;
/// About the most that one append to a follower carries.
const APPEND_BYTES: usize = 512 << 10;
const FRAME_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct Log {
    recent: Arc<Mutex<Recent>>,
    pub(super) synced: Reader,
    /// This queue is bounded by its senders: a leader has few entries in flight, and a follower is sent few at a time.
    writes: mpsc::UnboundedSender<Write>,
    committed: Option<LogId>,
    halt: Halt,
}

/// The log as Raft sees it, which is ahead of the disk.
struct Recent {
    vote: Option<RaftVote>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// The newest entries, up to `last`. Everything before them is synced.
    entries: VecDeque<quorate_wal::Entry>,
    bytes: usize,
}

struct Write {
    records: Vec<Record>,
    done: Done,
}

enum Done {
    Appended(IOFlushed<Types>),
    Awaited(oneshot::Sender<()>),
    Unobserved,
}

fn weight(entry: &quorate_wal::Entry) -> usize {
    size_of::<quorate_wal::Entry>() + entry.payload.len()
}

impl Log {
    pub(crate) fn start(
        me: RaftId,
        wal: Wal,
        committed: Option<quorate_wal::Position>,
        halt: &Halt,
        space: Space,
        stats: Arc<Stats>,
    ) -> Self {
        let synced = wal.reader();
        // A follower that starts with an elected vote honours that leader's lease for a whole timeout, which only lease
        // reads need. A cluster that restarts as a whole should elect at once. A living leader's next append marks the
        // vote as elected again.
        let without_lease = |vote: Vote| Vote { elected: vote.elected && vote.candidate == me, ..vote };
        let recent = Recent {
            vote: synced.vote().map(Vote::from).map(without_lease).map(raft_vote),
            purged: synced.purged().map(log_id),
            last: synced.last().map(log_id),
            entries: VecDeque::new(),
            bytes: 0,
        };
        let (writes, queue) = mpsc::unbounded_channel();
        halt.supervise("wal", write_frames(wal, queue, space, stats));
        Self {
            recent: Arc::new(Mutex::new(recent)),
            synced,
            writes,
            committed: committed.map(log_id),
            halt: halt.clone(),
        }
    }

    fn submit(&self, records: Vec<Record>, done: Done) -> io::Result<()> {
        self.writes.send(Write { records, done }).map_err(|_| stopped())
    }

    /// Returns once all that was waiting has been synced, or the log has stopped.
    pub(crate) async fn drained(&self) {
        self.write_and_wait(None).await.ok();
    }

    async fn write_and_wait(&self, record: impl Into<Option<Record>>) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.submit(Vec::from_iter(record.into()), Done::Awaited(done))?;
        synced.await.map_err(|_| stopped())
    }

    async fn read(&self, range: Range<u64>, budget: usize) -> io::Result<Vec<Entry>> {
        let (on_disk, cached) = self.recent.lock().split(range, budget);
        let mut entries = Vec::new();
        if !on_disk.is_empty() {
            let (synced, wanted) = (self.synced.clone(), on_disk.clone());
            entries = blocking(move || synced.read(wanted, budget)).await.map_err(|fault| {
                self.halt.report(fault);
                stopped()
            })?;
        }
        if entries.last().is_none_or(|last| last.position.index + 1 == on_disk.end) {
            entries.extend(cached);
        }
        let unreadable = || io::Error::other("the log holds an entry from a newer quorate; run that release");
        entries.into_iter().map(|entry| from_stored(entry).ok_or_else(unreadable)).collect()
    }
}

fn stopped() -> io::Error {
    io::Error::other("the log has stopped after a fault")
}

impl Recent {
    /// The part of `range` that must be read from disk, and the cached entries that follow it.
    fn split(&self, range: Range<u64>, budget: usize) -> (Range<u64>, Vec<quorate_wal::Entry>) {
        let next = |id: Option<LogId>| id.map_or(0, |id| id.index + 1);
        let (start, end) = (range.start.max(next(self.purged)), range.end.min(next(self.last)));
        let first_cached = next(self.last) - self.entries.len() as u64;
        let mut spent = 0;
        let cached =
            (start.max(first_cached)..end).map(|index| &self.entries[(index - first_cached) as usize]);
        let cached = cached.take_while(|entry| {
            let within = spent < budget;
            spent += weight(entry);
            within
        });
        (start..end.min(first_cached), cached.cloned().collect())
    }

    fn drop_oldest_while(&mut self, condition: impl Fn(&quorate_wal::Entry, usize) -> bool) {
        while let Some(oldest) = self.entries.pop_front_if(|oldest| condition(oldest, self.bytes)) {
            self.bytes -= weight(&oldest);
        }
    }
}

async fn write_frames(
    mut wal: Wal,
    mut queue: mpsc::UnboundedReceiver<Write>,
    space: Space,
    stats: Arc<Stats>,
) -> Result<(), Fault> {
    let (file_ready, mut preallocated) = mpsc::unbounded_channel();
    while let Some(first) = queue.recv().await {
        let (mut records, mut bytes, mut appended, mut awaited) = (Vec::new(), 0, None, Vec::new());
        let mut next = Some(first);
        while let Some(write) = next {
            let size = |record: &Record| if let Record::Entry(entry) = record { weight(entry) } else { 0 };
            bytes += write.records.iter().map(size).sum::<usize>();
            records.extend(write.records);
            match write.done {
                // Reporting the last append vouches for those before it.
                Done::Appended(callback) => appended = Some(callback),
                Done::Awaited(done) => awaited.push(done),
                Done::Unobserved => {}
            }
            next = (bytes < FRAME_BYTES).then(|| queue.try_recv().ok()).flatten();
        }
        if let Ok(file) = preallocated.try_recv() {
            wal.accept_preallocated(file?);
        }
        if !records.is_empty() {
            let write = || {
                let (timer, written) = (METRICS.wal_sync_seconds.start_timer(), wal.write(&records));
                stats.note_sync(Duration::from_secs_f64(timer.stop_and_record()));
                written
            };
            space.insist(write).await?;
            space.count_logged(bytes);
        }
        if let Some(callback) = appended {
            callback.io_completed(Ok(()));
        }
        for done in awaited {
            done.send(()).ok();
        }
        if let Some(files) = wal.take_removed() {
            spawn(blocking(move || drop(files)));
        }
        if let Some(prepare) = wal.order_preallocation() {
            let (file_ready, space) = (file_ready.clone(), space.clone());
            spawn(async move {
                let file = loop {
                    let (prepare, mut pace) = (prepare.clone(), Pace::start());
                    match blocking(move || prepare(&mut || pace.rest())).await {
                        Err(Fault::Full { .. }) => space.wait_for_room().await,
                        prepared => break prepared,
                    }
                };
                file_ready.send(file).ok();
            });
        }
    }
    Ok(())
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let entries = self.read(start..end, APPEND_BYTES).await?;
        // Entries that do not begin at `start` were purged under a replication that is about to be replaced.
        Ok(if entries.first().is_some_and(|first| first.log_id.index == start) {
            entries
        } else {
            Vec::new()
        })
    }

    async fn read_vote(&mut self) -> io::Result<Option<RaftVote>> {
        Ok(self.recent.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let recent = self.recent.lock();
        Ok(LogState { last_purged_log_id: recent.purged, last_log_id: recent.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &RaftVote) -> io::Result<()> {
        self.recent.lock().vote = Some(*vote);
        self.write_and_wait(Record::Vote(convert::vote(*vote).into())).await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.committed = committed;
        Ok(())
    }

    /// This comes from the hint that the applier writes, so `save_committed` stores nothing.
    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let mut recent = self.recent.lock();
        let cache = |entry: Entry| {
            recent.last = Some(entry.log_id);
            let stored = convert::entry(entry).into_stored();
            recent.bytes += weight(&stored);
            recent.entries.push_back(stored.clone());
            Record::Entry(stored)
        };
        let records = entries.into_iter().map(cache).collect();
        recent.drop_oldest_while(|oldest, bytes| {
            bytes > CACHE_BYTES && self.synced.position(oldest.position.index) == Some(oldest.position)
        });
        self.submit(records, Done::Appended(callback))
    }

    /// Waits for the disk: the entries that replace these may be applied and checkpointed before they are
    /// synced here, and a start must not find the old ones beside that checkpoint.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index + 1);
        if self.committed.is_some_and(|committed| committed.index >= from) {
            return Err(io::Error::other(RaftError::LostWrites));
        }
        {
            let mut recent = self.recent.lock();
            while let Some(void) = recent.entries.pop_back_if(|newest| newest.position.index >= from) {
                recent.bytes -= weight(&void);
            }
            recent.last = recent.last.min(last).max(recent.purged);
        }
        self.write_and_wait(Record::TruncateFrom(from)).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut recent = self.recent.lock();
        recent.drop_oldest_while(|oldest, _| oldest.position.index <= through.index);
        recent.purged = Some(through);
        recent.last = recent.last.filter(|last| last.index > through.index).or(Some(through));
        self.submit(vec![Record::PurgeThrough(position(through).into())], Done::Unobserved)
    }
}
