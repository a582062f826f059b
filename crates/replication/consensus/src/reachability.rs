//! Whether the other members can call this one.
//!
//! A leader replicates over connections that it makes itself. If its own port is blocked it stays in office,
//! while nobody can forward a write or a read to it.

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_protocol::Body;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::elections::Elections;

/// For a leader, whether any other voter can reach it. For a follower, whether its leader can.
pub async fn can_be_called(Elections { raft, timing, links, leadership, .. }: &Elections) -> bool {
    let (me, configuration, leader) =
        (raft.me.member, raft.status().configuration, leadership.borrow().leader);
    let voters = configuration.voters().map(|(_, seat)| seat.member);
    let others: Vec<_> =
        voters.filter(|voter| *voter != me && (leader == Some(me) || leader == Some(*voter))).collect();
    if others.is_empty() {
        return true;
    }
    let asked: FuturesUnordered<_> =
        others.into_iter().map(|voter| links.to(voter).call(Body::CallBack(()))).collect();
    let any_called = asked.any(|answer| std::future::ready(answer.is_some()));
    timeout(timing.request_timeout(), any_called).await.unwrap_or(false)
}

pub(crate) async fn resign_when_unreachable(elections: Elections) {
    let patience = elections.timing.request_timeout();
    loop {
        sleep(patience).await;
        if elections.raft.is_leader() && !can_be_called(&elections).await && !can_be_called(&elections).await
        {
            warn!("no other member can reach this leader's peer port");
            timeout(patience, elections.transfer_leadership(|_| true)).await.ok();
        }
    }
}
