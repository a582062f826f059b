//! What a user may and may not reach.

use quorate_harness::{
    eventually,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::*;

use super::{assert_denied, assert_nobody, quick_plan, set_up};

#[tokio::test]
async fn keys_are_checked_in_every_part_of_a_request() {
    let cluster = quick_plan(1).start().await;
    let nobody = cluster[0].client();
    let root = set_up(&nobody).await;
    let ann = nobody.log_in("ann").await;
    ann.put("own/a", "").await;
    let revision = ann.put("drop/a", "").await;
    ann.call(request::get_prefix("shown/")).await;

    assert_nobody(nobody.try_call(request::get("own/a")).await);
    assert_nobody(nobody.try_call(request::put("own/a", "")).await);
    assert_denied(ann.try_call(request::put("shown/a", "")).await);
    assert_denied(ann.try_call(RangeRequest { serializable: true, ..request::get("drop/a") }).await);
    assert_denied(ann.range_stream(request::get_prefix("own")).await);
    assert_denied(ann.try_call(PutRequest { prev_kv: true, ..request::put("drop/a", "") }).await);
    assert_denied(ann.try_call(DeleteRangeRequest { prev_kv: true, ..request::delete("drop/a") }).await);

    let compare = vec![Compare { key: "drop/a".into(), ..Default::default() }];
    let unreached = |operation| TxnRequest { failure: vec![operation], ..Default::default() };
    for forbidden in [
        TxnRequest { compare, ..Default::default() },
        unreached(request::get("drop/a").op()),
        unreached(request::delete("shown/a").op()),
    ] {
        assert_denied(ann.try_call(forbidden.clone()).await);
        assert_denied(ann.try_call(request::txn([request::put("own/b", "").op(), forbidden.op()])).await);
    }
    assert_eq!(root.revision().await, revision);
}

#[tokio::test]
async fn a_watch_needs_its_whole_range_and_a_refusal_spares_the_stream() {
    let cluster = quick_plan(1).start().await;
    let root = set_up(&cluster[0].client()).await;
    let mut watch = root.log_in("ann").await.watch(request::watch_prefix("shown/")).await;
    for range_end in ["shown1", "\0"] {
        let wider = WatchCreateRequest { range_end: range_end.into(), ..request::watch_prefix("shown/") };
        watch.send(request::create_watch(wider));
        let refusal = watch.next().await;
        assert_eq!((refusal.created, refusal.canceled, refusal.watch_id), (true, true, -1));
        assert_eq!(
            refusal.cancel_reason,
            "rpc error: code = PermissionDenied desc = etcdserver: permission denied"
        );
    }
    let revision = root.put("shown/a", "").await;
    assert_eq!(watch.events(1).await[0].kv.as_ref().unwrap().mod_revision, revision);
}

#[tokio::test]
async fn a_lease_is_guarded_by_its_keys() {
    let cluster = quick_plan(1).start().await;
    let nobody = cluster[0].client();
    let root = set_up(&nobody).await;
    let ann = nobody.log_in("ann").await;
    assert_nobody(nobody.try_call(request::grant(600)).await);
    let id = ann.call(request::grant(600)).await.id;
    ann.call(request::put_leased("own/a", id)).await;
    assert_eq!(ann.call(LeaseKeepAliveRequest { id }).await.ttl, 600);
    assert_eq!(ann.call(request::time_to_live(id)).await.keys, ["own/a"]);
    assert_nobody(nobody.try_call(LeaseKeepAliveRequest { id }).await);

    root.call(request::put_leased("secret", id)).await;
    assert_denied(ann.try_call(request::put_leased("own/b", id)).await);
    assert_denied(ann.try_call(request::txn([request::put_leased("own/b", id).op()])).await);
    assert_denied(ann.try_call(LeaseKeepAliveRequest { id }).await);
    assert_denied(ann.try_call(LeaseRevokeRequest { id }).await);
    assert_denied(ann.try_call(request::time_to_live(id)).await);
    assert_denied(ann.try_call(LeaseLeasesRequest {}).await);
    assert_eq!(ann.call(LeaseTimeToLiveRequest { id, keys: false }).await.granted_ttl, 600);

    let brief = root.call(request::grant(2)).await.id;
    // On a busy machine it may be over already.
    root.try_call(request::put_leased("brief", brief)).await.ok();
    eventually("expiry, which needs no permission", async || {
        let left = root.call(request::time_to_live(brief)).await.ttl;
        if left == -1 && root.value("brief").await.is_none() { Ok(()) } else { Err(left) }
    })
    .await;
}

#[tokio::test]
async fn administration_is_for_root() {
    let cluster = quick_plan(1).start().await;
    let nobody = cluster[0].client();
    let root = set_up(&nobody).await;
    let ann = nobody.log_in("ann").await;
    assert_denied(ann.try_call(request::compact(1)).await);
    assert_denied(ann.try_call(AuthDisableRequest {}).await);
    assert_denied(ann.try_call(AuthUserGrantRoleRequest { user: "ann".into(), role: "root".into() }).await);
    assert_denied(ann.try_call(AuthUserGetRequest { name: "root".into() }).await);
    assert_denied(ann.try_call(AuthRoleGetRequest { role: "root".into() }).await);
    assert_eq!(ann.call(AuthUserGetRequest { name: "ann".into() }).await.roles, ["ann"]);
    assert_eq!(ann.call(AuthRoleGetRequest { role: "ann".into() }).await.perm.len(), 3);

    assert_nobody(nobody.try_call(StatusRequest {}).await);
    assert_nobody(nobody.try_call(MemberListRequest::default()).await);
    ann.call(StatusRequest {}).await;
    assert_eq!(nobody.call(quorate_proto::health::HealthCheckRequest::default()).await.status, 1);
    assert_eq!(cluster[0].probes.get("/readyz").await.status, 200);
    root.call(request::compact(1)).await;
}

#[tokio::test]
async fn a_member_that_missed_a_revocation_cannot_write_by_it() {
    let mut cluster = quick_plan(3).peer_proxies().start().await;
    let [leader, laggard, _] = cluster.roles().await;
    let root = set_up(&cluster[leader].client()).await;
    let ann = cluster[laggard].client().log_in("ann").await;
    ann.put("own/a", "before").await;

    cluster[laggard].peer_proxy().cut();
    root.call(AuthUserRevokeRoleRequest { name: "ann".into(), role: "ann".into() }).await;
    let (write, read, _) = tokio::join!(
        ann.try_call(request::put("own/a", "after")),
        ann.try_call(request::get("own/a")),
        async {
            // Sent behind the other two on one connection, and answered from the old state.
            ann.call(RangeRequest { serializable: true, ..request::get("own/a") }).await;
            cluster[laggard].peer_proxy().restore();
        }
    );
    assert_denied(write);
    assert_denied(read);
    assert_eq!(root.value("own/a").await.as_deref(), Some("before"));
}
