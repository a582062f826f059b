//! Valid commands and a machine with something in every table, for the fuzz targets of other crates.

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_fuzz::empty_dir;
use quorate_proto::{
    authpb::Permission,
    etcdserverpb::{
        AlarmMember, AlarmType, AuthRoleGrantPermissionRequest, AuthUserGrantRoleRequest, Compare,
        DeleteRangeRequest, PutRequest, RangeRequest, RequestOp, TxnRequest, compare::TargetUnion,
        request_op::Request,
    },
};
use quorate_store::{Folder, Store};

use crate::{
    Admission, AuthChange, Caller, Command, DiskReport, Enlistment, Found, Grant, Level, Machine, Member,
    MemberChange, NewUser, Operation, Publish, v2,
};

const LEASE: i64 = 7;

pub fn member(id: u64) -> Member {
    Member {
        id,
        name: format!("m{id}"),
        peer_urls: vec![format!("http://127.0.0.{id}:2380")],
        ..Member::default()
    }
}

fn put(key: &'static str, lease: i64) -> PutRequest {
    PutRequest { key: key.into(), value: "value".into(), lease, prev_kv: true, ..PutRequest::default() }
}

fn txn() -> TxnRequest {
    let operations = |requests: Vec<Request>| -> Vec<_> {
        requests.into_iter().map(|request| RequestOp { request: Some(request) }).collect()
    };
    let range = RangeRequest {
        key: "a".into(),
        range_end: "z".into(),
        limit: 2,
        revision: 3,
        ..RangeRequest::default()
    };
    let nested =
        TxnRequest { success: operations(vec![Request::RequestPut(put("d", 0))]), ..TxnRequest::default() };
    let compare =
        Compare { key: "a".into(), target_union: Some(TargetUnion::Version(2)), ..Compare::default() };
    TxnRequest {
        compare: vec![compare],
        success: operations(vec![Request::RequestRange(range), Request::RequestTxn(nested)]),
        failure: operations(vec![Request::RequestPut(put("e", LEASE))]),
    }
}

fn v2(change: v2::Change) -> Operation {
    Operation::V2(Box::new(v2::Request { change: Some(change) }))
}

fn v2_write(action: v2::Action, key: &str, ttl_seconds: Option<u64>) -> Operation {
    let (action, value) = (action.into(), "value".into());
    v2(v2::Change::Key(v2::Write { action, key: key.into(), value, ttl_seconds, ..v2::Write::default() }))
}

/// A new machine refuses none of them, in this order.
pub fn commands() -> Vec<Command> {
    let permission = Permission { perm_type: 2, key: "a".into(), range_end: "z".into() };
    let learner = Member { is_learner: true, ..member(3) };
    let v2_user = v2::UserChange { name: "root".into(), password_hash: "hash".into(), ..Default::default() };
    let operations = [
        Operation::Found(Found { birth: 9, members: vec![member(1), member(2)] }),
        Operation::Publish(Publish {
            member: 1,
            name: "m1".into(),
            client_urls: vec!["http://[::1]:2379".into()],
            ..Publish::default()
        }),
        Operation::AddMember(Admission { member: learner, strict: false, most_learners: 1 }),
        Operation::PromoteMember(MemberChange { id: 3, strict: false }),
        Operation::Enlist(Enlistment { member: Member { replaces: 3, ..member(4) }, size: 3 }),
        Operation::PromoteMember(MemberChange { id: 4, strict: false }),
        Operation::RemoveMember(MemberChange { id: 2, strict: false }),
        Operation::GrantLease(Grant { id: LEASE, ttl_seconds: 60 }),
        Operation::GrantLease(Grant { id: 8, ttl_seconds: 5 }),
        Operation::Put(put("a", 0)),
        Operation::Put(put("a", LEASE)),
        Operation::Put(put("b", 8)),
        Operation::Put(put("c", 0)),
        Operation::Txn(txn()),
        Operation::Delete(DeleteRangeRequest { key: "c".into(), range_end: "d".into(), prev_kv: true }),
        Operation::RenewLease(LEASE),
        Operation::RevokeLease(8),
        Operation::Compact(3),
        v2_write(v2::Action::Set, "/dir/a", Some(30)),
        v2_write(v2::Action::Create, "/dir/b", None),
        v2_write(v2::Action::Delete, "/dir/b", None),
        v2(v2::Change::PutUser(v2_user)),
        AuthChange::AddUser(NewUser { name: "root".into(), hash: Some("hash".into()) }).into(),
        AuthChange::AddRole("root".into()).into(),
        AuthChange::GrantRole(AuthUserGrantRoleRequest { user: "root".into(), role: "root".into() }).into(),
        AuthChange::GrantPermission(AuthRoleGrantPermissionRequest {
            name: "root".into(),
            perm: Some(permission),
        })
        .into(),
        AuthChange::Enable(()).into(),
        Operation::RaiseAlarm(AlarmMember { member_id: 1, alarm: AlarmType::Nospace.into() }),
        Operation::ReportDisk(DiskReport { member: 3, is_full: true, is_memory: false }),
        Operation::RaiseLevel(Level::HIGHEST.number()),
        Operation::SetClusterKey("key".into()),
    ];
    let root = Caller { user: "root".into(), token_revision: None, is_jwt: false };
    let command = |operation: Operation| Command {
        caller: matches!(operation, Operation::Put(_) | Operation::Txn(_)).then(|| root.clone()),
        ..operation.into()
    };
    operations.map(command).into()
}

pub fn new_store() -> Store {
    Store::create(&Folder::new(empty_dir()).unwrap()).unwrap()
}

/// After the first `count` of [`commands`].
pub fn machine(count: usize) -> Machine {
    let mut machine = Machine::restore((new_store(), Bytes::new())).unwrap().0;
    for command in commands().into_iter().take(count) {
        assert_eq!(apply(&mut machine, command).unwrap(), Some(true));
    }
    machine
}

/// Whether the command took effect, or `None` for one that no member would have logged.
pub fn apply(
    machine: &mut Machine,
    Command { operation, caller, .. }: Command,
) -> Result<Option<bool>, Fault> {
    let is_loggable = |it: &Operation| it.check(128).is_ok() && it.level() <= Level::HIGHEST;
    let Some(operation) = operation.filter(is_loggable) else { return Ok(None) };
    Ok(Some(machine.apply_for(caller.as_ref(), operation)?.result.is_ok()))
}
