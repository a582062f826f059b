//! Work that only the leader does, such as following a source or shipping a backup, and its reports on that.

use std::convert::Infallible;

use quorate_machine::MemberId;
use quorate_proto::quoratepb::Duties;
use tokio::time::timeout;

use crate::{Leadership, Node, node::Core, peer::wire::Body};

impl Core {
    pub(crate) fn duties(&self) -> Duties {
        let mut duties = self.duties.lock().clone();
        // Here, since a backup that is waiting for its store says nothing.
        if let Some(backup) = &mut duties.backup {
            backup.wanted_revision = self.replica.published().state.keys.revision().0;
        }
        duties
    }
}

impl Node {
    /// Runs `work` whenever this member leads, and drops it when it no longer does. `work` is told the Raft term.
    ///
    /// A deposed leader may go on for an election timeout, so what it does meanwhile must be harmless.
    pub async fn while_leading<F: Future<Output = Infallible>>(&self, work: impl Fn(u64) -> F) -> Infallible {
        let mut leadership = self.core.leadership.clone();
        self.ready().await;
        loop {
            let leads = |now: &Leadership| now.leader == Some(self.member_id());
            let Ok(won) = leadership.wait_for(leads).await.map(|now| *now) else { break };
            tokio::select! {
                never = work(won.term) => match never {},
                _ = leadership.wait_for(|now| *now != won) => {}
            }
            *self.core.duties.lock() = Duties::default();
        }
        std::future::pending().await
    }

    /// Empty unless this member leads.
    pub fn duties(&self) -> Duties {
        self.core.duties()
    }

    pub fn report_duties(&self, edit: impl FnOnce(&mut Duties)) {
        edit(&mut self.core.duties.lock());
    }

    /// `None` if no leader answers.
    pub async fn leaders_duties(&self) -> Option<(MemberId, Duties)> {
        let leader = self.core.leadership.borrow().leader?;
        if leader == self.member_id() {
            return Some((leader, self.duties()));
        }
        let answer = self.core.links.to(leader).call(Body::AskDuties(()));
        match timeout(self.election_timeout(), answer).await.ok()?? {
            Body::Duties(duties) => Some((leader, *duties)),
            _ => None,
        }
    }
}
