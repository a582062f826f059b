//! How a member is, for people to see, and asking the others how they are.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_machine::MemberId;
use quorate_proto::quoratepb::{Answer, Election, PeerTime, Question, Vitals};
use quorate_runtime::{blocking, unix_ms};
use tokio::time::timeout;

use crate::{Node, node::Core, peer::wire::Body};

pub(crate) type Respondent = dyn Fn(Question) -> Option<Answer> + Send + Sync;

/// The last `N` of something.
pub(crate) struct Latest<T, const N: usize>(Mutex<VecDeque<T>>);

impl<T, const N: usize> Default for Latest<T, N> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone, const N: usize> Latest<T, N> {
    pub(crate) fn push(&self, item: T) {
        let mut items = self.0.lock();
        if items.len() == N {
            items.pop_front();
        }
        items.push_back(item);
    }

    fn to_vec(&self) -> Vec<T> {
        self.0.lock().iter().cloned().collect()
    }
}

pub(crate) type Syncs = Latest<Duration, 64>;
pub(crate) type Elections = Latest<Election, 16>;

impl Core {
    pub(crate) fn note_election(&self, term: u64, leader: MemberId) {
        // Hearing again from the same leader is none.
        if self.elections.0.lock().back().is_none_or(|last| last.term != term) {
            self.elections.push(Election { unix_ms: unix_ms(), term, leader: leader.0 });
        }
    }

    /// Off this thread, since it reads files and may walk all watches.
    pub(crate) async fn answer(&self, question: Question) -> Option<Answer> {
        let respondent = self.respondent.get()?.clone();
        blocking(move || respondent(question)).await
    }
}

impl Node {
    /// Without what only the API knows.
    pub fn vitals(&self) -> Vitals {
        let (core, keys, mut syncs) = (&self.core, self.state().keys, self.core.syncs.to_vec());
        syncs.sort();
        let micros = |time: Option<&Duration>| time.map_or(0, |time| time.as_micros() as u64);
        Vitals {
            unix_ms: unix_ms(),
            leader: core.leadership.borrow().leader.unwrap_or_default().0,
            votes: core.has_vote(),
            is_stalled: self.is_stalled(),
            revision: keys.revision().0,
            stored_bytes: keys.size().stored_bytes,
            in_use_bytes: keys.size().in_use_bytes(),
            median_sync_us: micros(syncs.get(syncs.len() / 2)),
            longest_sync_us: micros(syncs.last()),
            peers: self.peer_times(),
            compacts_by_itself: core.settings.auto_compaction.is_some(),
            elections: core.elections.to_vec(),
            ..Vitals::default()
        }
    }

    pub fn peer_times(&self) -> Vec<PeerTime> {
        self.core.links.peer_times()
    }

    /// Sets, once, who answers [`Node::ask`].
    pub fn answer_with(&self, respondent: impl Fn(Question) -> Option<Answer> + Send + Sync + 'static) {
        self.core.respondent.get_or_init(|| Arc::new(respondent));
    }

    /// `None` where the member, which may be this one, does not answer.
    pub async fn ask(&self, member: MemberId, question: Question) -> Option<Answer> {
        if member == self.member_id() {
            return self.core.answer(question).await;
        }
        let answer = self.core.links.to(member).call(Body::Question(question.into()));
        match timeout(self.election_timeout(), answer).await.ok()?? {
            Body::Answer(answer) => Some(*answer),
            _ => None,
        }
    }
}
