//! Any member takes any request.

use std::collections::BTreeSet;

use quorate_proto::etcdserverpb::MemberListRequest;

use crate::{load::Load, support::plan};

async fn every_member_reads_what_any_member_wrote(size: u16) {
    let cluster = plan(size).start().await;
    let clients = cluster.clients();
    let mut revision = 1;
    for writer in clients.iter().cycle().take(20) {
        revision += 1;
        assert_eq!(writer.put("key", revision.to_string()).await, revision);
        for reader in &clients {
            assert_eq!(reader.value("key").await, Some(revision.to_string()));
        }
    }
}

#[tokio::test]
async fn one_member_reads_what_it_wrote() {
    every_member_reads_what_any_member_wrote(1).await;
}

#[tokio::test]
async fn three_members_read_what_any_wrote() {
    every_member_reads_what_any_member_wrote(3).await;
}

#[tokio::test]
async fn five_members_read_what_any_wrote() {
    every_member_reads_what_any_member_wrote(5).await;
}

#[tokio::test]
async fn five_members_go_on_without_their_leader_and_one_more() {
    let mut cluster = plan(5).start().await;
    let leader = cluster.leader().await;
    let survivors = [2, 3, 4].map(|offset| cluster[(leader + offset) % 5].client());
    cluster[leader].kill();
    cluster[(leader + 1) % 5].kill();
    cluster.leader().await;

    let load = Load::start("load/", &survivors);
    load.advance(10).await;
    let outcome = load.finish().await;
    for client in &survivors {
        outcome.assert_exactly_once(client).await;
    }
}

#[tokio::test]
async fn every_member_lists_them_all_and_answers_as_itself() {
    let cluster = plan(3).start().await;
    let mut cluster_ids = BTreeSet::new();
    for member in &cluster.members {
        let list = member.client().call(MemberListRequest { linearizable: true }).await;
        let header = list.header.unwrap();
        cluster_ids.insert(header.cluster_id);
        assert_eq!(list.members.len(), 3);
        for expected in &cluster.members {
            let listed = list.members.iter().find(|listed| listed.name == expected.name).unwrap();
            assert_eq!(listed.peer_ur_ls, [expected.peer_url.as_str()]);
            assert_eq!(listed.client_ur_ls, [expected.endpoint.url()]);
            assert_eq!(listed.id == header.member_id, expected.name == member.name);
        }
    }
    assert_eq!(cluster_ids.len(), 1);
}
