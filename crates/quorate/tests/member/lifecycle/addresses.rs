//! Flags that differ from the stored list of members.

use std::{process::Command, time::Duration};

use quorate_harness::{Authority, Cluster, Member, Process, READY_LINE, eventually};
use quorate_proto::etcdserverpb::{MemberListRequest, MemberRemoveRequest, MemberUpdateRequest};

use crate::support::{plan, quorate, start_failure, wait_for_voters};

fn move_to(member: &mut Member, url: &str) {
    member.set_flag("listen-peer-urls", url);
    member.set_flag("initial-advertise-peer-urls", url);
    member.peer_url = url.into();
}

fn list_all_in_flags(cluster: &mut Cluster) {
    let all =
        Vec::from_iter(cluster.members.iter().map(|it| format!("{}={}", it.name, it.peer_url))).join(",");
    cluster.members.iter_mut().for_each(|member| member.set_flag("initial-cluster", &all));
}

/// Each member has then published its key, and all have applied that.
async fn settled(mut cluster: Cluster) -> Cluster {
    for member in &mut cluster.members {
        member.process().wait_for("can now move to another address").await;
    }
    cluster[0].client().put("key", "kept").await;
    for client in cluster.clients() {
        client.revision().await;
    }
    cluster
}

async fn listed_urls(member: &Member) -> Vec<(String, String)> {
    let members = member.client().call(MemberListRequest { linearizable: true }).await.members;
    let mut urls = Vec::from_iter(members.into_iter().map(|it| (it.name, it.peer_ur_ls.join(","))));
    urls.sort();
    urls
}

async fn assert_follows_flags(cluster: &Cluster) {
    let expected = Vec::from_iter(cluster.members.iter().map(|it| (it.name.clone(), it.peer_url.clone())));
    for member in &cluster.members {
        assert_eq!(listed_urls(member).await, expected);
        assert_eq!(member.client().value("key").await.as_deref(), Some("kept"));
    }
}

#[tokio::test]
async fn one_member_moves_while_the_others_run_on_their_old_flags() {
    let (mut cluster, elsewhere) = (settled(plan(3).start().await).await, plan(1).lay_out());
    let (id, first_url) = (cluster[2].id().await, cluster[2].peer_url.clone());
    for url in [&elsewhere[0].peer_url, &first_url] {
        cluster[2].kill();
        move_to(&mut cluster[2], url);
        cluster[2].start().await;
        assert_follows_flags(&cluster).await;
    }
    crate::support::assert_votes_as(&mut cluster, 2, id).await;
}

#[tokio::test]
async fn all_move_at_once_and_swap_and_take_names_and_take_up_tls() {
    for size in [1, 3] {
        let (mut cluster, elsewhere) = (settled(plan(size).start().await).await, plan(size).lay_out());
        let new = Vec::from_iter(elsewhere.members.iter().map(|it| it.peer_url.clone()));
        let swapped = Vec::from_iter(new.iter().cycle().skip(1).take(new.len()).cloned());
        let changed = |from, to| Vec::from_iter(swapped.iter().map(|url| url.replace(from, to)));
        let authority = Authority::new("ours");
        for urls in [new, swapped.clone(), changed("127.0.0.1", "localhost"), changed("http", "https")] {
            cluster.kill_all();
            for (member, url) in cluster.members.iter_mut().zip(&urls) {
                move_to(member, url);
                let credentials = authority.issue(&member.name);
                if url.starts_with("https") {
                    member.set_flag("peer-cert-file", credentials.certificate.display());
                    member.set_flag("peer-key-file", credentials.key.display());
                    member.set_flag("peer-trusted-ca-file", credentials.authority.display());
                }
            }
            list_all_in_flags(&mut cluster);
            cluster.start_all().await;
            assert_follows_flags(&cluster).await;
        }
    }
}

