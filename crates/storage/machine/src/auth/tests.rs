use bytes::Bytes;
use prost::Message;
use quorate_proto::{
    authpb::{Permission, permission::Type},
    etcdserverpb::{AuthRoleGrantPermissionRequest, AuthUserGrantRoleRequest},
};

use super::{AuthChange::*, AuthRefusal::*, *};

/// Auth is on, and `ann` may read these ranges.
fn reading(ranges: &[(&'static str, &'static str)]) -> Auth {
    let mut changes = vec![AddRole("reader".into())];
    for (user, role) in [("root", "root"), ("ann", "reader")] {
        changes.push(AddUser(NewUser { name: user.into(), hash: Some("hash".into()) }));
        changes.push(GrantRole(AuthUserGrantRoleRequest { user: user.into(), role: role.into() }));
    }
    for &(key, end) in ranges {
        let perm = Some(Permission { perm_type: Type::Read.into(), key: key.into(), range_end: end.into() });
        changes.push(GrantPermission(AuthRoleGrantPermissionRequest { name: "reader".into(), perm }));
    }
    changes.extend([Enable(()), OfferTokenKey("key".into())]);
    let mut auth = Auth::default();
    changes.into_iter().for_each(|change| auth.apply(change).unwrap());
    auth
}

fn ann(auth: &Auth) -> Caller {
    Caller { user: "ann".into(), token_revision: Some(auth.revision()), is_jwt: false }
}

#[test]
fn permissions_that_touch_cover_a_range_together() {
    let auth = reading(&[("c", "e"), ("a", "c"), ("b", "bb"), ("e", ""), ("g", "h"), ("x", "\0")]);
    let may = |key: &str, end: &str| auth.check_read(&ann(&auth), key.as_bytes(), end.as_bytes()).is_ok();
    for (key, end) in [("a", "e\0"), ("e", ""), ("g", "h"), ("y", "\0"), ("gg", "a")] {
        assert!(may(key, end), "{key:?} to {end:?}");
    }
    for (key, end) in [("a", "f"), ("e\0", ""), ("h", ""), ("g", "\0"), ("a", "h"), ("\0", "b"), ("f", "a")] {
        assert!(!may(key, end), "{key:?} to {end:?}");
    }
}

#[test]
fn a_dead_token_stays_dead_in_a_checkpoint() {
    let new_password = SetPassword(NewPassword { name: "ann".into(), hash: "other".into() });
    let again = AddUser(NewUser { name: "ann".into(), hash: Some("hash".into()) });
    let delete = DeleteUser("ann".into());
    for changes in
        [vec![new_password], vec![delete.clone()], vec![delete, again], vec![Disable(()), Enable(())]]
    {
        let mut auth = reading(&[]);
        let caller = ann(&auth);
        assert_eq!(auth.check_user(&caller), Ok(()));
        changes.into_iter().for_each(|change| auth.apply(change).unwrap());
        let auth = Auth::restore(SavedAuth::decode(&auth.save().encode_to_vec()[..]).unwrap());
        assert_eq!(auth.check_user(&caller), Err(InvalidToken));
        assert_eq!(auth.check_user(&Caller { is_jwt: true, ..caller }), Err(OldRevision));
    }
}

#[test]
fn an_export_holds_everything_but_the_token_key() {
    let auth = reading(&[("a", "c")]);
    let imported = Auth::import(auth.export()).unwrap();
    assert_eq!(imported.export(), auth.export());
    assert_eq!(imported.check_read(&ann(&auth), b"b", b""), Ok(()));
    assert_eq!(imported.check_read(&ann(&auth), b"c", b""), Err(PermissionDenied));
    assert_eq!((auth.token_key(), imported.token_key()), (Some(&b"key"[..]), None));

    let damaged = vec![(Bytes::from("ann"), Bytes::from_static(&[0x0a, 9]))];
    let error = Auth::import((true, 3, damaged, Vec::new())).err().unwrap();
    assert!(error.to_string().starts_with("cannot read the user \"ann\": "), "{error}");
}

#[test]
fn a_lease_is_readable_only_if_each_of_its_keys_is() {
    let auth = reading(&[("b", "d"), ("e", ""), ("f", "g"), ("x", "\0")]);
    let keys = ["a", "b", "c", "d", "e", "e\0", "f", "g", "y"];
    let [before, id, after] = [1, 2, 3].map(|id| quorate_store::LeaseId::from_wire(id).unwrap());
    for subset in 0..1 << keys.len() {
        let (mut leases, mut is_readable) = (crate::Leases::default(), true);
        [before, after].into_iter().for_each(|other| leases.move_key(b"h", None, Some(other)));
        for (_, key) in keys.iter().enumerate().filter(|(at, _)| subset >> at & 1 == 1) {
            leases.move_key(key.as_bytes(), None, Some(id));
            is_readable &= auth.check_read(&ann(&auth), key.as_bytes(), &[]).is_ok();
        }
        assert_eq!(auth.check_lease_reads(&ann(&auth), &leases, [id]).is_ok(), is_readable, "{subset:b}");
    }
}
