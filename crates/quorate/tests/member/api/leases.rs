//! Leases end, and never early. Times are checked only as lower bounds, which a slow machine cannot break.

use std::time::{Duration, Instant};

use quorate_harness::{Client, Watch, eventually, request};
use quorate_proto::etcdserverpb::{LeaseKeepAliveRequest, LeaseLeasesRequest, LeaseRevokeRequest};
use tokio::time::sleep;

use crate::support::{describe, plan, single_member, text};

const TTL_SECONDS: i64 = 3;
const TTL: Duration = Duration::from_secs(TTL_SECONDS as u64);

async fn lease_with_key(client: &Client, ttl: i64, key: &str) -> i64 {
    let lease = client.call(request::grant(ttl)).await.id;
    client.call(request::put_leased(key, lease)).await;
    lease
}

async fn assert_expires_in_full(watch: &mut Watch, renewed_after: Instant, event: &str) {
    assert_eq!(describe(&watch.events(1).await), [event]);
    assert!(renewed_after.elapsed() >= TTL, "expired after {:?}", renewed_after.elapsed());
}

#[tokio::test]
async fn expiry_deletes_the_attached_keys_in_one_revision() {
    let (_cluster, client) = single_member().await;
    let granted_after = Instant::now();
    let lease = lease_with_key(&client, TTL_SECONDS, "key/b").await;
    client.call(request::put_leased("key/a", lease)).await;
    client.call(request::put_leased("key/detached", lease)).await;
    let revision = client.put("key/detached", "stays").await + 1;

    let mut create = request::watch_prefix_from("key/", revision);
    create.prev_kv = true;
    let events = client.watch(create).await.events(2).await;
    assert!(granted_after.elapsed() >= TTL, "expired after {:?}", granted_after.elapsed());
    assert_eq!(describe(&events), [format!("DELETE key/a@{revision}"), format!("DELETE key/b@{revision}")]);
    assert!(events.iter().all(|event| text(&event.prev_kv.as_ref().unwrap().value) == "leased"));
    assert_eq!(client.value("key/detached").await.as_deref(), Some("stays"));
    assert_eq!(client.call(request::time_to_live(lease)).await.ttl, -1);
    assert_eq!(client.call(LeaseKeepAliveRequest { id: lease }).await.ttl, 0);
}

#[tokio::test]
async fn keep_alives_through_a_follower_hold_a_lease() {
    let mut cluster = plan(3).start().await;
    let [_, follower, other] = cluster.roles().await;
    let client = cluster[follower].client();
    let id = lease_with_key(&client, TTL_SECONDS, "key").await;
    let mut watch = cluster[other].client().watch(request::watch_prefix_from("key", 3)).await;

    let start = Instant::now();
    let mut renewed_after = start;
    let mut renewals = client.open(LeaseKeepAliveRequest { id }).await.unwrap();
    loop {
        let renewal = renewals.next().await;
        assert_eq!((renewal.id, renewal.ttl), (id, TTL_SECONDS));
        if renewed_after > start + TTL {
            break;
        }
        sleep(TTL / 10).await;
        renewed_after = Instant::now();
        renewals.send(LeaseKeepAliveRequest { id });
    }
    assert_expires_in_full(&mut watch, renewed_after, "DELETE key@3").await;
}

#[tokio::test]
async fn leases_outlive_their_leader_and_still_expire() {
    let mut cluster = plan(3).start().await;
    let [leader, follower, _] = cluster.roles().await;
    let client = cluster[follower].client();
    let long = lease_with_key(&client, 600, "key/long").await;
    let granted_after = Instant::now();
    lease_with_key(&client, TTL_SECONDS, "key/short").await;
    let mut watch = client.watch(request::watch_prefix_from("key/", 4)).await;

    cluster[leader].kill();
    assert_expires_in_full(&mut watch, granted_after, "DELETE key/short@4").await;
    assert_eq!(client.call(LeaseKeepAliveRequest { id: long }).await.ttl, 600);
    assert!(client.value("key/long").await.is_some());
}

#[tokio::test]
async fn leases_outlive_a_restart_and_still_expire() {
    let (mut cluster, client) = single_member().await;
    let long = lease_with_key(&client, 600, "key/long").await;
    let granted_after = Instant::now();
    lease_with_key(&client, TTL_SECONDS, "key/short").await;

    cluster[0].kill();
    cluster[0].start().await;
    let client = cluster[0].client();
    let mut watch = client.watch(request::watch_prefix_from("key/", 4)).await;
    assert_expires_in_full(&mut watch, granted_after, "DELETE key/short@4").await;
    let state = client.call(request::time_to_live(long)).await;
    assert_eq!((state.granted_ttl, state.keys), (600, vec!["key/long".into()]));
    eventually("the remaining time to fall", async || {
        let ttl = client.call(request::time_to_live(long)).await.ttl;
        (1..599).contains(&ttl).then_some(()).ok_or(ttl)
    })
    .await;
}

#[tokio::test]
async fn a_follower_reports_leases_linearizably() {
    let mut cluster = plan(3).start().await;
    let [writer, listing, timing] = cluster.roles().await.map(|index| cluster[index].client());
    let read = async |id| {
        let (list, state) =
            tokio::join!(listing.call(LeaseLeasesRequest {}), timing.call(request::time_to_live(id)));
        (list.leases.iter().map(|lease| lease.id).collect::<Vec<_>>(), state.granted_ttl)
    };
    for _ in 0..30 {
        let id = writer.call(request::grant(600)).await.id;
        assert_eq!(read(id).await, (vec![id], 600));
        writer.call(LeaseRevokeRequest { id }).await;
        assert_eq!(read(id).await, (vec![], 0));
    }
}
