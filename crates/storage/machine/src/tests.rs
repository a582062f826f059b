//! What a comparison with real etcd cannot show: its known bugs, our limits, and the lease clock.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use quorate_disk::SimulatedDisk;
use quorate_proto::{
    etcdserverpb::{
        Compare, DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest,
        compare::CompareTarget,
        range_request::{SortOrder, SortTarget},
        request_op::Request,
    },
    mvccpb::KeyValue,
};
use quorate_store::{Folder, Revision, Store, Verify};

use crate::{Command, Grant, Level, Machine, Operation, Origin, Read, Refusal, check_txn};

pub(crate) fn machine() -> Machine {
    Machine::empty(&Folder::new(SimulatedDisk::new(0).dir()).unwrap()).unwrap()
}

pub(crate) fn put(key: &str, value: &str) -> PutRequest {
    PutRequest { key: key.to_owned().into(), value: value.to_owned().into(), ..Default::default() }
}

fn delete(key: &'static str, range_end: &'static str) -> Request {
    Request::RequestDeleteRange(DeleteRangeRequest {
        key: key.into(),
        range_end: range_end.into(),
        prev_kv: false,
    })
}

fn txn(success: Vec<Request>, failure: Vec<Request>) -> TxnRequest {
    let operations = |requests: Vec<Request>| {
        requests.into_iter().map(|request| RequestOp { request: Some(request) }).collect()
    };
    TxnRequest { compare: Vec::new(), success: operations(success), failure: operations(failure) }
}

fn nested(request: Request) -> Request {
    Request::RequestTxn(txn(vec![request], vec![]))
}

fn refusal(machine: &mut Machine, operation: Operation) -> Option<Refusal> {
    machine.apply(operation).unwrap().result.err()
}

fn keys(machine: &Machine, request: RangeRequest) -> Vec<Bytes> {
    let request = RangeRequest { key: "\0".into(), range_end: "\0".into(), ..request };
    let (mut selection, mut keys) =
        (Read::new(machine.state().keys, request).unwrap().select().unwrap(), Vec::new());
    selection.take(usize::MAX, |encoded| keys.push(KeyValue::decode(encoded).unwrap().key)).unwrap();
    keys
}

fn leased_key(machine: &mut Machine, id: i64, ttl_seconds: i64) {
    assert_eq!(refusal(machine, Operation::GrantLease(Grant { id, ttl_seconds })), None);
    assert_eq!(
        refusal(machine, Operation::Put(PutRequest { lease: id, ..put(&format!("k{id}"), "") })),
        None
    );
}

fn pass_time(machine: &mut Machine, step_ms: u64) {
    machine.advance_lease_clock(step_ms, 0);
    machine.expire_leases(Origin::default()).unwrap();
}

#[test]
fn a_range_sorts_before_it_cuts() {
    let mut machine = machine();
    ["k3", "k1", "k2"].into_iter().for_each(|key| drop(machine.apply(Operation::Put(put(key, "")))));
    let oldest = RangeRequest { sort_target: SortTarget::Create.into(), limit: 1, ..Default::default() };
    assert_eq!(keys(&machine, oldest), ["k3"]);
}

#[test]
fn values_longer_than_the_sort_budget_are_ordered_whole() {
    let mut machine = machine();
    let long = "x".repeat(40);
    for (key, value) in [
        ("a", long.clone() + "2"),
        ("b", long.clone()),
        ("c", long.clone() + "1"),
        ("d", long),
        ("e", "w".into()),
    ] {
        machine.apply(Operation::Put(put(key, &value))).unwrap();
    }
    let by_value = |order: SortOrder| RangeRequest {
        sort_target: SortTarget::Value.into(),
        sort_order: order.into(),
        ..Default::default()
    };
    assert_eq!(keys(&machine, by_value(SortOrder::Ascend)), ["e", "b", "d", "c", "a"]);
    assert_eq!(keys(&machine, by_value(SortOrder::Descend)), ["a", "c", "b", "d", "e"]);
}

#[test]
fn sibling_txns_may_not_put_and_delete_one_key_but_two_sides_of_one_may() {
    let (put, delete) = (Request::RequestPut(put("b", "")), delete("a", "c"));
    for siblings in
        [vec![nested(put.clone()), nested(delete.clone())], vec![nested(delete.clone()), nested(put.clone())]]
    {
        assert_eq!(check_txn(&txn(siblings, vec![]), 128), Err(Refusal::DuplicateKey));
    }
    let either = Request::RequestTxn(txn(vec![put], vec![delete]));
    assert_eq!(check_txn(&txn(vec![either, self::delete("x", "")], vec![]), 128), Ok(()));
}

#[test]
fn every_txn_that_passes_its_check_can_be_read_back_from_the_log() {
    let mut deep = txn(vec![Request::RequestPut(put("k", ""))], vec![]);
    let mut depth = 0;
    while check_txn(&deep, usize::MAX).is_ok() {
        Command::decode(&Command::from(Operation::Txn(deep.clone())).encode_to_vec()[..]).unwrap();
        (deep, depth) = (txn(vec![Request::RequestTxn(deep)], vec![]), depth + 1);
    }
    assert_eq!(depth, 40);
}

#[test]
fn keeping_the_value_of_a_key_that_the_same_txn_deletes_is_refused_whole() {
    let mut machine = machine();
    machine.apply(Operation::Put(put("b", "old"))).unwrap();
    let keep = Request::RequestPut(PutRequest { ignore_value: true, ..put("b", "") });
    assert_eq!(
        refusal(&mut machine, Operation::Txn(txn(vec![delete("a", "\0"), keep], vec![]))),
        Some(Refusal::KeyNotFound)
    );
    assert_eq!(machine.state().keys.revision(), Revision(2));
}

