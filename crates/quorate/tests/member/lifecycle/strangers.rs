//! Who is believed on a peer port that asks for no certificate.

use std::time::Duration;

use quorate_harness::{Claim, Cluster, Member, Stranger, eventually, request::put};
use quorate_proto::etcdserverpb::{MemberAddRequest, MemberRemoveRequest};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{MIB, listed_id, plan, seed_of, wait_for_voters};

async fn greet(member: &Member, claim: &Claim) -> Stranger<TcpStream> {
    let address = member.peer_url.strip_prefix("http://").unwrap();
    Stranger::greet(TcpStream::connect(address).await.unwrap(), claim).await.unwrap()
}

/// It answers for its claim at its own URL.
async fn claim_at(cluster: &Cluster, lair: TcpListener, member_id: u64, highest_level: u32) -> Claim {
    let cluster_id = cluster[0].status().await.header.unwrap().cluster_id;
    let claim = Claim { cluster_id, member_id, peer_url: url_of(&lair), highest_level };
    let upheld = claim.clone();
    tokio::spawn(async move {
        while let Ok((caller, _)) = lair.accept().await {
            upheld.uphold(caller).await;
        }
    });
    claim
}

async fn lair() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

fn url_of(lair: &TcpListener) -> String {
    format!("http://{}", lair.local_addr().unwrap())
}

#[tokio::test]
async fn one_with_a_made_up_or_borrowed_id_gets_no_answer_proposal_long_frame_or_metrics() {
    const MADE_UP: u64 = 0xbad_c0ffee;
    let mut cluster = plan(3).start().await;
    let [leader, running, dead] = cluster.roles().await;
    let (ids, term) = (
        [MADE_UP, cluster[running].id().await, cluster[dead].id().await],
        cluster[leader].status().await.raft_term,
    );
    let mut claims = Vec::new();
    for (id, level) in ids.into_iter().flat_map(|id| [(id, 2), (id, 0)]) {
        claims.push(claim_at(&cluster, lair().await, id, level).await);
    }
    cluster[dead].kill();
    for claim in &claims {
        let mut stranger = greet(&cluster[leader], claim).await;
        stranger.propose_put(term, put("intruded", "")).await;
        assert!(!stranger.is_answered(0).await);
        assert!(!greet(&cluster[leader], claim).await.is_answered(2 * MIB).await);
    }
    cluster[leader].client().put("after", "them").await;
    assert_eq!(cluster[leader].client().value("intruded").await, None);
    assert!(!cluster[leader].probes.get("/metrics").await.body.contains(&format!("{MADE_UP:x}")));
    cluster[leader].process().wait_for("does not answer at that member's peer URLs").await;
}

#[tokio::test]
async fn one_that_was_added_is_believed_until_it_is_removed_and_its_nonsense_is_not_logged() {
    let cluster = plan(1).start().await;
    let (client, lair) = (cluster[0].client(), lair().await);
    let added = client.call(MemberAddRequest { peer_ur_ls: vec![url_of(&lair)], is_learner: true }).await;
    let claim = claim_at(&cluster, lair, added.member.unwrap().id, 2).await;
    let (mut member, term) = (greet(&cluster[0], &claim).await, cluster[0].status().await.raft_term);
    assert!(member.is_answered(2 * MIB).await);
    member.propose(term, vec![0xff]).await;
    member.propose_put(term, put("proposed", "as a member")).await;
    eventually("the sound proposal", async || client.value("proposed").await.ok_or(())).await;

    client.call(MemberRemoveRequest { id: claim.member_id }).await;
    let mut revision = client.revision().await;
    // It keeps its connection until it has lost its seat too.
    eventually("its proposals to be dropped", async || {
        member.propose_put(term, put("proposed", "after its removal")).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let before = std::mem::replace(&mut revision, client.revision().await);
        if before == revision { Ok(()) } else { Err(revision) }
    })
    .await;
}

#[tokio::test]
async fn a_member_that_was_away_while_all_others_were_replaced_believes_the_new_ones() {
    let mut cluster = plan(5)
        .flag("strict-reconfig-check", false)
        .flag("snapshot-count", 1)
        .flag("snapshot-catchup-entries", 1)
        .lay_out();
    let founders: Vec<_> =
        cluster.members[..3].iter().map(|it| format!("{}={}", it.name, it.peer_url)).collect();
    let first = cluster[0].endpoint.url();
    cluster.members[..3].iter_mut().for_each(|member| member.set_flag("initial-cluster", founders.join(",")));
    for member in &mut cluster.members[3..] {
        member.flags.remove("initial-cluster");
        member.set_flag("join", &first);
    }
    cluster.start(0..3).await;
    cluster[2].process().wait_for("the cluster level has risen").await;
    // So that it holds the cluster's key as committed.
    cluster[2].client().put("before", "it went").await;
    cluster[2].process().terminate().await;

    cluster.start(3..5).await;
    wait_for_voters(&cluster[3].client(), &["test-0", "test-1", "test-2", "test-3", "test-4"]).await;
    for id in [listed_id(&cluster, 0).await, listed_id(&cluster, 1).await] {
        cluster[3].client().call(MemberRemoveRequest { id }).await;
    }
    for gone in 0..2 {
        cluster[gone].process().finish().await;
    }
    cluster[3].client().put("key", "meanwhile").await;
    cluster[2].start().await;
    assert_eq!(cluster[2].client().value("key").await.as_deref(), Some("meanwhile"));
}

#[tokio::test]
async fn a_first_member_whose_identity_is_lost_is_repaired_by_those_that_call_it() {
    let mut cluster = seed_of(3).await;
    for index in 1..3 {
        let peer_ur_ls = vec![cluster[index].peer_url.clone()];
        let add = MemberAddRequest { peer_ur_ls, is_learner: false };
        eventually("room for a member", async || cluster[0].client().try_call(add.clone()).await).await;
        cluster[index].start().await;
    }
    cluster[0].client().put("key", "value").await;
    cluster[0].kill();
    std::fs::remove_file(cluster[0].path("identity")).unwrap();
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("value"));
}
