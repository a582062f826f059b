//! etcd's v3 discovery, with quorate as the service.

use crate::support::{plan, single_member, start_failure};

#[tokio::test]
async fn founders_of_one_name_found_nothing() {
    let (service, registry) = single_member().await;
    registry.put("/_etcd/registry/ours/_config/size", "2").await;
    let plan = plan(2).flag("discovery-endpoints", &service.urls()[0]).flag("discovery-token", "ours");
    let mut cluster = plan.lay_out();
    for member in &mut cluster.members {
        member.flags.remove("initial-cluster");
        member.set_flag("name", "same");
    }
    cluster[0].spawn().wait_for("1 of 2 have registered").await;
    assert!(start_failure(&mut cluster[1]).await.contains("give another --name"));

    // As if both had registered at the same instant.
    registry.put("/_etcd/registry/ours/members/1", format!("same={}", cluster[1].peer_url)).await;
    assert!(cluster[0].process().finish().await.stderr.contains("two founders have the same --name"));
}
