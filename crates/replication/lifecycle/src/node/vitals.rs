//! How a member is, for people to see, and asking the others how they are.

use std::{sync::Arc, time::Duration};

use quorate_machine::MemberId;
use quorate_proto::quoratepb::{Answer, PeerTime, Question, Vitals};
use quorate_protocol::Body;
use quorate_runtime::unix_ms;

use super::handle::Node;

impl Node {
    /// It leaves out what only the API knows.
    pub fn vitals(&self) -> Vitals {
        let (keys, mut syncs) = (self.state().keys, self.0.stats.syncs());
        syncs.sort();
        let micros = |time: Option<&Duration>| time.map_or(0, |time| time.as_micros() as u64);
        Vitals {
            unix_ms: unix_ms(),
            leader: self.0.leadership.borrow().leader.unwrap_or_default().0,
            votes: self.0.raft.status().has_vote(),
            is_stalled: self.is_stalled(),
            revision: keys.revision().0,
            stored_bytes: keys.size().stored_bytes,
            in_use_bytes: keys.size().in_use_bytes(),
            median_sync_us: micros(syncs.get(syncs.len() / 2)),
            longest_sync_us: micros(syncs.last()),
            peers: self.peer_times(),
            compacts_by_itself: self.0.settings.auto_compaction.is_some(),
            rival: self.0.profile.rival.lock().clone().unwrap_or_default(),
            elections: self.0.stats.elections(),
            ..Vitals::default()
        }
    }

    pub fn peer_times(&self) -> Vec<PeerTime> {
        self.0.links.peer_times()
    }

    /// Sets, once, who answers [`Node::ask`].
    pub fn answer_with(&self, respondent: impl Fn(Question) -> Option<Answer> + Send + Sync + 'static) {
        self.0.answers.respondent.get_or_init(|| Arc::new(respondent));
    }

    /// `None` where the member, which may be this one, does not answer.
    pub async fn ask(&self, member: MemberId, question: Question) -> Option<Answer> {
        if member == self.member_id() {
            return self.0.answers.respond(question).await;
        }
        let Body::Answer(answer) = self.call(member, Body::Question(question.into())).await? else {
            return None;
        };
        Some(*answer)
    }
}
