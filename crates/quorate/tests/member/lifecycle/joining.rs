//! `--join`, `quorate member replace` and `quorate member remove`.

use std::fs;

use quorate_harness::{Authority, Cluster, Plan, auth::password_of};
use quorate_proto::{
    etcdserverpb::{MemberAddRequest, MemberUpdateRequest},
    quoratepb::JoinRequest,
};

use crate::support::{MIB, listed_id, plan, quorate, start_failure, wait_for_voters};

/// The first is to found the cluster, and the others to join through it.
fn lay_out(plan: Plan) -> Cluster {
    let mut cluster = plan.lay_out();
    let first = cluster[0].endpoint.url();
    for (index, member) in cluster.members.iter_mut().enumerate() {
        member.flags.remove("initial-cluster");
        if index > 0 {
            member.set_flag("join", &first);
        }
    }
    cluster
}

/// With three members running, and one key.
async fn three_of(size: u16) -> Cluster {
    let mut cluster = lay_out(plan(size));
    cluster.start(0..3).await;
    cluster[0].client().put("key", "value").await;
    cluster
}

#[tokio::test]
async fn several_join_at_once_and_the_flag_means_nothing_once_they_have_data() {
    let mut cluster = lay_out(plan(5));
    for member in &mut cluster.members[1..] {
        member.flags.retain(|flag, _| !flag.contains("advertise"));
    }
    cluster.start_all().await;
    wait_for_voters(&cluster[4].client(), &["test-0", "test-1", "test-2", "test-3", "test-4"]).await;
    cluster[4].client().put("key", "value").await;
    cluster.kill_all();
    cluster.start(2..5).await;
    assert_eq!(cluster[2].client().value("key").await.as_deref(), Some("value"));
}

#[tokio::test]
async fn a_newcomer_replaces_a_dead_namesake_and_no_living_one() {
    let mut cluster = three_of(4).await;
    cluster[3].set_flag("name", "test-1");
    assert!(start_failure(&mut cluster[3]).await.contains("another member is called"));
    cluster[1].kill();
    cluster[3].start().await;
    wait_for_voters(&cluster[3].client(), &["test-0", "test-1", "test-2"]).await;
    assert_eq!(cluster[3].client().value("key").await.as_deref(), Some("value"));
    let old = cluster[1].spawn().finish().await;
    assert!(old.status.success() && old.stderr.contains("permanently removed"), "{old:?}");

    // At its old address it keeps its id.
    let id = listed_id(&cluster, 2).await;
    cluster[2].kill();
    cluster[2].wipe();
    cluster[2].start().await;
    assert_eq!(listed_id(&cluster, 2).await, id);
    cluster[0].kill();
    cluster.leader().await;
    cluster[2].client().put("needs", "both newcomers").await;
}

#[tokio::test]
async fn joining_needs_the_peers_credentials_and_roots() {
    let authority = Authority::new("cluster");
    let mut cluster = lay_out(plan(2).https(&authority.issue("nobody")).flag("bcrypt-cost", 4));
    cluster.members.iter_mut().for_each(|member| member.set_credentials(&authority.issue("member")));
    cluster[0].start().await;
    let root = cluster[0].client().enable_auth().await;
    assert!(start_failure(&mut cluster[1]).await.contains("give --join-password-file"));
    let password = cluster.folder().join("password");
    cluster[1].set_flag("join-password-file", password.display());
    fs::write(&password, "wrong").unwrap();
    assert!(start_failure(&mut cluster[1]).await.contains("invalid user ID or password"));

    fs::write(&password, password_of("root")).unwrap();
    let foreign_authority = Authority::new("foreign");
    let (sound, foreign) = (cluster[1].flags.clone(), foreign_authority.issue("member"));
    cluster[1].set_flag("peer-cert-file", foreign.certificate.display());
    cluster[1].set_flag("peer-key-file", foreign.key.display());
    cluster[1].spawn().wait_for("no member lets this one in").await;
    cluster[1].kill();
    wait_for_voters(&root, &["test-0"]).await;

    cluster[1].flags = sound;
    cluster[1].start().await;
    wait_for_voters(&root, &["test-0", "test-1"]).await;
}

#[tokio::test]
async fn a_member_is_removed_by_name_unless_the_quorum_needs_it() {
    let mut cluster = three_of(3).await;
    let tool = quorate().on(&cluster);
    tool.fail(&["member", "remove", "nobody"], "no member is called \"nobody\"").await;
    cluster[2].kill();
    cluster.leader().await;
    for command in ["remove", "replace"] {
        tool.fail(&["member", command, "test-1"], "no majority of the voters would be running").await;
    }
    tool.succeed(&["member", "remove", "test-2"]).await;
    tool.succeed(&["member", "remove", "test-0"]).await;
    assert!(cluster[0].process().finish().await.status.success());
    tool.fail(&["member", "remove", "test-1"], "no majority").await;
    cluster[1].client().put("key", "alone").await;
}

