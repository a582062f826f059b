//! What real etcd leaves only after rare faults.

use bytes::Bytes;
use prost::Message;
use quorate_machine::Machine;
use quorate_proto::{
    authpb::{Permission, permission::Type},
    etcdserverpb::{request_op::Request as Step, *},
};

use super::{
    log::Entry,
    replay::{Logged, Request, Sender, replay},
    roster::{ADD_LEARNER, ADD_VOTER, MOVE, MembershipChange, REMOVE, Roster},
    samples::{Written, addition, commit, entry, file_of, journal_of, mark, start},
    v2::{self, V2Store},
};
use crate::{Error, error::Problem, tests::new_store};

fn log_of(records: &[Written]) -> Vec<u8> {
    file_of(&[&start(1)[..], &[addition(1, 1)], records].concat())
}

/// The snapshot's index, and the terms of the entries after it.
fn outline(files: &[&[u8]]) -> Result<(u64, Vec<u64>), String> {
    match journal_of(files) {
        Ok(journal) => Ok((journal.snapshot.index, journal.entries.iter().map(|entry| entry.term).collect())),
        Err(Problem::Damage(problem)) => Err(problem),
        Err(other) => panic!("{other:?}"),
    }
}

#[test]
fn later_leaders_replace_entries() {
    let old = [entry(2, 2, ""), entry(2, 3, ""), entry(2, 4, "")];
    for (later, expected) in [
        (vec![], Ok((0, vec![1, 2, 2, 2]))),
        (vec![entry(3, 3, "")], Ok((0, vec![1, 2, 3]))),
        (vec![commit(2, 3), mark(2, 3)], Ok((3, vec![2]))),
        (vec![mark(3, 3), commit(3, 3)], Ok((3, vec![]))),
        (vec![mark(3, 9), entry(3, 10, ""), commit(3, 9)], Ok((9, vec![3]))),
        (vec![mark(3, 9)], Ok((0, vec![1, 2, 2, 2]))),
        (vec![entry(2, 6, "")], Err("entries are missing".into())),
        (vec![commit(2, 5)], Err("entries are missing".into())),
    ] {
        assert_eq!(outline(&[&log_of(&[&old[..], &later].concat())]), expected, "{later:?}");
    }
}

#[test]
fn only_the_last_write_may_be_torn() {
    let whole = log_of(&[entry(2, 2, [7; 2000])]);
    let (mut unwritten, mut flipped) = (whole.clone(), whole.clone());
    unwritten[1024..1536].fill(0);
    flipped[1024] ^= 1;
    assert_eq!(outline(&[&whole]), Ok((0, vec![1, 2])));
    assert!(outline(&[&flipped]).unwrap_err().contains("checksum"));
    for torn in [&unwritten[..], &whole[..1024]] {
        assert_eq!(outline(&[torn]), Ok((0, vec![1])));
        assert!(!outline(&[torn, &whole]).unwrap_err().contains("follow on"));
    }
    assert!(outline(&[&whole, &whole]).unwrap_err().contains("follow on"));

    let first_ends_at = log_of(&[]).len() - 16;
    for gap in [1024..1536, first_ends_at..first_ends_at + 8] {
        let mut longer = log_of(&[entry(2, 2, [7; 2000]), entry(2, 3, "")]);
        longer[gap].fill(0);
        assert!(outline(&[&longer]).unwrap_err().contains("after a gap"));
    }
}

