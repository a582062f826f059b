//! What the flags do, and what the administrator is told when they cannot work.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::pki::{Party, expired, leaf, strings};
use super::*;
use crate::TlsVersion::{Tls12, Tls13};

const AES_128: &str = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
const CHACHA: &str = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305";
const OBSOLETE: &str = "TLS_RSA_WITH_AES_128_CBC_SHA";

#[test]
fn no_certificate_means_no_tls() {
    assert!(try_load(&TlsOptions::default(), Role::Client).unwrap().is_none());
    assert_fails(bind(&["https://127.0.0.1:0"], None), &["https://127.0.0.1:0", "--cert-file"]);
}

#[test]
fn mistakes_name_the_flag_and_the_cause() {
    let ca = Party::ca();
    let member = ca.member();
    let check = |role, expected: &[&str], change: &dyn Fn(&mut TlsOptions)| {
        let mut options = member.trusting(&ca);
        change(&mut options);
        assert_fails(try_load(&options, role), expected);
    };
    let (client, peer) = (Role::Client, Role::Peer);
    check(client, &["--cert-file", "absent cannot be read"], &|it| it.cert_file = Some(ca.path("absent")));
    check(peer, &["--peer-cert-file", "no PEM certificate"], &|it| it.cert_file = Some(ca.path("key")));
    check(peer, &["--peer-key-file", "no complete PEM"], &|it| it.key_file = Some(ca.path("cert")));
    check(client, &["--key-file", "does not match", "--cert-file"], &|it| it.key_file = Some(ca.path("key")));
    check(client, &["without --key-file"], &|it| it.key_file = None);
    check(peer, &["without --peer-client-cert-file"], &|it| it.client_key_file = Some(ca.path("key")));
    check(client, &["--trusted-ca-file", "no PEM"], &|it| it.trusted_ca_file = Some(ca.path("key")));
    check(client, &["--client-crl-file", "revocation list"], &|it| it.crl_file = Some(ca.path("cert")));
    check(peer, &["--peer-client-cert-auth", "--peer-trusted-ca-file"], &|it| {
        (it.client_cert_auth, it.trusted_ca_file) = (true, None);
    });
    check(peer, &["mutually exclusive"], &|it| {
        (it.allowed_cns, it.allowed_hostnames) = (strings(&["a"]), strings(&["b"]));
    });
    check(client, &["unexpected TLS cipher suite \"AES\""], &|it| it.cipher_suites = strings(&["AES"]));
    check(client, &["no suite that can be used"], &|it| it.cipher_suites = strings(&[OBSOLETE]));
    check(client, &["no suite that can be used"], &|it| {
        (it.cipher_suites, it.max_version) = (strings(&["TLS_AES_128_GCM_SHA256"]), Some(Tls12));
    });
    check(client, &["only TLS1.3"], &|it| {
        (it.cipher_suites, it.min_version) = (strings(&[CHACHA]), Some(Tls13))
    });
    check(client, &["--tls-min-version"], &|it| {
        (it.min_version, it.max_version) = (Some(Tls13), Some(Tls12))
    });
}

#[tokio::test]
async fn versions_and_suites_must_overlap() {
    let ca = Party::ca();
    let member = ca.member();
    let options = |suites: &[&str], min_version, max_version| TlsOptions {
        cipher_suites: strings(suites),
        min_version,
        max_version,
        ..member.trusting(&ca)
    };
    let limited = options(&[OBSOLETE, CHACHA], None, None);
    for (server, client, agree) in [
        (&limited, options(&[AES_128, CHACHA], None, Some(Tls12)), true),
        (&limited, options(&[AES_128], None, Some(Tls12)), false),
        (&limited, options(&[AES_128], None, None), true),
        (&options(&[], Some(Tls13), None), options(&[], None, Some(Tls12)), false),
        (&options(&[], None, Some(Tls12)), options(&[], Some(Tls13), None), false),
    ] {
        assert_eq!(meet_as(Role::Client, server, &client).await.is_ok(), agree, "{client:?}");
    }
}

fn auto_tls() -> TlsOptions {
    TlsOptions { auto_tls: true, self_signed_validity_years: 1, ..TlsOptions::default() }
}

fn load_in(directory: &Path, options: &TlsOptions, role: Role) -> Tls {
    Tls::load(options, role, directory, &[endpoint("https://127.0.0.1:2379")]).unwrap().unwrap()
}

#[tokio::test]
async fn auto_tls_peers_accept_each_other_whatever_else_is_set() {
    let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let options = TlsOptions { client_cert_auth: true, self_signed_validity_years: u32::MAX, ..auto_tls() };
    let (server, client) =
        (load_in(first.path(), &options, Role::Peer), load_in(second.path(), &options, Role::Peer));
    assert_eq!(meet(&server, &client).await.unwrap().common_name(), None);
}

#[tokio::test]
async fn auto_tls_for_clients_can_be_pinned_and_still_checks_them() {
    let (directory, ca, stranger) = (tempfile::tempdir().unwrap(), Party::ca(), Party::ca());
    let options = TlsOptions { trusted_ca_file: Some(ca.path("cert")), ..auto_tls() };
    let server = load_in(directory.path(), &options, Role::Client);
    for (party, is_admitted) in [(ca.member(), true), (stranger, false)] {
        let client = TlsOptions {
            trusted_ca_file: Some(directory.path().join("client/cert.pem")),
            ..party.trusting(&ca)
        };
        assert_eq!(meet(&server, &load(&client, Role::Client)).await.is_ok(), is_admitted);
    }
}

#[test]
fn auto_tls_keeps_its_certificate_while_it_is_usable() {
    let directory = tempfile::tempdir().unwrap();
    let (certificate, key) = (directory.path().join("peer/cert.pem"), directory.path().join("peer/key.pem"));
    let start = || {
        load_in(directory.path(), &auto_tls(), Role::Peer);
        fs::read(&certificate).unwrap()
    };
    let first = start();
    assert_eq!(start(), first);
    fs::write(&key, "torn").unwrap();
    assert_ne!(start(), first);

    let old = Party::self_signed(expired(leaf("old", &[])));
    fs::copy(old.path("cert"), &certificate).unwrap();
    fs::copy(old.path("key"), &key).unwrap();
    assert_ne!(start(), fs::read(old.path("cert")).unwrap());
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
}
