//! The leader's part in letting members join by themselves: calling each, and giving it its vote once it has caught up.

use std::sync::Arc;

use quorate_machine::{MemberChange, MemberId, Operation};
use tokio::time::sleep;
use tracing::info;

use crate::{Client, node::Core, peer::wire::Body};

pub(crate) async fn promote_enlisted(core: Arc<Core>, client: Client) {
    loop {
        let members = core.replica.published().state.members.clone();
        let enlisted: Vec<_> = members.list.iter().filter(|member| member.is_enlisted).collect();
        if let Some(member) = enlisted.iter().find(|member| core.is_in_sync(MemberId(member.id))) {
            info!(name = member.name, "a new member has caught up, and gets its vote");
            client.write(Operation::PromoteMember(MemberChange { id: member.id, strict: false })).await.ok();
        }
        sleep(core.settings.retry_interval() * if enlisted.is_empty() { 5 } else { 1 }).await;
    }
}

/// Raft calls only those with a seat. Uncalled, an empty one whose flags name only itself would found a cluster, and one
/// from before a recovery would not hear of it.
pub(crate) async fn call_enlisted(core: Arc<Core>) {
    loop {
        if core.raft.is_leader() {
            let members = core.replica.published().state.members.clone();
            for member in members.list.iter().filter(|member| member.is_enlisted) {
                core.links.to(MemberId(member.id)).tell(Body::Ping(()));
            }
        }
        sleep(core.settings.listening_time() / 4).await;
    }
}
