//! Members that fell behind, came late or lost their disk.

use quorate_harness::{Member, Plan, request};
use quorate_proto::etcdserverpb::{LeaseRevokeRequest, RangeRequest};

use crate::support::{assert_votes_as, listed_id};
use crate::support::{describe, plan, text};

const INSTALLED: &str = "installed a snapshot";

fn short_log_plan() -> Plan {
    plan(3).flag("snapshot-count", 50).flag("snapshot-catchup-entries", 10)
}

/// Puts `history/key` until the log has been cut several times over, and returns the revisions made.
async fn outrun_the_log(member: &Member) -> Vec<i64> {
    let client = member.client();
    let mut revisions = Vec::new();
    for number in 0..300 {
        revisions.push(client.put("history/key", number.to_string()).await);
    }
    revisions
}

#[tokio::test]
async fn a_lagging_member_gets_history_and_leases_from_a_snapshot() {
    let mut cluster = short_log_plan().peer_proxies().start().await;
    let [leader, laggard, _] = cluster.roles().await;
    let (writer, reader) = (cluster[leader].client(), cluster[laggard].client());
    let mut open_watch = reader.watch(request::watch_prefix("history/")).await;

    cluster[laggard].peer_proxy().cut();
    let lease = writer.call(request::grant(600)).await.id;
    writer.call(request::put_leased("leased", lease)).await;
    let revisions = outrun_the_log(&cluster[leader]).await;
    cluster[laggard].peer_proxy().restore();
    cluster[laggard].process().wait_for(INSTALLED).await;

    let history: Vec<_> = revisions.iter().map(|revision| format!("PUT history/key@{revision}")).collect();
    assert_eq!(describe(&open_watch.events(history.len()).await), history);
    let old = reader.call(RangeRequest { revision: revisions[7], ..request::get("history/key") }).await;
    assert_eq!((text(&old.kvs[0].value), old.kvs[0].version), ("7", 8));
    let revision = writer.put("history/later", "").await;
    assert_eq!(describe(&open_watch.events(1).await), [format!("PUT history/later@{revision}")]);

    // What came in the snapshot must be on disk, not only in memory.
    cluster[laggard].kill();
    cluster[laggard].start().await;
    let reader = cluster[laggard].client();
    let mut replay = reader.watch(request::watch_prefix_from("history/key", 1)).await;
    assert_eq!(describe(&replay.events(history.len()).await), history);
    let lease_state = reader.call(request::time_to_live(lease)).await;
    assert_eq!((lease_state.granted_ttl, lease_state.keys), (600, vec!["leased".into()]));
    writer.call(LeaseRevokeRequest { id: lease }).await;
    assert_eq!(reader.value("leased").await, None);
}

#[tokio::test]
async fn a_founder_that_starts_late_becomes_a_voter() {
    let mut cluster = plan(3).lay_out();
    cluster.start([0, 1]).await;
    cluster[0].client().put("early", "bird").await;
    let id = listed_id(&cluster, 2).await;

    cluster[2].start().await;
    assert_votes_as(&mut cluster, 2, id).await;
    assert_eq!(cluster[2].client().value("early").await.as_deref(), Some("bird"));
}

#[tokio::test]
async fn a_wiped_member_becomes_a_voter_again() {
    let mut cluster = short_log_plan().start().await;
    outrun_the_log(&cluster[0]).await;
    let id = listed_id(&cluster, 2).await;

    cluster[2].kill();
    cluster[2].wipe();
    cluster[2].start().await;
    assert_votes_as(&mut cluster, 2, id).await;
    assert_eq!(cluster[2].client().value("history/key").await.as_deref(), Some("299"));
}
