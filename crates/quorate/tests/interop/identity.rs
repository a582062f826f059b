//! The same flags give the same ids as in etcd, so dashboards and scripts that hold them go on working.

use quorate_harness::{Cluster, Plan};
use quorate_proto::etcdserverpb::{Member, MemberListRequest};

use crate::programs;

/// Starts the cluster afresh, and returns its id and its members in the order listed.
async fn identity(cluster: &mut Cluster) -> (u64, Vec<Member>) {
    cluster.start_all().await;
    let list = cluster[0].client().call(MemberListRequest { linearizable: true }).await;
    cluster.kill_all();
    cluster.members.iter_mut().for_each(|member| member.wipe());
    (list.header.unwrap().cluster_id, list.members)
}

#[tokio::test]
async fn member_and_cluster_ids_equal_etcds() {
    for plan in [Plan::new(programs::etcd(), 1), Plan::new(programs::etcd(), 3).token("chosen")] {
        let mut cluster = plan.lay_out();
        let expected = identity(&mut cluster).await;
        cluster.members.iter_mut().for_each(|member| member.server = programs::quorate());
        assert_eq!(identity(&mut cluster).await, expected);
    }
}