#[tokio::test]
async fn a_member_that_was_away_finds_those_that_have_moved_since_and_back() {
    let (mut cluster, elsewhere) = (settled(plan(3).start().await).await, plan(3).lay_out());
    let first_urls = Vec::from_iter(cluster.members.iter().map(|it| it.peer_url.clone()));
    let new_urls = Vec::from_iter(elsewhere.members.iter().map(|it| it.peer_url.clone()));
    for urls in [new_urls, first_urls] {
        cluster.kill_all();
        cluster.members.iter_mut().zip(&urls).for_each(|(member, url)| move_to(member, url));
        list_all_in_flags(&mut cluster);
        // At their second start, the two have no news to tell.
        cluster.start(1..3).await;
        cluster.kill(1..3);
        cluster.start(1..3).await;
        cluster[0].start().await;
        assert_follows_flags(&cluster).await;
    }
}

#[tokio::test]
async fn a_move_outlasts_a_power_cut_that_loses_the_hint_of_what_was_committed() {
    let (mut cluster, elsewhere) = (settled(plan(3).start().await).await, plan(3).lay_out());
    cluster.kill_all();
    let hints =
        Vec::from_iter(cluster.members.iter().map(|it| std::fs::read(it.path("wal/committed")).unwrap()));
    cluster
        .members
        .iter_mut()
        .zip(&elsewhere.members)
        .for_each(|(member, new)| move_to(member, &new.peer_url));
    list_all_in_flags(&mut cluster);
    cluster.start_all().await;
    cluster.kill_all();
    cluster
        .members
        .iter()
        .zip(hints)
        .for_each(|(it, hint)| std::fs::write(it.path("wal/committed"), hint).unwrap());
    cluster.start_all().await;
    assert_follows_flags(&cluster).await;
}

#[tokio::test]
async fn flags_that_are_left_out_or_overruled_or_wrong_change_nothing() {
    let (mut cluster, elsewhere) = (settled(plan(1).start().await).await, plan(1).lay_out());
    let (id, named) = (cluster[0].id().await, cluster[0].peer_url.replace("127.0.0.1", "localhost"));
    cluster[0].client().call(MemberUpdateRequest { id, peer_ur_ls: vec![named.clone()] }).await;
    let anywhere = cluster[0].peer_url.replace("127.0.0.1", "0.0.0.0");
    for flag in [Some(cluster[0].peer_url.clone()), None, Some(anywhere), Some(elsewhere[0].peer_url.clone())]
    {
        cluster[0].process().terminate().await;
        cluster[0].flags.remove("initial-advertise-peer-urls");
        cluster[0].flags.extend(flag.map(|url| ("initial-advertise-peer-urls".into(), url)));
        cluster[0].start().await;
        assert_eq!(listed_urls(&cluster[0]).await[0].1, named);
    }
    cluster[0].process().wait_for("others could not reach this member").await;
}

#[tokio::test]
async fn a_copy_of_a_running_members_folder_does_not_take_its_place() {
    let (mut cluster, mut copy) = (settled(plan(3).start().await).await, plan(1).lay_out());
    cluster[2].kill();
    Process::output(Command::new("cp").arg("-a").arg(&cluster[2].data_dir).arg(&copy[0].data_dir)).await;
    cluster[2].start().await;
    copy[0].set_flag("name", &cluster[2].name);
    let message = start_failure(&mut copy[0]).await;
    assert!(message.contains("is a copy") && message.contains(&cluster[2].peer_url), "{message}");
    assert_follows_flags(&cluster).await;
}

#[tokio::test]
async fn the_folder_that_a_member_has_moved_away_from_gets_no_vote() {
    let (mut cluster, mut moved) = (settled(plan(3).start().await).await, plan(1).lay_out());
    cluster[2].kill();
    Process::output(Command::new("cp").arg("-a").arg(&cluster[2].data_dir).arg(&moved[0].data_dir)).await;
    moved[0].set_flag("name", &cluster[2].name);
    moved[0].start().await;
    cluster[0].client().revision().await;
    cluster[0].process().terminate().await;
    cluster[1].kill();
    moved[0].kill();

    cluster[0].spawn();
    cluster[2].spawn().wait_for(&format!("{}; if the member has moved there", moved[0].peer_url)).await;
    cluster[0].process().wait_for("has moved away from").await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(cluster[0].status().await.leader, 0);
    moved[0].start().await;
    assert_eq!(moved[0].client().value("key").await.as_deref(), Some("kept"));
}

