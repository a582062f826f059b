//! What several scripted runs do to their world.

use std::sync::Arc;

use quorate_checker::{Options, Workload};
use quorate_harness::{Client, request};
use quorate_lifecycle::Node;
use quorate_proto::etcdserverpb::HashKvRequest;
use tokio::time::sleep;

use super::SECOND;
use crate::{
    host::Death,
    network::Address,
    world::{World, until},
};

impl World {
    /// Partitions, kills and power cuts, none of which loses a disk. It never ends.
    pub(super) async fn disturb(&self) {
        loop {
            sleep(SECOND.mul_f64(fastrand::f64().powi(2) * 2.0)).await;
            let (hosts, pick) = (self.addresses(), || fastrand::choice(self.addresses()).unwrap());
            match fastrand::u8(..8) {
                0 => self.isolate(pick()),
                1 => self.network.cut(pick(), pick()),
                2 => self.network.refuse(pick(), pick()),
                3 => {
                    let (some, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|_| fastrand::bool());
                    some.iter()
                        .for_each(|one| others.iter().for_each(|other| self.network.cut(*one, *other)));
                }
                4 => self.host(pick()).stop(if fastrand::bool() { Death::Kill } else { Death::PowerCut }),
                _ => self.calm(),
            }
        }
    }

    /// Unlike [`World::heal`], it leaves retired hosts down.
    pub(super) fn calm(&self) {
        self.network.heal();
        self.hosts().iter().for_each(|host| host.heal());
    }

    /// The hosts of the voters, if there are `size`, all of them vote, and no other member is listed.
    pub(super) fn settled(&self, size: usize) -> Option<Vec<Address>> {
        let members = self.host(self.leader()?).node()?.state().members;
        let votes = |node: Node| node.is_ready() && node.votes() && node.state().members == members;
        let voters: Vec<_> =
            self.addresses().into_iter().filter(|host| self.host(*host).node().is_some_and(votes)).collect();
        (voters.len() == size && members.list.len() == size).then_some(voters)
    }

    pub(super) async fn settle(&self, size: usize) -> Vec<Address> {
        until("the members have settled", || self.settled(size).is_some()).await;
        self.settled(size).unwrap()
    }

    pub(super) fn destroy(&self, address: Address) {
        self.retire(address);
        self.host(address).stop(if fastrand::bool() { Death::Kill } else { Death::PowerCut });
    }

    pub(super) fn start_workload(&self) -> Workload {
        let world = self.clone();
        let connect = Arc::new(move |random: &mut fastrand::Rng| {
            let ready: Vec<_> =
                world.addresses().into_iter().filter(|host| world.host(*host).is_ready()).collect();
            world.client(random.choice(ready).unwrap_or_default())
        });
        let options = Options { seed: fastrand::u64(..), clients: 2, pause: SECOND / 4, largest_value: 20 };
        Workload::start(options, connect)
    }

    /// Ends all faults, waits for `size` voters, and checks all that the clients have seen.
    pub(super) async fn conclude(&self, size: usize, workload: Workload) {
        self.calm();
        // For the changes that the faults have set off.
        sleep(8 * SECOND).await;
        let members: Vec<_> = self.settle(size).await.into_iter().map(|host| self.client(host)).collect();
        workload.finish(&members).await.check().unwrap_or_else(|violation| panic!("{violation}"));
    }

    /// The leader of three members, then the followers.
    pub(super) async fn roles(&self) -> [Address; 3] {
        until("there is a leader", || self.leader().is_some()).await;
        let leader = self.leader().unwrap();
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    pub(super) fn term(&self, address: Address) -> u64 {
        self.host(address).node().unwrap().leadership().borrow().term.0
    }

    /// Heals everything, and returns the revision that all members then have with the same history.
    pub(super) async fn agreed_revision(&self) -> i64 {
        self.heal();
        self.all_ready().await;
        let mut seen = Vec::new();
        for address in self.addresses() {
            let client = self.client(address);
            let (revision, all) = (client.revision().await, client.call(request::get_prefix("k")).await.kvs);
            let compacted = client.call(HashKvRequest { revision: 0 }).await.compact_revision;
            seen.push((revision, compacted, all));
        }
        assert!(seen.iter().all(|each| *each == seen[0]), "MembersDiffer: {seen:?}");
        seen[0].0
    }

    /// Cuts a follower off for so long that only a snapshot can bring it back. Returns the last revision.
    pub(super) async fn leave_behind(&self, follower: Address, client: &Client) -> i64 {
        self.isolate(follower);
        // The leader holds on to its log for as long as it has a connection.
        self.addresses().into_iter().for_each(|other| self.network.reset(follower, other));
        let mut revision = 0;
        for number in 0..20 {
            revision = client.put(&format!("k{number}"), [number; 600]).await;
        }
        sleep(SECOND / 4).await;
        revision
    }
}
