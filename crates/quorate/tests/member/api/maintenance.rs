//! Alarms, the quota, Defragment, MoveLeader and Downgrade.

use quorate_harness::{
    Code,
    request::{Operation, compact, delete, get, grant, put, txn},
};
use quorate_proto::etcdserverpb::{
    AlarmMember, AlarmRequest, AlarmType, DefragmentRequest, DowngradeRequest, MoveLeaderRequest,
    alarm_request::AlarmAction, downgrade_request::DowngradeAction,
};

use crate::support::{KIB, MIB, assert_refused, noise, plan, single_member};

const NO_SPACE: &str = "etcdserver: mvcc: database space exceeded";

fn alarm(action: AlarmAction, member_id: u64, kind: AlarmType) -> AlarmRequest {
    AlarmRequest { action: action.into(), member_id, alarm: kind.into() }
}

#[tokio::test]
async fn the_quota_stops_growth_on_all_members_until_its_alarm_is_disarmed() {
    let mut cluster = plan(3).flag("quota-backend-bytes", MIB).start().await;
    let (first, second) = (cluster[0].client(), cluster[1].client());
    let member_id = cluster[0].id().await;
    for seed in 0..3 {
        first.put("key", noise(seed, 300 * KIB)).await;
    }
    assert_refused(first.try_call(put("key", noise(3, 300 * KIB))).await, Code::ResourceExhausted, NO_SPACE);
    assert_refused(
        second.try_call(txn([txn([put("small", "").op()]).op()])).await,
        Code::ResourceExhausted,
        NO_SPACE,
    );
    assert_refused(second.try_call(grant(5)).await, Code::ResourceExhausted, NO_SPACE);
    assert_eq!(cluster[1].probes.get("/health").await.json()["reason"], "ALARM NOSPACE");
    assert_eq!(cluster[1].probes.get("/health?exclude=NOSPACE").await.status, 200);

    assert_eq!(second.call(delete("key")).await.deleted, 1);
    first.call(compact(5)).await;
    first.call(DefragmentRequest {}).await;
    assert!(cluster[0].status().await.db_size < KIB as i64);
    cluster.kill_all();
    cluster.start_all().await;
    let client = cluster[0].client();
    assert_refused(client.try_call(put("small", "")).await, Code::ResourceExhausted, NO_SPACE);

    let raised = [AlarmMember { member_id, alarm: AlarmType::Nospace.into() }];
    assert_eq!(client.call(alarm(AlarmAction::Get, 0, AlarmType::None)).await.alarms, raised);
    assert_eq!(
        client.call(alarm(AlarmAction::Deactivate, member_id, AlarmType::Nospace)).await.alarms,
        raised
    );
    assert_eq!(client.put("small", "").await, 6);
}

#[tokio::test]
async fn the_corrupt_alarm_stops_deletes_too_but_not_reads() {
    let (cluster, client) = single_member().await;
    client.put("key", "value").await;
    client.call(alarm(AlarmAction::Activate, 7, AlarmType::Corrupt)).await;
    assert_refused(client.try_call(delete("key")).await, Code::DataLoss, "etcdserver: corrupt cluster");
    assert_eq!(client.call(get("key")).await.count, 1);
    assert_eq!(cluster[0].status().await.errors, ["memberID:7 alarm:CORRUPT "]);
    let series = cluster[0].probes.get("/metrics").await.body;
    assert!(series.contains("quorate_alarm{alarm=\"CORRUPT\"} 1\nquorate_alarm{alarm=\"NOSPACE\"} 0\n"));
    assert!(cluster[0].probes.get("/readyz").await.body.contains("[-]data_corruption failed"));
}

#[tokio::test]
async fn only_the_leader_moves_leadership_and_only_to_a_voter() {
    let mut cluster = plan(3).start().await;
    let [leader, successor, _] = cluster.roles().await;
    let to_successor = MoveLeaderRequest { target_id: cluster[successor].id().await };
    assert_refused(
        cluster[successor].client().try_call(to_successor).await,
        Code::FailedPrecondition,
        "etcdserver: not leader",
    );
    let to_nobody = cluster[leader].client().try_call(MoveLeaderRequest { target_id: 1 }).await;
    assert_refused(to_nobody, Code::FailedPrecondition, "etcdserver: bad leader transferee");
    cluster[leader].client().call(to_successor).await;
    assert_eq!(cluster.leader().await, successor);
}

#[tokio::test]
async fn no_downgrade_is_possible() {
    let (_cluster, client) = single_member().await;
    for (action, version, code, message) in [
        (
            DowngradeAction::Enable,
            "3.6",
            Code::InvalidArgument,
            "etcdserver: invalid downgrade target version",
        ),
        (
            DowngradeAction::Validate,
            "old",
            Code::InvalidArgument,
            "etcdserver: wrong downgrade target version format",
        ),
        (DowngradeAction::Cancel, "", Code::FailedPrecondition, "etcdserver: no inflight downgrade job"),
    ] {
        assert_refused(
            client.try_call(DowngradeRequest { action: action.into(), version: version.into() }).await,
            code,
            message,
        );
    }
}
