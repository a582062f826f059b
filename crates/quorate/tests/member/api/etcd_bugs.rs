//! Where etcd 3.5 is wrong and quorate differs on purpose. The differential test steers clear of these.

use quorate_harness::{
    Code,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{RangeRequest, range_request::SortTarget, response_op::Response};

use crate::support::{DUPLICATE_KEY, assert_refused, keys, single_member};

#[tokio::test]
async fn a_range_is_sorted_before_it_is_cut() {
    let (_cluster, client) = single_member().await;
    for key in ["k3", "k1", "k2"] {
        client.put(key, "").await;
    }
    let oldest =
        RangeRequest { sort_target: SortTarget::Create.into(), limit: 1, ..request::get_prefix("k") };
    let range = client.call(oldest).await;
    assert_eq!((keys(&range.kvs), range.more, range.count), (vec!["k3"], true, 3));
}

#[tokio::test]
async fn an_unknown_sort_option_is_refused() {
    let (_cluster, client) = single_member().await;
    client.put("k1", "").await;
    client.put("k2", "").await;
    let message = "etcdserver: invalid sort option";
    let all = request::get_prefix("k");
    for range in [RangeRequest { sort_order: 99, ..all.clone() }, RangeRequest { sort_target: 99, ..all }] {
        assert_refused(client.try_call(range.clone()).await, Code::InvalidArgument, message);
        assert_refused(client.try_call(request::txn([range.op()])).await, Code::InvalidArgument, message);
    }
}

#[tokio::test]
async fn sibling_txns_may_not_put_and_delete_one_key_in_either_order() {
    let (_cluster, client) = single_member().await;
    let put = request::txn([request::put("key", "").op()]).op();
    let delete = request::txn([request::delete("key").op()]).op();
    for siblings in [[delete.clone(), put.clone()], [put, delete]] {
        assert_refused(client.try_call(request::txn(siblings)).await, Code::InvalidArgument, DUPLICATE_KEY);
    }
    assert_eq!(client.revision().await, 1);
}

#[tokio::test]
async fn any_revision_up_to_zero_means_the_newest() {
    let (_cluster, client) = single_member().await;
    client.put("key", "old").await;
    let newest = client.put("key", "new").await;
    for compacted in [false, true] {
        if compacted {
            client.call(request::compact(newest)).await;
        }
        for revision in [0, -1, -2, i64::MIN] {
            let range = RangeRequest { revision, ..request::get("key") };
            assert_eq!(client.call(range.clone()).await.kvs[0].mod_revision, newest);
            for other in [request::get("other").op(), request::put("other", "").op()] {
                let txn = client.call(request::txn([other, range.clone().op()])).await;
                let Some(Response::ResponseRange(inner)) = &txn.responses[1].response else {
                    panic!("{txn:?}")
                };
                assert_eq!(inner.kvs[0].mod_revision, newest);
            }
        }
    }
}
