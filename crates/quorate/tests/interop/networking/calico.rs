//! Calico: resources whose version is a revision, changed by compare-and-swap, listed and watched.

use quorate_harness::{
    Client,
    request::{self, Operation},
};
use quorate_proto::{
    etcdserverpb::{response_op::Response, *},
    mvccpb::{Event, KeyValue},
};

use super::{if_absent, if_modified_at, on_etcd_and_quorate};

const POOLS: &str = "/calico/resources/v3/projectcalico.org/ippools/";
const POOL: &str = "/calico/resources/v3/projectcalico.org/ippools/default";
const BLOCK: &str = "/calico/ipam/v2/assignment/ipv4/block/10.6.0.0-26";

/// The new resource version and the operation's answer, or on a conflict what the key holds.
async fn attempt(client: &Client, key: &str, txn: TxnRequest) -> Result<(i64, Response), Vec<KeyValue>> {
    let mut answer = client.call(TxnRequest { failure: vec![request::get(key).op()], ..txn }).await;
    match (answer.succeeded, answer.responses.remove(0).response.unwrap()) {
        (true, response) => Ok((answer.header.unwrap().revision, response)),
        (false, Response::ResponseRange(range)) => Err(range.kvs),
        (false, other) => panic!("{other:?} is not the answer to a get"),
    }
}

/// A value and its resource version.
type Versioned<'a> = (&'a [u8], i64);

fn versioned(kv: &KeyValue) -> Versioned<'_> {
    (&kv.value, kv.mod_revision)
}

fn before_and_after(event: &Event) -> (Option<Versioned<'_>>, Versioned<'_>) {
    (event.prev_kv.as_ref().map(versioned), versioned(event.kv.as_ref().unwrap()))
}

#[tokio::test]
async fn a_resource_is_created_updated_and_deleted_by_version() {
    on_etcd_and_quorate(async |[first, second, typha]| {
        let (old, new, none) = (&b"old"[..], &b"new"[..], &b""[..]);
        let listed_at = typha.call(request::get_prefix(POOLS)).await.header.unwrap().revision;
        let create = if_absent(POOL, request::put(POOL, old).op());
        let (created, _) = attempt(&first, POOL, create.clone()).await.unwrap();
        assert_eq!(versioned(&attempt(&second, POOL, create).await.unwrap_err()[0]), (old, created));
        let from_list =
            WatchCreateRequest { prev_kv: true, ..request::watch_prefix_from(POOLS, listed_at + 1) };
        let mut watch = typha.watch(from_list).await;

        let update = if_modified_at(POOL, created, request::put(POOL, new).op());
        let (updated, _) = attempt(&second, POOL, update.clone()).await.unwrap();
        assert_eq!(versioned(&attempt(&first, POOL, update).await.unwrap_err()[0]), (new, updated));
        let earlier = typha.call(RangeRequest { revision: created, ..request::get_prefix(POOLS) }).await;
        assert_eq!(versioned(&earlier.kvs[0]), (old, created));

        let delete = DeleteRangeRequest { prev_kv: true, ..request::delete(POOL) };
        let delete = if_modified_at(POOL, updated, delete.op());
        let (deleted, answer) = attempt(&first, POOL, delete.clone()).await.unwrap();
        let Response::ResponseDeleteRange(answer) = answer else { panic!("{answer:?}") };
        assert_eq!((answer.deleted, versioned(&answer.prev_kvs[0])), (1, (new, updated)));
        assert_eq!(attempt(&second, POOL, delete).await.unwrap_err(), []);
        assert_eq!(
            watch.events(3).await.iter().map(before_and_after).collect::<Vec<_>>(),
            [
                (None, (old, created)),
                (Some((old, created)), (new, updated)),
                (Some((new, updated)), (none, deleted))
            ]
        );

        // A resource with a TTL ends as a delete that says what it was.
        let lease = first.call(request::grant(5)).await.id;
        let leased = PutRequest { lease, ..request::put(POOL, old) };
        let (created, _) = attempt(&first, POOL, if_absent(POOL, leased.op())).await.unwrap();
        assert_eq!(before_and_after(&watch.events(2).await[1]), (Some((old, created)), (none, created + 1)));
    })
    .await;
}

#[tokio::test]
async fn nodes_that_race_for_a_block_never_get_the_same_address() {
    on_etcd_and_quorate(async |nodes| {
        nodes[0].put(BLOCK, "").await;
        // The block has a byte for each address that is taken.
        let assign_twenty = async |node: &Client| {
            let mut addresses = Vec::new();
            while addresses.len() < 20 {
                let block = node.call(request::get(BLOCK)).await.kvs.remove(0);
                let put = request::put(BLOCK, [&block.value[..], b"x"].concat());
                let outcome = attempt(node, BLOCK, if_modified_at(BLOCK, block.mod_revision, put.op())).await;
                addresses.extend(outcome.ok().map(|_| block.value.len()));
            }
            addresses
        };
        let mut addresses = futures_util::future::join_all(nodes.iter().map(assign_twenty)).await.concat();
        addresses.sort();
        assert_eq!(addresses, (0..60).collect::<Vec<_>>());
    })
    .await;
}
