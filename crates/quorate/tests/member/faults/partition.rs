//! Partitions, made of what each member's proxy does with each caller.

use quorate_harness::{Cluster, Passage, eventually, request};

use crate::support::plan;

/// Connections between the two sides, whichever opens them, meet this passage.
pub fn separate(cluster: &Cluster, side: &[usize], other_side: &[usize], passage: Passage) {
    set(cluster, side, other_side, passage);
    set(cluster, other_side, side, passage);
}

/// What `senders` send to `receivers` vanishes, be it a call or an answer.
pub fn mute(cluster: &Cluster, senders: &[usize], receivers: &[usize]) {
    set(cluster, senders, receivers, Passage::Silent);
    set(cluster, receivers, senders, Passage::Unanswered);
}

/// For the connections that `callers` open to `callees`.
pub fn set(cluster: &Cluster, callers: &[usize], callees: &[usize], passage: Passage) {
    for &callee in callees {
        for &caller in callers {
            cluster[callee].peer_proxy().set_passage(&cluster[caller].peer_url, passage);
        }
    }
}

#[tokio::test]
async fn a_partition_parts_only_those_it_names() {
    for passage in [Passage::Reset, Passage::Silent] {
        let mut cluster = plan(3).peer_proxies().start().await;
        let [leader, one, other] = cluster.roles().await;
        let old_leader = cluster[leader].status().await.leader;
        separate(&cluster, &[leader], &[one, other], passage);
        eventually("the old leader to stand alone", async || {
            let seen = cluster[leader].status().await.leader;
            (seen == 0).then_some(()).ok_or(seen)
        })
        .await;
        eventually("the other two to go on", async || {
            let seen = cluster[one].status().await.leader;
            (seen != 0 && seen != old_leader).then_some(()).ok_or(seen)
        })
        .await;
        cluster[one].client().put("key", "value").await;

        cluster.members.iter().for_each(|member| member.peer_proxy().restore());
        let client = cluster[leader].client();
        let found =
            eventually("the old leader to return", async || client.try_call(request::get("key")).await);
        assert_eq!(found.await.count, 1);
    }
}
