//! Adding, promoting, moving and removing members.

use quorate_harness::{
    Client, Code, READY_LINE, eventually,
    request::{get, put},
};
use quorate_proto::etcdserverpb::{
    Member, MemberAddRequest, MemberListRequest, MemberPromoteRequest, MemberRemoveRequest,
    MemberUpdateRequest, RangeRequest,
};

use crate::support::{assert_refused, plan, seed_of, single_member};

const NOT_FOR_LEARNER: &str = "etcdserver: rpc not supported for learner";
const NOT_ENOUGH_STARTED: &str = "etcdserver: re-configuration failed due to not enough started members";

fn add(peer_url: &str, is_learner: bool) -> MemberAddRequest {
    MemberAddRequest { peer_ur_ls: vec![peer_url.into()], is_learner }
}

async fn members(client: &Client) -> Vec<Member> {
    client.call(MemberListRequest { linearizable: true }).await.members
}

#[tokio::test]
async fn a_cluster_grows_from_one_by_learners_and_then_survives_its_founder() {
    let mut cluster = seed_of(3).await;
    let client = cluster[0].client();
    client.put("key", "from the start").await;
    for index in [1, 2] {
        let id = client.call(add(&cluster[index].peer_url, true)).await.member.unwrap().id;
        let too_early = "etcdserver: can only promote a learner member which is in sync with leader";
        assert_refused(
            client.try_call(MemberPromoteRequest { id }).await,
            Code::FailedPrecondition,
            too_early,
        );
        cluster[index].start().await;

        let learner = cluster[index].client();
        assert!(cluster[index].status().await.is_learner);
        assert_eq!(learner.call(RangeRequest { serializable: true, ..get("key") }).await.count, 1);
        assert_refused(learner.try_call(get("key")).await, Code::FailedPrecondition, NOT_FOR_LEARNER);
        assert_refused(learner.try_call(put("key", "")).await, Code::FailedPrecondition, NOT_FOR_LEARNER);
        assert_eq!(cluster[index].probes.get("/readyz").await.status, 503);
        eventually("the promotion", async || client.try_call(MemberPromoteRequest { id }).await).await;
    }
    cluster[0].kill();
    assert_eq!(cluster[1].client().put("key", "without the founder").await, 3);
}

#[tokio::test]
async fn a_voter_that_never_starts_costs_no_quorum_and_can_be_removed() {
    let (_cluster, client) = single_member().await;
    let absent = client.call(add("http://127.0.0.1:1", false)).await.member.unwrap();
    assert_eq!((&absent.name[..], absent.client_ur_ls.len()), ("", 0));
    assert_eq!(client.put("key", "value").await, 2);
    assert_refused(
        client.try_call(add("http://127.0.0.1:2", false)).await,
        Code::FailedPrecondition,
        NOT_ENOUGH_STARTED,
    );
    assert_eq!(client.call(MemberRemoveRequest { id: absent.id }).await.members.len(), 1);
}

#[tokio::test]
async fn a_learner_stays_one_when_its_url_changes() {
    let (_cluster, client) = single_member().await;
    let id = client.call(add("http://127.0.0.1:1", true)).await.member.unwrap().id;
    client.call(MemberUpdateRequest { id, peer_ur_ls: vec!["http://127.0.0.1:2".into()] }).await;
    let moved = members(&client).await.into_iter().find(|member| member.id == id).unwrap();
    assert_eq!((moved.is_learner, moved.peer_ur_ls), (true, vec!["http://127.0.0.1:2".to_owned()]));
}

