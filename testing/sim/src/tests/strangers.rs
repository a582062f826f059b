//! Callers of the peer port that are not who they claim to be, and members that propose nonsense.

use std::sync::Arc;

use quorate_harness::{Claim, Stranger, request::put};
use quorate_machine::Level;
use quorate_net::Port;
use quorate_proto::etcdserverpb::MemberAddRequest;
use tokio::time::{sleep, timeout};

use super::{SECOND, TUNING, seeds, try_seed};
use crate::{
    network::{Address, CLIENTS, PEER_PORT, url},
    world::World,
};

/// Where no member is.
const LAIR: Address = 99;

fn claim_of(cluster_id: u64, member_id: u64, highest_level: u32) -> Claim {
    Claim { cluster_id, member_id, peer_url: url(LAIR, PEER_PORT), highest_level }
}

/// It vouches for itself at the URL that it gives, so only the members' own lists keep it out.
async fn uphold(world: &World, claim: &parking_lot::Mutex<Claim>) {
    let mut port = world.network.listen(LAIR, PEER_PORT);
    loop {
        let (caller, claim) = (port.next_caller().await.await.unwrap(), claim.lock().clone());
        timeout(SECOND, claim.uphold(caller)).await.ok();
    }
}

/// Under faults, it claims to be a member or one that it has made up, of this release or the last.
pub(super) fn intrude(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    try_seed(TUNING, 3, seed, planted, &async |world, _| {
        world.all_at(Level::TWO).await;
        let nodes: Vec<_> = world.hosts().iter().map(|host| host.node().unwrap()).collect();
        let (cluster_id, workload) = (nodes[0].cluster_id(), world.start_workload());
        let ids: Arc<[u64]> = nodes.into_iter().map(|node| node.member_id().0).chain([7]).collect();
        let latest = parking_lot::Mutex::new(claim_of(cluster_id, 7, 2));
        let attempt = async |victim: Address| {
            let claim = claim_of(cluster_id, ids[fastrand::usize(..4)], [0, 2][fastrand::usize(..2)]);
            *latest.lock() = claim.clone();
            let term = world.host(victim).node()?.leadership().borrow().term.0;
            let socket = world.network.clone().connect(CLIENTS, victim, PEER_PORT).await.ok()?;
            let mut stranger = Stranger::greet(socket, &claim).await.ok()?;
            stranger.propose_put(term, put("intruded", "")).await;
            Some(stranger.is_answered(0).await)
        };
        let keep_trying = async {
            loop {
                let is_answered = timeout(4 * SECOND, attempt(fastrand::usize(..3))).await;
                assert!(!matches!(is_answered, Ok(Some(true))), "Intrusion: a stranger's call was answered");
                sleep(SECOND / 10).await;
            }
        };
        timeout(15 * SECOND, async { tokio::join!(keep_trying, uphold(world, &latest), world.disturb()) })
            .await
            .ok();
        world.conclude(3, workload).await;
        assert_eq!(world.client(0).value("intruded").await, None, "Intrusion: a stranger has written");
    })
}

#[test]
fn a_stranger_gets_no_answer_and_writes_nothing_whoever_it_claims_to_be() {
    seeds(4).for_each(|seed| intrude(seed, None).unwrap());
}

/// The same caller, once it has been added and is at its listed URL.
pub(super) fn propose_nonsense(planted: Option<&'static str>) -> Result<(), String> {
    try_seed(TUNING, 3, 0, planted, &async |world, _| {
        world.all_at(Level::TWO).await;
        let [leader, ..] = world.roles().await;
        let client = world.client(leader);
        let request = MemberAddRequest { peer_ur_ls: vec![url(LAIR, PEER_PORT)], is_learner: true };
        let added = client.call(request).await;
        let claim = claim_of(added.header.unwrap().cluster_id, added.member.unwrap().id, 2);
        let propose = async {
            let socket = world.network.clone().connect(CLIENTS, leader, PEER_PORT).await.unwrap();
            let mut member = Stranger::greet(socket, &claim).await.unwrap();
            member.propose(world.term(leader), vec![0xff]).await;
            member.propose_put(world.term(leader), put("proposed", "soundly")).await;
            sleep(5 * SECOND).await;
        };
        let upheld = claim.clone().into();
        tokio::select! {
            () = propose => {}
            () = uphold(world, &upheld) => {}
        }
        assert_eq!(client.value("proposed").await.as_deref(), Some("soundly"));
    })
}

#[test]
fn a_command_that_does_not_decode_is_not_logged() {
    propose_nonsense(None).unwrap();
}
