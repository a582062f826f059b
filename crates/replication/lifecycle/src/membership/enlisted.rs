//! The leader's part in letting members join by themselves: calling each, and giving it its vote once it has caught up.
//!
//! `--join` and `--discover` list such a member as an *enlisted* learner. One that replaces another gets a new id, so that
//! an old disk which returns cannot claim its seat. The old member is removed by the entry that promotes the new.

use quorate_consensus::Client;
use quorate_machine::{MemberChange, MemberId, Operation};
use quorate_protocol::Body;
use quorate_replica::Replica;
use quorate_runtime::next_tick;
use tracing::info;

use super::seats::Seats;

pub(crate) async fn promote_enlisted(seats: Seats, replica: Replica, client: Client) {
    loop {
        let members = replica.members();
        let enlisted: Vec<_> = members.list.iter().filter(|member| member.is_enlisted).collect();
        if let Some(member) = enlisted.iter().find(|member| seats.is_in_sync(MemberId(member.id))) {
            info!(name = member.name, "a new member has caught up, and gets its vote");
            client.write(Operation::PromoteMember(MemberChange { id: member.id, strict: false })).await.ok();
        }
        next_tick(seats.timing.retry_interval() * if enlisted.is_empty() { 5 } else { 1 }).await;
    }
}

/// Raft calls only members that have a seat. If nobody called an enlisted member, an empty one whose flags name only
/// itself would found a cluster, and one from before a recovery would not hear of that.
pub(crate) async fn call_enlisted(seats: Seats, replica: Replica) {
    loop {
        if seats.raft.is_leader() {
            let members = replica.members();
            for member in members.list.iter().filter(|member| member.is_enlisted) {
                seats.links.to(MemberId(member.id)).tell(Body::Ping(()));
            }
        }
        next_tick(seats.timing.listening_time() / 4).await;
    }
}