#[test]
fn a_negative_revision_means_the_newest_after_a_compaction_too() {
    let mut machine = machine();
    machine.apply(Operation::Put(put("k", ""))).unwrap();
    assert_eq!(refusal(&mut machine, Operation::Compact(2)), None);
    let range = Request::RequestRange(RangeRequest { key: "k".into(), revision: -5, ..Default::default() });
    assert_eq!(refusal(&mut machine, Operation::Txn(txn(vec![range], vec![]))), None);
}

#[test]
fn a_lease_lasts_its_ttl_from_its_last_renewal_across_a_checkpoint() {
    let mut machine = machine();
    leased_key(&mut machine, 7, 5);
    pass_time(&mut machine, 4000);
    assert_eq!(refusal(&mut machine, Operation::RenewLease(7)), None);
    pass_time(&mut machine, 1000);
    machine.checkpoint(Bytes::new()).unwrap().persist().unwrap();
    let (mut machine, _) =
        Machine::restore(Store::open(machine.store().folder(), Verify::Everything).unwrap()).unwrap();

    pass_time(&mut machine, 4000);
    assert_eq!(keys(&machine, RangeRequest::default()), ["k7"]);
    pass_time(&mut machine, 250);
    assert!(keys(&machine, RangeRequest::default()).is_empty());
    assert_eq!(refusal(&mut machine, Operation::RenewLease(7)), Some(Refusal::LeaseNotFound));
}

#[test]
fn a_mass_expiry_takes_several_steps_and_a_revision_a_lease() {
    let mut machine = machine();
    (1..=300).for_each(|id| leased_key(&mut machine, id, 1));
    pass_time(&mut machine, 2000);
    assert_eq!((machine.state().keys.live_keys(), machine.state().next_expiry), (44, Some(Duration::ZERO)));
    pass_time(&mut machine, 0);
    assert_eq!((machine.state().keys.revision(), machine.state().next_expiry), (Revision(601), None));
}

#[test]
fn the_time_that_a_renewal_took_to_commit_is_not_charged_to_its_lease() {
    let mut machine = machine();
    leased_key(&mut machine, 1, 3);
    (0..2).for_each(|_| pass_time(&mut machine, 0));
    leased_key(&mut machine, 2, 3);
    pass_time(&mut machine, 0);
    machine.advance_lease_clock(600, 600);
    pass_time(&mut machine, 3000);
    assert_eq!(keys(&machine, RangeRequest::default()), ["k2"]);
}

#[test]
fn leases_with_one_deadline_keep_their_order_across_a_checkpoint() {
    let mut machine = machine();
    [9, 3, 7].into_iter().for_each(|id| leased_key(&mut machine, id, 5));
    machine.checkpoint(Bytes::new()).unwrap().persist().unwrap();
    let (restored, _) =
        Machine::restore(Store::open(machine.store().folder(), Verify::Everything).unwrap()).unwrap();
    for machine in [machine, restored] {
        assert_eq!(
            machine.leases().ids().map(quorate_store::LeaseId::to_wire).collect::<Vec<_>>(),
            [9, 3, 7]
        );
    }
}

#[test]
fn the_level_never_falls_and_is_saved_and_compared() {
    let (mut risen, mut other) = (machine(), machine());
    for number in [2, 1, 0] {
        assert_eq!(refusal(&mut risen, Operation::RaiseLevel(number)), None);
    }
    assert_ne!(risen.extend_fingerprint(0), other.extend_fingerprint(0));
    risen.checkpoint(Bytes::new()).unwrap().persist().unwrap();
    let opened = Store::open(risen.store().folder(), Verify::Everything).unwrap();
    assert_eq!(Machine::restore(opened).unwrap().0.state().level, Level::TWO);
}

#[test]
fn a_txn_past_the_bound_on_its_work_is_refused_only_from_level_2() {
    let mut machine = machine();
    (0..1000).for_each(|at| drop(machine.apply(Operation::Put(put(&format!("k{at}"), "")))));
    // With its key and its numbers, it is a little short of 1 MiB.
    machine.apply(Operation::Put(put("large", &"x".repeat((1 << 20) - 100)))).unwrap();
    let comparing = |count: usize, key: &'static str, range_end: &'static str, target: CompareTarget| {
        let compare = Compare {
            key: key.into(),
            range_end: range_end.into(),
            target: target.into(),
            ..Default::default()
        };
        TxnRequest { compare: vec![compare; count], ..txn(vec![], vec![]) }
    };
    let keys = |count| comparing(count, "k", "l", CompareTarget::Version);
    let values = |count| comparing(count, "large", "", CompareTarget::Value);
    let keep = Request::RequestPut(PutRequest { ignore_value: true, ..put("large", "") });
    let beyond = [
        keys(10_001),
        values(1025),
        txn(vec![Request::RequestTxn(keys(5001)); 2], vec![]),
        TxnRequest { compare: values(1024).compare, ..txn(vec![], vec![keep]) },
    ];
    for txn in beyond.clone() {
        assert_eq!(refusal(&mut machine, Operation::Txn(txn)), None);
    }
    assert_eq!(refusal(&mut machine, Operation::RaiseLevel(2)), None);
    let revision = machine.state().keys.revision();
    for txn in beyond {
        assert_eq!(refusal(&mut machine, Operation::Txn(txn)), Some(Refusal::TooMuchWork));
    }
    for within in [keys(10_000), values(1024)] {
        assert_eq!(refusal(&mut machine, Operation::Txn(within)), None);
    }
    assert_eq!(machine.state().keys.revision(), revision);
}