#[test]
fn changes_of_members_that_etcd_refused_are_left_out() {
    let mut roster = Roster::default();
    for (kind, member_id, host, extra) in [
        (ADD_VOTER, 1, "a", ""),
        (ADD_VOTER, 2, "b", ""),
        (ADD_VOTER, 3, "b", ""),
        (ADD_VOTER, 1, "c", ""),
        (MOVE, 1, "b", ""),
        (REMOVE, 9, "", ""),
        (REMOVE, 2, "", ""),
        (ADD_VOTER, 2, "b", ""),
        (ADD_LEARNER, 4, "d", r#","isLearner":true"#),
        (ADD_LEARNER, 5, "e", r#","isLearner":true"#),
        (MOVE, 4, "f", ""),
    ] {
        let member_json = format!(r#"{{"peerURLs":["{host}"]{extra}}}"#).into();
        roster.change(MembershipChange { kind, member_id, member_json }, 1).unwrap();
    }
    let listed: Vec<_> =
        roster.members.values().map(|one| (one.id, &*one.peer_urls[0], one.is_learner)).collect();
    assert_eq!((listed, &roster.removed), (vec![(1, "a", false), (4, "f", true)], &[2].into()));
}

#[test]
fn a_v2_key_counts_until_it_is_surely_gone() {
    let request = |method: &str, path: &str| v2::Request {
        method: method.into(),
        path: path.into(),
        ..Default::default()
    };
    let mut store = V2Store::default();
    for (request, expected) in [
        (request("PUT", "/0/version"), None),
        (request("PUT", "/1/file"), Some(r#""/file""#)),
        (v2::Request { expected_index: 4, ..request("DELETE", "/1/file") }, Some(r#""/file""#)),
        (request("DELETE", "/1/file"), None),
        (request("PUT", "/1/dir/file"), Some(r#""/dir""#)),
        (request("DELETE", "/1/dir"), Some(r#""/dir""#)),
        (v2::Request { recursive: true, ..request("DELETE", "/1/dir") }, None),
        (v2::Request { directory: true, ..request("PUT", "/2/users/") }, None),
        (request("PUT", "/2/enabled"), None),
        (request("PUT", "/2/users/ann"), Some(r#"the user "ann""#)),
        (request("DELETE", "/2/roles/ann"), Some(r#"the user "ann""#)),
        (request("DELETE", "/2/users/ann"), None),
    ] {
        store.apply(&Entry { data: request.encode_to_vec().into(), ..Entry::default() }, 1).unwrap();
        assert_eq!(store.content().as_deref(), expected, "{request:?}");
    }
}

#[test]
fn requests_are_judged_as_etcd_did_or_not_at_all() {
    let mut machine = Machine::restore((new_store(), Bytes::new())).unwrap().0;
    let mut send = |user: &str, auth_revision, request| {
        let logged = Logged { sender: Sender { user: user.into(), auth_revision }, request };
        let replayed =
            replay(&mut machine, &Entry { data: logged.encode_to_vec().into(), ..Entry::default() }, 2);
        replayed
            .map(|()| machine.state().keys.revision().0)
            .map_err(|error| matches!(error, Error::Uncertain(_)))
    };
    let user = |name: &str| Request::AddUser(AuthUserAddRequest { name: name.into(), ..Default::default() });
    let grant =
        |name: &str| Request::GrantRole(AuthUserGrantRoleRequest { user: name.into(), role: name.into() });
    let perm =
        Some(Permission { perm_type: Type::Write.into(), key: "hers".into(), range_end: Bytes::new() });
    for request in [
        user("root"),
        grant("root"),
        user("ann"),
        Request::AddRole(AuthRoleAddRequest { name: "ann".into() }),
        grant("ann"),
        Request::GrantPermission(AuthRoleGrantPermissionRequest { name: "ann".into(), perm }),
        Request::EnableAuth(AuthEnableRequest {}),
    ] {
        assert_eq!(send("", 0, Some(request)), Ok(1));
    }
    let put = |key: &'static str| PutRequest { key: key.into(), ..PutRequest::default() };
    let txn = |step| TxnRequest { success: vec![RequestOp { request: Some(step) }], ..TxnRequest::default() };
    assert_eq!(send("ann", 7, Some(Request::Put(put("hers")))), Ok(2));
    assert_eq!(send("ann", 6, Some(Request::Put(put("hers")))), Ok(2));
    assert_eq!(send("ann", 7, Some(Request::Put(put("his")))), Ok(2));
    assert_eq!(send("ann", 7, Some(Request::Txn(txn(Step::RequestPut(put("his")))))), Ok(2));
    let nested = txn(Step::RequestTxn(txn(Step::RequestPut(put("his")))));
    assert_eq!(send("ann", 7, Some(Request::Txn(nested))), Err(true));
    assert_eq!(send("root", 7, None), Err(true));
    let negative = RangeRequest { key: "hers".into(), revision: -2, ..RangeRequest::default() };
    let nested = txn(Step::RequestTxn(txn(Step::RequestRange(negative))));
    assert_eq!(send("root", 7, Some(Request::Txn(nested))), Err(true));

    let perm = Some(Permission { key: "z".into(), range_end: "a".into(), ..Permission::default() });
    let backwards = Request::GrantPermission(AuthRoleGrantPermissionRequest { name: "ann".into(), perm });
    assert_eq!(send("root", 7, Some(backwards)), Err(true));
    let alarm = |action: alarm_request::AlarmAction| {
        Some(Request::Alarm(AlarmRequest {
            action: action.into(),
            member_id: 1,
            alarm: AlarmType::Nospace.into(),
        }))
    };
    assert_eq!(send("root", 7, alarm(alarm_request::AlarmAction::Deactivate)), Err(true));
    assert_eq!(send("root", 7, alarm(alarm_request::AlarmAction::Activate)), Ok(2));
    assert_eq!(send("root", 7, Some(Request::Txn(txn(Step::RequestPut(put("his")))))), Ok(2));
}
