//! Whether the other members can call this one.
//!
//! A leader replicates over connections that it makes itself. If its own port is blocked it stays in office,
//! while nobody can forward a write or a read to it.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::{
    Node, leadership,
    node::Core,
    peer::wire::Body,
    raft::{self, Seat},
};

impl Core {
    /// A leader may be called by any other voter, and a follower must be by its leader.
    async fn can_be_called(&self) -> bool {
        let (me, seats) = (self.identity.member(), raft::metrics(&self.raft).membership_config);
        let voters =
            seats.voter_ids().filter_map(|raft_id| seats.membership().get_node(&raft_id)).map(Seat::member);
        let leader = self.leadership.borrow().leader;
        let others: Vec<_> =
            voters.filter(|voter| *voter != me && (leader == Some(me) || leader == Some(*voter))).collect();
        if others.is_empty() {
            return true;
        }
        let asked: FuturesUnordered<_> =
            others.into_iter().map(|voter| self.links.to(voter).call(Body::CallBack(()))).collect();
        let any_called = asked.any(|answer| std::future::ready(answer.is_some()));
        timeout(self.settings.request_timeout(), any_called).await.unwrap_or(false)
    }
}

impl Node {
    /// False where its leader, or if it leads any other voter, cannot reach this member.
    pub async fn can_be_called(&self) -> bool {
        self.core.can_be_called().await
    }
}

pub(crate) async fn resign_when_unreachable(core: Arc<Core>) {
    loop {
        sleep(core.settings.request_timeout()).await;
        if core.raft.is_leader() && !core.can_be_called().await && !core.can_be_called().await {
            warn!("no other member can reach this leader's peer port");
            timeout(core.settings.request_timeout(), leadership::hand_over(&core, |_| true)).await.ok();
        }
    }
}
