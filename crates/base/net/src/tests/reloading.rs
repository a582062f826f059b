//! Files that change under a running member.

use std::fs;

use super::pki::{Party, authority, leaf};
use super::*;

#[tokio::test]
async fn a_renewed_certificate_is_used_once_its_key_has_arrived() {
    let ca = Party::ca();
    let (member, old, new) = (ca.member(), ca.issue(leaf("old", &[])), ca.issue(leaf("new", &[])));
    let (server, client) = (load(&member.trusting(&ca), Role::Peer), load(&old.trusting(&ca), Role::Peer));
    let presented = async || meet(&server, &client).await.unwrap().common_name().unwrap().to_owned();

    fs::remove_file(old.path("cert")).unwrap();
    assert_eq!(presented().await, "old");
    fs::write(old.path("cert"), &fs::read(new.path("cert")).unwrap()[..200]).unwrap();
    assert_eq!(presented().await, "old");
    fs::copy(new.path("cert"), old.path("cert")).unwrap();
    assert_eq!(presented().await, "old");
    fs::copy(new.path("key"), old.path("key")).unwrap();
    assert_eq!(presented().await, "new");
}

#[tokio::test]
async fn a_replaced_ca_shuts_out_a_returning_client() {
    let (ca, successor) = (Party::ca(), Party::ca());
    let (pinned, old, new) =
        (Party::self_signed(leaf("server", &["127.0.0.1"])), ca.member(), successor.member());
    let server = load(&pinned.trusting(&ca), Role::Client);
    let [old, new] = [&old, &new].map(|party| load(&party.trusting(&pinned), Role::Client));
    meet(&server, &old).await.unwrap();
    assert!(meet(&server, &new).await.is_err());

    fs::copy(successor.path("cert"), ca.path("cert")).unwrap();
    meet(&server, &new).await.unwrap();
    assert!(meet(&server, &old).await.is_err());
}

#[tokio::test]
async fn revocation_takes_effect_and_outlasts_broken_files() {
    let ca = Party::ca();
    let intermediate = ca.issue(authority("middle", &[]));
    let (member, caller) = (ca.member(), intermediate.member());
    let server = load(&TlsOptions { crl_file: ca.revoke(&[]), ..member.trusting(&ca) }, Role::Client);
    let client = load(&caller.trusting(&ca), Role::Client);
    fs::write(member.path("key"), "").unwrap();
    for revoked in [&caller, &intermediate] {
        ca.revoke(&[]);
        meet(&server, &client).await.unwrap();
        ca.revoke(&[revoked]);
        assert_fails(meet(&server, &client).await, &["revoked"]);
        fs::write(ca.path("crl"), "").unwrap();
        assert_fails(meet(&server, &client).await, &["revoked"]);
    }
}

#[tokio::test]
async fn revocation_ends_an_idle_connection_whichever_side_opened_it() {
    let ca = Party::ca();
    let (member, other) = (ca.member(), ca.member());
    let careful = load(&TlsOptions { crl_file: ca.revoke(&[]), ..member.trusting(&ca) }, Role::Peer);
    let revoked = load(&other.trusting(&ca), Role::Peer);
    let connect = async |server: &Tls, client: &Tls| {
        let mut listener = bind(&["https://127.0.0.1:0"], Some(server)).unwrap().remove(0);
        let (url, dialer) =
            (endpoint(&format!("https://{}", listener.address())), Dialer::new(Some(client.clone())));
        tokio::try_join!(async { listener.accept().await.establish().await }, dialer.connect(&url)).unwrap()
    };
    let ((accepted, _caller), (_callee, dialed)) =
        (connect(&careful, &revoked).await, connect(&revoked, &careful).await);
    ca.revoke(&[&other]);
    for mut connection in [accepted, dialed] {
        assert_fails(connection.read_u8().await, &["revoked"]);
        assert_fails(connection.write_u8(0).await, &["revoked"]);
    }
}
