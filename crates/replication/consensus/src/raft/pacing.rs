//! Delaying, for a moment, the appends that nobody is waiting for.
//!
//! News of a commit can ride on the next entry. And a follower that the majority can do without takes several entries
//! together, with one sync. Neither waits where one of the follower's own clients does.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use openraft::{EntryPayload, LogIdOptionExt, raft::AppendEntriesRequest};
use tokio::{task::yield_now, time::sleep};

use super::types::{Entry, LogId, Types};
use crate::peer::Awaited;

type Append = AppendEntriesRequest<Types>;

/// This is also the most that a write loses when the follower that was quickest stops answering.
const LONGEST_DELAY: Duration = Duration::from_millis(2);
/// An append of this size gains nothing from being merged with more.
const DELAYED_BYTES: usize = 64 << 10;

/// How many entries the follower has said that it holds.
#[derive(Clone, Default)]
pub(super) struct Acknowledged(Arc<AtomicU64>);

impl Acknowledged {
    pub(super) fn note(&self, matching: Option<LogId>) {
        self.0.fetch_max(matching.next_index(), Relaxed);
    }
}

fn last(append: &Append) -> Option<LogId> {
    append.entries.last().map(|entry| entry.log_id).or(append.prev_log_id)
}

fn bytes(append: &Append) -> usize {
    let payloads = append.entries.iter().map(|entry| match &entry.payload {
        EntryPayload::Normal(payload) => payload.stored_bytes(),
        EntryPayload::Blank | EntryPayload::Membership(_) => DELAYED_BYTES,
    });
    payloads.sum()
}

/// Whose writes an entry holds, as it concerns one follower.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writers {
    /// Some are this follower's.
    Own,
    /// Some are another follower's, which is sent the entry at once, and makes a majority with the leader.
    Majority,
    Others,
}

struct Pacer<F> {
    acknowledged: Acknowledged,
    awaited: Arc<Awaited>,
    writers: F,
    /// How many entries the follower has been sent, and how many of them it has been told are committed.
    sent: Option<(u64, u64)>,
}

impl<F: Fn(&Entry) -> Writers> Pacer<F> {
    /// Notes which of its entries the follower awaits, and returns whether a majority may need the follower for any. A
    /// follower has been *outrun* once an entry is committed without it, which shows that others are quicker.
    fn is_needed_for(&self, append: &Append, was_outrun: &mut bool) -> bool {
        *was_outrun |= append.leader_commit.next_index() > self.acknowledged.0.load(Relaxed);
        let mut is_needed = false;
        for entry in &append.entries {
            let writers = (self.writers)(entry);
            if writers == Writers::Own {
                self.awaited.include(entry.log_id.index);
            }
            is_needed |= writers == Writers::Own || (writers == Writers::Others && !*was_outrun);
        }
        is_needed
    }
}

/// The first append, which may be a heartbeat or a probe, never waits.
pub(super) fn paced(
    appends: impl Stream<Item = Append>,
    acknowledged: Acknowledged,
    awaited: Arc<Awaited>,
    writers: impl Fn(&Entry) -> Writers,
) -> impl Stream<Item = Append> {
    let state = (Box::pin(appends.peekable()), Pacer { acknowledged, awaited, writers, sent: None });
    stream::unfold(state, |(mut appends, mut pacer)| async move {
        let (mut delayed, mut was_outrun) = (appends.next().await?, false);
        let mut is_needed = pacer.is_needed_for(&delayed, &mut was_outrun);
        let mut deadline = pin!(sleep(LONGEST_DELAY));
        while let Some((sent, told)) = pacer.sent
            && !is_needed
            && bytes(&delayed) < DELAYED_BYTES
        {
            let has_news = delayed.leader_commit.next_index() > told;
            let awaited = async {
                pacer.awaited.exceeds(if has_news { told } else { sent }).await;
                // The next entry may be about to come.
                yield_now().await;
            };
            let follows = |next: &Append| next.prev_log_id == last(&delayed) && next.vote == delayed.vote;
            let next = tokio::select! {
                biased;
                next = appends.as_mut().next_if(follows) => next,
                () = awaited => None,
                () = &mut deadline => None,
            };
            let Some(next) = next else { break };
            is_needed = pacer.is_needed_for(&next, &mut was_outrun);
            delayed.entries.extend(next.entries);
            delayed.leader_commit = next.leader_commit;
        }
        let sent = last(&delayed).next_index();
        pacer.sent = Some((sent, delayed.leader_commit.next_index().min(sent)));
        Some((delayed, (appends, pacer)))
    })
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use quorate_protocol::{Position, RaftId, Round};
    use tokio::time::Instant;

    use super::*;
    use crate::raft::{convert::log_id, types::RaftVote};

    fn id(index: u64) -> LogId {
        log_id(Position::new(1, index))
    }

    fn append(indexes: Range<u64>, committed: u64) -> Append {
        let entry =
            |index| Entry { log_id: id(index), payload: EntryPayload::Normal(Round::default().encoded()) };
        Append {
            vote: RaftVote::new(1, RaftId(1)),
            prev_log_id: Some(id(indexes.start - 1)),
            entries: indexes.map(entry).collect(),
            leader_commit: Some(id(committed)),
        }
    }

    /// The entries and the commit of each of the first `count` that go out, and whether it had to wait.
    async fn sent(
        appends: Vec<Append>,
        holds: u64,
        writers: Writers,
        count: usize,
    ) -> Vec<(usize, u64, bool)> {
        sent_to(Arc::default(), appends, holds, writers, count).await
    }

    async fn sent_to(
        awaited: Arc<Awaited>,
        appends: Vec<Append>,
        holds: u64,
        writers: Writers,
        count: usize,
    ) -> Vec<(usize, u64, bool)> {
        let (acknowledged, began) = (Acknowledged::default(), Instant::now());
        acknowledged.note(Some(id(holds)));
        let describe = |sent: Append| {
            (sent.entries.len(), sent.leader_commit.unwrap().index, !began.elapsed().is_zero())
        };
        let appends = stream::iter(appends).chain(stream::pending());
        paced(appends, acknowledged, awaited, |_| writers).take(count).map(describe).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_nobody_waits_for_is_delayed() {
        let writes = || vec![append(1..2, 0), append(2..2, 1), append(2..3, 1), append(3..3, 2)];
        let needed = sent(writes(), 1, Writers::Others, 3).await;
        assert_eq!(needed, [(1, 0, false), (1, 1, false), (0, 2, true)], "news of a commit rides or waits");
        assert_eq!(
            sent(writes(), 0, Writers::Others, 2).await,
            [(1, 0, false), (1, 2, true)],
            "it was outrun"
        );
        let spared = sent(writes(), 1, Writers::Majority, 2).await;
        assert_eq!(spared, [(1, 0, false), (1, 2, true)], "another follower has to take it anyway");
        let own = sent(writes(), 0, Writers::Own, 3).await;
        assert_eq!(own, [(1, 0, false), (1, 1, false), (0, 2, false)], "its clients wrote it");

        for (read_index, waits) in [(0, true), (2, false)] {
            let awaited = Arc::<Awaited>::default();
            awaited.include(read_index);
            let read = sent_to(awaited, writes(), 0, Writers::Others, 2).await;
            assert_eq!(read, [(1, 0, false), (1, 2, waits)], "its clients read at {read_index}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn appends_with_a_gap_between_them_stay_apart() {
        let appends = vec![append(1..2, 0), append(2..3, 1), append(5..6, 1)];
        assert_eq!(sent(appends, 0, Writers::Others, 3).await, [(1, 0, false), (1, 1, false), (1, 1, true)]);
    }
}