#[tokio::test]
async fn changes_that_make_no_sense_are_refused() {
    let (cluster, client) = single_member().await;
    let (id, precondition) = (cluster[0].id().await, Code::FailedPrecondition);
    assert_refused(
        client.try_call(add("no url", true)).await,
        Code::InvalidArgument,
        "etcdserver: given member URLs are invalid",
    );
    assert_refused(
        client.try_call(add(&cluster[0].peer_url, true)).await,
        precondition,
        "etcdserver: Peer URLs already exists",
    );
    assert_refused(client.try_call(MemberRemoveRequest { id }).await, precondition, NOT_ENOUGH_STARTED);
    assert_refused(
        client.try_call(MemberRemoveRequest { id: 1 }).await,
        Code::NotFound,
        "etcdserver: member not found",
    );
    assert_refused(
        client.try_call(MemberPromoteRequest { id }).await,
        precondition,
        "etcdserver: can only promote a learner member",
    );
    client.call(add("http://127.0.0.1:1", true)).await;
    assert_refused(
        client.try_call(add("http://127.0.0.1:2", true)).await,
        precondition,
        "etcdserver: too many learner members in cluster",
    );
    assert_eq!(members(&client).await.len(), 2);
}

#[tokio::test]
async fn a_cluster_shrinks_to_one_as_each_leader_removes_itself() {
    let mut cluster = plan(3).start().await;
    for _ in 0..2 {
        let leader = cluster.leader().await;
        cluster[leader].client().call(MemberRemoveRequest { id: cluster[leader].id().await }).await;
        let finished = cluster[leader].process().finish().await;
        assert!(finished.status.success() && finished.stderr.contains("permanently removed"), "{finished:?}");
    }
    let last = cluster.leader().await;
    assert_eq!(cluster[last].client().put("key", "alone").await, 2);
}

#[tokio::test]
async fn a_dead_member_is_replaced_and_a_living_one_is_not_removed_in_its_place() {
    let mut cluster = plan(3).start().await;
    let [leader, alive, dead] = cluster.roles().await;
    let (client, alive_id, dead_id) =
        (cluster[leader].client(), cluster[alive].id().await, cluster[dead].id().await);
    cluster[dead].kill();
    assert_refused(
        client.try_call(MemberRemoveRequest { id: alive_id }).await,
        Code::Unavailable,
        "etcdserver: unhealthy cluster",
    );
    client.call(MemberRemoveRequest { id: dead_id }).await;

    let returned = cluster[dead].spawn().finish().await;
    assert!(
        returned.stderr.contains("permanently removed") && !returned.stderr.contains(READY_LINE),
        "{returned:?}"
    );

    let new_id = client.call(add(&cluster[dead].peer_url, false)).await.member.unwrap().id;
    cluster[dead].wipe();
    cluster[dead].set_flag("initial-cluster-state", "existing");
    cluster[dead].start().await;
    assert_eq!(cluster[dead].id().await, new_id);
    cluster[alive].kill();
    assert_eq!(cluster[dead].client().put("key", "value").await, 2);
}

#[tokio::test]
async fn a_forced_new_cluster_keeps_the_data_and_shuts_out_the_old_members() {
    let mut cluster = plan(3).start().await;
    cluster[0].client().put("key", "kept").await;
    cluster.kill_all();
    cluster[0].set_flag("force-new-cluster", true);
    cluster[0].start().await;
    cluster[0].kill();
    cluster[0].set_flag("force-new-cluster", false);
    cluster[0].start().await;
    assert_eq!(members(&cluster[0].client()).await.len(), 1);

    cluster.start([1, 2]).await;
    cluster[1].client().put("key", "of the old cluster").await;
    cluster[0].process().wait_for("refused a peer").await;
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("kept"));
}

#[tokio::test]
async fn a_force_flag_that_was_left_on_does_not_split_the_cluster_that_has_grown_since() {
    let mut cluster = seed_of(2).await;
    cluster[0].client().put("key", "kept").await;
    cluster[0].kill();
    cluster[0].set_flag("force-new-cluster", true);
    cluster[0].start().await;
    let peer_ur_ls = vec![cluster[1].peer_url.clone()];
    cluster[0].client().call(MemberAddRequest { peer_ur_ls, is_learner: false }).await;
    cluster[1].start().await;
    cluster[0].kill();
    cluster[0].start().await;
    assert_eq!(members(&cluster[0].client()).await.len(), 2);

    // After a start without it, it acts again.
    for is_forced in [false, true] {
        cluster[0].kill();
        cluster[0].set_flag("force-new-cluster", is_forced);
        cluster[0].start().await;
    }
    assert_eq!(members(&cluster[0].client()).await.len(), 1);
}
