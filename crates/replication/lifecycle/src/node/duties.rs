//! Work that only the leader does, such as following a source or shipping a backup.

use std::convert::Infallible;

use quorate_consensus::Leadership;
use quorate_machine::MemberId;
use quorate_proto::quoratepb::Duties;
use quorate_protocol::Body;

use super::handle::Node;

impl Node {
    /// Runs `work` whenever this member leads, and drops it when it no longer does. `work` is told the Raft term.
    ///
    /// A deposed leader may go on for an election timeout, so what it does meanwhile must be harmless.
    pub async fn while_leading<F: Future<Output = Infallible>>(&self, work: impl Fn(u64) -> F) -> Infallible {
        let mut leadership = self.0.leadership.clone();
        self.ready().await;
        loop {
            let leads = |now: &Leadership| now.leader == Some(self.member_id());
            let Ok(won) = leadership.wait_for(leads).await.map(|now| *now) else { break };
            tokio::select! {
                never = work(won.term.0) => match never {},
                _ = leadership.wait_for(|now| *now != won) => {}
            }
            self.report_duties(|duties| *duties = Duties::default());
        }
        std::future::pending().await
    }

    /// Empty unless this member leads.
    pub fn duties(&self) -> Duties {
        self.0.answers.duties.read()
    }

    pub fn report_duties(&self, edit: impl FnOnce(&mut Duties)) {
        self.0.answers.duties.edit(edit);
    }

    /// `None` if no leader answers.
    pub async fn leaders_duties(&self) -> Option<(MemberId, Duties)> {
        let leader = self.0.leadership.borrow().leader?;
        if leader == self.member_id() {
            return Some((leader, self.duties()));
        }
        let Body::Duties(duties) = self.call(leader, Body::AskDuties(())).await? else { return None };
        Some((leader, *duties))
    }
}
