//! Adding and removing members as an operator would, trying again until each step has taken.

use std::time::Duration;

use quorate_harness::Rpc;
use quorate_proto::etcdserverpb::{
    Member, MemberAddRequest, MemberListRequest, MemberPromoteRequest, MemberRemoveRequest,
};
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::{
    member::Flags,
    network::{Address, PEER_PORT, url},
    world::World,
};

const PAUSE: Duration = Duration::from_millis(100);

/// None of these gives up: faults may hold them up for as long as they last.
impl World {
    /// Returns once the new member votes.
    pub async fn add_member(&self, as_learner: bool) -> Address {
        let address = self.next_address();
        info!(address, as_learner, "adding a member");
        while self.record_of(address).await.is_none() {
            self.ask(MemberAddRequest { peer_ur_ls: vec![url(address, PEER_PORT)], is_learner: as_learner })
                .await;
        }
        let host = self.add_host(Flags {
            initial_cluster: [self.addresses(), vec![address]].concat(),
            existing: true,
            ..Flags::default()
        });
        host.start();
        while let Some(learner) = self.record_of(address).await.filter(|member| member.is_learner) {
            self.ask(MemberPromoteRequest { id: learner.id }).await;
        }
        while !host.node().is_some_and(|node| node.is_ready() && node.votes()) {
            sleep(PAUSE).await;
        }
        address
    }

    pub async fn remove_member(&self, address: Address) {
        info!(address, "removing a member");
        self.retire(address);
        while let Some(member) = self.record_of(address).await {
            self.ask(MemberRemoveRequest { id: member.id }).await;
        }
    }

    async fn record_of(&self, address: Address) -> Option<Member> {
        loop {
            if let Some(list) = self.ask(MemberListRequest { linearizable: true }).await {
                return list
                    .members
                    .into_iter()
                    .find(|member| member.peer_ur_ls == [url(address, PEER_PORT)]);
            }
        }
    }

    /// One try, at any member.
    pub async fn ask<R: Rpc>(&self, request: R) -> Option<R::Response> {
        sleep(PAUSE).await;
        let client = self.client(fastrand::choice(self.addresses())?);
        timeout(Duration::from_secs(2), client.try_call(request)).await.ok()?.ok()
    }
}
