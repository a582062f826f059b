//! flannel: each node leases a subnet, and watches the others' come and go.

use quorate_harness::{
    Client,
    request::{self, Operation},
};
use quorate_proto::{
    etcdserverpb::{LeaseRevokeRequest, LeaseTimeToLiveRequest, PutRequest},
    mvccpb::event::EventType,
};

use super::{if_absent, on_etcd_and_quorate};

const CONFIG: &str = "/coreos.com/network/config";
const SUBNETS: &str = "/coreos.com/network/subnets";
const DAY: i64 = 24 * 60 * 60;

fn subnet(number: u8) -> String {
    format!("{SUBNETS}/10.5.{number}.0-24")
}

async fn leased_put(node: &Client, key: &str, ttl: i64) -> PutRequest {
    let lease = node.call(request::grant(ttl)).await.id;
    PutRequest { lease, ..request::put(key, r#"{"PublicIP":"192.0.2.1","BackendType":"vxlan"}"#) }
}

/// Returns the lease, unless the subnet is taken.
async fn acquire(node: &Client, key: &str) -> Option<i64> {
    let put = leased_put(node, key, DAY).await;
    let lease = put.lease;
    if node.call(if_absent(key, put.op())).await.succeeded {
        return Some(lease);
    }
    node.call(LeaseRevokeRequest { id: lease }).await;
    None
}

async fn remaining(node: &Client, id: i64) -> i64 {
    node.call(LeaseTimeToLiveRequest { id, keys: false }).await.ttl
}

#[tokio::test]
async fn subnets_are_leased_renewed_and_lost() {
    on_etcd_and_quorate(async |[first, second, onlooker]| {
        first.put(CONFIG, r#"{"Network":"10.5.0.0/16"}"#).await;
        assert!(second.value(CONFIG).await.unwrap().contains("10.5.0.0/16"));
        let (one, two) = (subnet(1), subnet(2));
        let (by_first, by_second) = tokio::join!(acquire(&first, &one), acquire(&second, &one));
        let lease = by_first.xor(by_second).expect("exactly one node gets the subnet");

        let listed = onlooker.call(request::get_prefix(SUBNETS)).await;
        assert_eq!(listed.kvs.iter().map(|kv| kv.lease).collect::<Vec<_>>(), [lease]);
        assert!((DAY - 600..=DAY).contains(&remaining(&onlooker, lease).await));
        let from = listed.header.unwrap().revision + 1;
        let other_lease = acquire(&second, &two).await.unwrap();
        let mut watch = onlooker.requiring_leader().watch(request::watch_prefix_from(SUBNETS, from)).await;
        let mut next = async || {
            let event = watch.events(1).await.remove(0);
            let kv = event.kv.clone().unwrap();
            (event.r#type(), String::from_utf8(kv.key.into()).unwrap(), kv.lease)
        };
        assert_eq!(next().await, (EventType::Put, two.clone(), other_lease));

        // A renewal moves the key to a new lease, so the end of the old one must not take it.
        let renewal = leased_put(&first, &one, DAY).await;
        first.call(renewal.clone()).await;
        assert_eq!(next().await, (EventType::Put, one.clone(), renewal.lease));
        first.call(LeaseRevokeRequest { id: lease }).await;
        assert!(onlooker.value(&one).await.is_some());
        assert_eq!(remaining(&onlooker, lease).await, -1);

        let last_renewal = leased_put(&second, &two, 5).await;
        second.call(last_renewal.clone()).await;
        assert_eq!(next().await, (EventType::Put, two.clone(), last_renewal.lease));
        assert_eq!(next().await, (EventType::Delete, two, 0));
        assert_eq!(first.call(request::delete(&one)).await.deleted, 1);
        assert_eq!(next().await, (EventType::Delete, one, 0));

        // A node that was away for too long is told to list again.
        let now = onlooker.revision().await;
        onlooker.call(request::compact(now)).await;
        let mut late = onlooker.requiring_leader().watch(request::watch_prefix_from(SUBNETS, from)).await;
        let end = late.next().await;
        assert_eq!((end.canceled, end.compact_revision), (true, now));
        assert_eq!(onlooker.call(request::get_prefix(SUBNETS)).await.count, 0);
    })
    .await;
}