#[tokio::test]
async fn a_removed_member_does_not_get_back_in_by_moving() {
    let (mut cluster, elsewhere) = (settled(plan(3).start().await).await, plan(1).lay_out());
    let removal = MemberRemoveRequest { id: cluster[2].id().await };
    cluster[2].kill();
    eventually("the removal", async || cluster[0].client().try_call(removal).await).await;
    move_to(&mut cluster[2], &elsewhere[0].peer_url);
    cluster[2].spawn().wait_for("permanently removed").await;
    wait_for_voters(&cluster[0].client(), &["test-0", "test-1"]).await;
}

#[tokio::test]
async fn the_wrong_folder_is_refused_though_its_token_and_name_fit() {
    let mut ours = plan(3).start().await;
    ours.kill_all();
    let mut theirs = plan(3).lay_out();
    theirs.start([1, 2]).await;
    theirs[0].set_flag("data-dir", ours[0].data_dir.display());
    let message = start_failure(&mut theirs[0]).await;
    assert!(message.contains("another cluster") && message.contains("only copy"), "{message}");
}

#[tokio::test]
async fn three_folders_of_one_member_do_not_run_as_three_clusters() {
    let mut cluster = plan(3).lay_out();
    for (member, writes) in cluster.members.iter_mut().zip([1, 3, 2]) {
        member.set_flag("initial-cluster", format!("{}={}", member.name, member.peer_url));
        member.start().await;
        for _ in 0..writes {
            member.client().put("key", &member.name).await;
        }
        member.process().terminate().await;
    }
    list_all_in_flags(&mut cluster);
    // Each in turn meets one that has less data, and then one that has more.
    cluster[0].start().await;
    cluster[1].start().await;
    assert!(cluster[0].process().finish().await.stderr.contains("another such cluster"));
    assert!(start_failure(&mut cluster[2]).await.contains(&cluster[1].peer_url));

    cluster[1].kill();
    assert!(start_failure(&mut cluster[0]).await.contains("another such cluster"));
    let saved = cluster.folder().join("saved.db");
    quorate()
        .succeed(&[
            "snapshot",
            "save",
            saved.to_str().unwrap(),
            "--data-dir",
            cluster[0].data_dir.to_str().unwrap(),
        ])
        .await;

    // The remedy that the message gives.
    let (alone, url) = (format!("test-0={}", cluster[0].peer_url), cluster[0].endpoint.url());
    cluster[0].set_flag("initial-cluster", alone);
    cluster[0].start().await;
    for member in &mut cluster.members[1..] {
        member.flags.remove("initial-cluster");
        member.set_flag("join", &url);
        member.set_flag("data-dir", member.data_dir.with_extension("new").display());
        member.spawn().wait_for(READY_LINE).await;
        assert_eq!(member.client().value("key").await.as_deref(), Some("test-0"));
    }
}

#[tokio::test]
async fn a_cluster_that_has_shrunk_to_one_runs_on_its_old_flags_and_warns_of_a_lone_namesake() {
    let mut cluster = plan(2).start().await;
    let removal = MemberRemoveRequest { id: cluster[1].id().await };
    eventually("the removal", async || cluster[0].client().try_call(removal).await).await;
    cluster[1].process().finish().await;
    // The other machine now has a busier cluster of its own.
    cluster[1].wipe();
    let alone = format!("test-1={}", cluster[1].peer_url);
    cluster[1].set_flag("initial-cluster", alone);
    cluster[1].start().await;
    cluster[1].client().put("key", "other").await;
    cluster[0].kill();
    cluster[0].start().await;
    assert_eq!(cluster[0].client().value("key").await, None);
    // The same flags could be kubeadm's, on folders that were restored one by one.
    let doctor = quorate().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url());
    assert!(doctor.diagnose("two-clusters").await.contains(&cluster[1].peer_url));
}