#[tokio::test]
async fn a_running_member_is_replaced_elsewhere_or_in_place() {
    let mut cluster = three_of(4).await;
    let (tool, moved_to) = (quorate().on(&cluster), format!("--peer-urls={}", cluster[3].peer_url));
    let taken = format!("--peer-urls={}", cluster[0].peer_url);
    tool.fail(&["member", "replace", "test-1", &taken], "has that peer URL").await;
    // Twice, as after an answer that was lost.
    tool.succeed(&["member", "replace", "test-1", &moved_to]).await;
    let said = tool.json(&["member", "replace", "test-1", &moved_to]).await;
    cluster[1].client().put("served", "until the successor is there").await;
    cluster[3].set_flag("name", "test-1");
    cluster[3].start().await;
    assert_eq!(said["new_id"], format!("{:x}", listed_id(&cluster, 3).await));
    assert!(cluster[1].process().finish().await.status.success());

    let said = tool.json(&["member", "replace", "test-2"]).await;
    assert!(said["old_removed"] == true && cluster[2].process().finish().await.status.success());
    cluster[2].wipe();
    cluster[2].start().await;
    assert_eq!(said["new_id"], format!("{:x}", listed_id(&cluster, 2).await));
    wait_for_voters(&cluster[2].client(), &["test-0", "test-1", "test-2"]).await;
}

#[tokio::test]
async fn a_member_is_replaced_or_removed_through_itself() {
    let mut cluster = plan(3).start().await;
    for (command, role) in [("replace", 0), ("replace", 1), ("replace", 2), ("remove", 1)] {
        let index = cluster.roles().await[role];
        let itself = format!("--endpoints={}", cluster[index].endpoint.url());
        quorate().succeed(&["member", command, &format!("test-{index}"), &itself]).await;
        assert!(cluster[index].process().finish().await.status.success());
        if command == "replace" {
            cluster[index].wipe();
            cluster[index].start().await;
            wait_for_voters(&cluster[index].client(), &["test-0", "test-1", "test-2"]).await;
        }
    }
}

#[tokio::test]
async fn a_learner_is_not_replaced_by_a_voter() {
    let cluster = plan(1).start().await;
    let learner = MemberAddRequest { peer_ur_ls: vec!["unix:///no/such.sock".into()], is_learner: true };
    let id = cluster[0].client().call(learner).await.member.unwrap().id;
    quorate().on(&cluster).fail(&["member", "replace", &format!("{id:x}")], "is a learner").await;
}

#[tokio::test]
async fn the_first_member_founds_no_second_cluster_after_it_has_lost_its_seat() {
    // Much longer than it listens for.
    let mut cluster = lay_out(plan(3).flag("election-timeout", 4000));
    cluster.start_all().await;
    cluster[0].client().put("key", "value").await;
    let tool = quorate().on(&cluster);
    for command in [&["member", "replace", "test-0"][..], &["recover"]] {
        cluster[0].kill();
        if command == ["recover"] {
            cluster[2].kill();
        } else {
            cluster.leader().await;
        }
        tool.succeed(command).await;
        cluster[0].wipe();
        cluster[0].start().await;
        assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("value"), "{command:?}");
    }
}

#[tokio::test]
async fn the_first_member_gives_up_a_second_cluster_that_it_founded_after_it_was_replaced() {
    let mut cluster = lay_out(plan(3).peer_proxies());
    cluster.start_all().await;
    cluster[0].client().put("key", "value").await;
    cluster[0].kill();
    cluster.leader().await;
    quorate().on(&cluster).succeed(&["member", "replace", "test-0"]).await;
    cluster[0].wipe();
    cluster[0].peer_proxy().cut();
    cluster[0].start().await;
    cluster[0].peer_proxy().restore();
    wait_for_voters(&cluster[1].client(), &["test-0", "test-1", "test-2"]).await;
}

#[tokio::test]
async fn one_that_cannot_read_whose_its_data_is_asks_again_and_is_repaired() {
    let mut cluster = three_of(3).await;
    cluster[2].kill();
    fs::write(cluster[2].path("identity"), "damaged").unwrap();
    cluster[2].start().await;
    assert_eq!(cluster[2].client().value("key").await.as_deref(), Some("value"));
}

#[tokio::test]
async fn the_list_of_members_cannot_outgrow_their_greetings() {
    let mut cluster = three_of(3).await;
    let (client, id) = (cluster[0].client(), listed_id(&cluster, 2).await);
    let many: Vec<_> = (0..50_000).map(|number| format!("unix:///no/such/{number}.sock")).collect();
    let refusals = [
        client.try_call(JoinRequest { name: "x".repeat(MIB), peer_urls: many[..1].into() }).await.err(),
        client.try_call(MemberAddRequest { peer_ur_ls: many.clone(), is_learner: true }).await.err(),
        client.try_call(MemberUpdateRequest { id, peer_ur_ls: many }).await.err(),
    ];
    cluster.kill_all();
    cluster.start_all().await;
    for refusal in refusals {
        assert!(refusal.unwrap().message().contains("the list of members would be too long"));
    }
}
