//! etcd's v3 discovery, with real etcd as the service.

use quorate_harness::{Plan, request::get_prefix};

use crate::programs;

#[tokio::test]
async fn the_first_to_register_found_the_cluster_and_need_the_service_no_more() {
    let mut service = Plan::new(programs::etcd(), 1).start().await;
    let address = service.urls()[0].replace("http://", "");
    let plan = Plan::new(programs::quorate(), 4)
        .flag("discovery-endpoints", address)
        .flag("discovery-token", "ours");
    let mut cluster = plan.lay_out();
    cluster.members.iter_mut().for_each(|member| _ = member.flags.remove("initial-cluster"));
    assert!(cluster[0].spawn().finish().await.stderr.contains("has no size for this cluster"));

    service[0].client().put("/_etcd/registry/ours/_config/size", "3").await;
    cluster.start(0..3).await;
    cluster[0].client().put("key", "value").await;
    let (id, member) = (cluster[1].id().await, &cluster[1]);
    let record =
        service[0].client().call(get_prefix(&format!("/_etcd/registry/ours/members/{id:x}"))).await.kvs;
    assert_eq!(record[0].value, format!("{}={}", member.name, member.peer_url));
    assert!(cluster[3].spawn().finish().await.stderr.contains("the cluster is full"));

    cluster[1].kill();
    cluster[1].wipe();
    cluster[1].start().await;
    service[0].kill();
    cluster.kill(0..3);
    cluster.start(0..2).await;
    assert_eq!(cluster[1].client().value("key").await.as_deref(), Some("value"));
}
