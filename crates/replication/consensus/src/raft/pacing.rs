//! Delaying, for a moment, the appends that nobody is waiting for.
//!
//! News of a commit can ride on the next entry. And a follower without which the last entry was committed can take
//! the next few together, with one sync. Neither waits where the follower has clients of its own.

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
use tokio::time::sleep;

use super::types::{LogId, Types};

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

/// The first append, which may be a heartbeat or a probe, never waits. `is_awaited` ends any other's wait.
pub(super) fn paced<F: Future<Output = ()>>(
    appends: impl Stream<Item = Append>,
    acknowledged: Acknowledged,
    is_awaited: impl Fn() -> F,
) -> impl Stream<Item = Append> {
    let state = (Box::pin(appends.peekable()), None, acknowledged, is_awaited);
    stream::unfold(state, |(mut appends, sent, acknowledged, is_awaited)| async move {
        let mut delayed = appends.next().await?;
        if let Some(sent) = sent {
            let was_outrun =
                delayed.leader_commit.next_index() >= sent && acknowledged.0.load(Relaxed) < sent;
            let (mut deadline, mut awaited) = (pin!(sleep(LONGEST_DELAY)), pin!(is_awaited()));
            while delayed.entries.is_empty() || (was_outrun && bytes(&delayed) < DELAYED_BYTES) {
                let follows = |next: &Append| next.prev_log_id == last(&delayed) && next.vote == delayed.vote;
                let next = tokio::select! {
                    biased;
                    next = appends.as_mut().next_if(follows) => next,
                    () = &mut awaited => None,
                    () = &mut deadline => None,
                };
                let Some(next) = next else { break };
                delayed.entries.extend(next.entries);
                delayed.leader_commit = next.leader_commit;
            }
        }
        let sent = Some(last(&delayed).next_index());
        Some((delayed, (appends, sent, acknowledged, is_awaited)))
    })
}

#[cfg(test)]
mod tests {
    use std::{future::pending, ops::Range};

    use quorate_protocol::{Position, RaftId, Round};
    use tokio::time::Instant;

    use super::*;
    use crate::raft::{
        convert::log_id,
        types::{Entry, RaftVote},
    };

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
        is_awaited: bool,
        count: usize,
    ) -> Vec<(usize, u64, bool)> {
        let (acknowledged, began) = (Acknowledged::default(), Instant::now());
        acknowledged.note(Some(id(holds)));
        let awaited = || async move {
            if !is_awaited {
                pending().await
            }
        };
        let describe = |sent: Append| {
            (sent.entries.len(), sent.leader_commit.unwrap().index, !began.elapsed().is_zero())
        };
        let appends = stream::iter(appends).chain(stream::pending());
        paced(appends, acknowledged, awaited).take(count).map(describe).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_nobody_waits_for_is_delayed() {
        let writes = || vec![append(1..2, 0), append(2..2, 1), append(2..3, 1), append(3..3, 2)];
        let needed = sent(writes(), 1, false, 3).await;
        assert_eq!(needed, [(1, 0, false), (1, 1, false), (0, 2, true)], "news of a commit rides or waits");
        assert_eq!(sent(writes(), 0, false, 2).await, [(1, 0, false), (1, 2, true)], "it was outrun");
        assert_eq!(sent(writes(), 0, true, 2).await, [(1, 0, false), (1, 2, false)], "it has clients");
    }

    #[tokio::test(start_paused = true)]
    async fn appends_with_a_gap_between_them_stay_apart() {
        let appends = vec![append(1..2, 0), append(2..3, 1), append(5..6, 1)];
        assert_eq!(sent(appends, 0, false, 3).await, [(1, 0, false), (1, 1, false), (1, 1, false)]);
    }
}
