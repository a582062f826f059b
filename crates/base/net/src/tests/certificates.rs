//! Who is let in.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, NameConstraints,
};
use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::pki::{Party, authority, expired, fixture, leaf, strings};
use super::*;
use crate::TlsVersion;
use crate::tls::protocol::Protocol;

const UNKNOWN: &[&str] = &["listener: certificate signed by unknown authority"];

/// Whether a server that trusts `trusted` admits `client`.
async fn admit(trusted: &Party, client: &Party) -> Result<Connection, String> {
    let server = Party::self_signed(leaf("server", &["127.0.0.1"]));
    meet_as(Role::Client, &server.trusting(trusted), &client.trusting(&server)).await
}

#[tokio::test]
async fn a_client_needs_no_san_and_is_known_by_its_common_name() {
    let ca = Party::ca();
    let connection = admit(&ca, &ca.issue(leaf("kube-apiserver-etcd-client", &[]))).await.unwrap();
    assert_eq!(connection.common_name(), Some("kube-apiserver-etcd-client"));
    assert!(connection.is_tls());
}

#[tokio::test]
async fn without_a_ca_the_clients_name_is_not_believed() {
    let ca = Party::ca();
    let member = ca.member();
    let open = TlsOptions { trusted_ca_file: None, ..member.trusting(&ca) };
    assert_eq!(meet_as(Role::Client, &open, &member.trusting(&ca)).await.unwrap().common_name(), None);
}

#[tokio::test]
async fn every_shape_of_leaf_is_held_to_issuer_dates_usage_and_extensions() {
    let ca = Party::ca();
    for shape in [leaf, authority] {
        admit(&ca, &ca.issue(shape("good", &[]))).await.unwrap();
        assert_fails(
            admit(&ca, &Party::ca().issue(shape("namesake's", &[]))).await,
            &["listener: ", "certificate"],
        );
        assert_fails(admit(&ca, &Party::self_signed(shape("stranger", &[]))).await, UNKNOWN);

        let mut for_servers = shape("server", &[]);
        for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut extended = shape("extended", &[]);
        extended.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0])];
        extended.custom_extensions[0].set_criticality(true);
        for (params, reason) in [
            (expired(shape("old", &[])), "expired"),
            (for_servers, "clientAuth"),
            (extended, "critical extension"),
        ] {
            assert_fails(admit(&ca, &ca.issue(params.clone())).await, &[reason]);
            let pinned = Party::self_signed(params);
            assert_fails(admit(&pinned, &pinned).await, &[reason]);
        }
    }
}

#[tokio::test]
async fn a_self_signed_certificate_can_be_its_own_ca() {
    for shape in [leaf, authority] {
        let party = Party::self_signed(shape("root", &["127.0.0.1"]));
        let options = party.trusting(&party);
        assert_eq!(meet_as(Role::Peer, &options, &options).await.unwrap().common_name(), Some("root"));
    }
}

#[tokio::test]
async fn a_trusted_certificate_vouches_only_within_its_limits() {
    let not_a_ca = Party::self_signed(leaf("pinned", &[]));
    let lapsed = Party::self_signed(expired(authority("ca", &[])));
    let mut params = authority("constrained", &[]);
    let permitted_subtrees = vec![GeneralSubtree::DnsName("inside.test".to_owned())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    let constrained = Party::self_signed(params);
    admit(&constrained, &constrained.issue(leaf("a", &["a.inside.test"]))).await.unwrap();
    for shape in [leaf, authority] {
        assert_fails(
            admit(&not_a_ca, &not_a_ca.issue(shape("root", &[]))).await,
            &["listener: ", "certificate"],
        );
        assert_fails(admit(&lapsed, &lapsed.issue(shape("root", &[]))).await, &["listener: ", "certificate"]);
        let outsider = constrained.issue(shape("a", &["outside.test"]));
        assert_fails(admit(&constrained, &outsider).await, &["listener: ", "certificate"]);
    }
}

#[tokio::test]
async fn chains_pass_through_intermediates_if_the_root_allows() {
    let ca = Party::ca();
    admit(&ca, &ca.issue(authority("middle", &[])).member()).await.unwrap();
    assert!(admit(&ca, &ca.member().issue(leaf("root", &[]))).await.is_err());

    let mut params = authority("flat", &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let flat = Party::self_signed(params);
    admit(&flat, &flat.member()).await.unwrap();
    assert_fails(admit(&flat, &flat.issue(authority("middle", &[])).member()).await, &["pathlen"]);
}

#[tokio::test]
async fn version_1_certificates_and_crls_and_old_key_formats_work() {
    let server = Party::self_signed(leaf("server", &["127.0.0.1"]));
    for max_version in [Some(TlsVersion::Tls12), None] {
        let open =
            TlsOptions { trusted_ca_file: fixture("v1-ca.crt"), max_version, ..server.trusting(&server) };
        let client = |certificate, key| TlsOptions {
            client_cert_file: fixture(certificate),
            client_key_file: fixture(key),
            ..server.trusting(&server)
        };
        let (rsa, ecdsa) = (client("v1-client.crt", "pkcs1.key"), client("v1-ca.crt", "sec1.key"));
        assert_eq!(meet_as(Role::Peer, &open, &rsa).await.unwrap().common_name(), Some("old-client"));
        assert_eq!(meet_as(Role::Peer, &open, &ecdsa).await.unwrap().common_name(), Some("old-ca"));
        assert_fails(meet_as(Role::Peer, &server.trusting(&server), &rsa).await, UNKNOWN);
        let revoking = TlsOptions { crl_file: fixture("v1.crl"), ..open };
        assert_fails(meet_as(Role::Peer, &revoking, &rsa).await, &["certificate serial c8 revoked"]);
    }
}

#[tokio::test]
async fn allowed_names_narrow_the_ca() {
    let ca = Party::ca();
    let server = ca.member();
    let client = ca.issue(leaf("infra", &["*.etcd", "10.0.0.1"]));
    for (common_names, hostnames, is_admitted) in [
        (&["other", "infra"][..], &[][..], true),
        (&["Infra"], &[], false),
        (&[], &["other", "M1.etcd"], true),
        (&[], &["10.0.0.1"], true),
        (&[], &["infra", "etcd", "a.b.etcd", "10.0.0.2"], false),
    ] {
        let options = TlsOptions {
            allowed_cns: strings(common_names),
            allowed_hostnames: strings(hostnames),
            ..server.trusting(&ca)
        };
        let result = meet_as(Role::Client, &options, &client.trusting(&ca)).await;
        assert_eq!(result.is_ok(), is_admitted, "{common_names:?} {hostnames:?}: {result:?}");
    }
}

#[tokio::test]
async fn each_side_of_a_refusal_is_told_what_it_can_know() {
    let ca = Party::ca();
    let member = ca.member();
    let lax = member.trusting(&ca);
    let strict = TlsOptions { allowed_cns: vec!["someone else".to_owned()], ..lax.clone() };
    assert_fails(
        meet_as(Role::Peer, &strict, &lax).await,
        &["listener: client certificate authentication failed: CN"],
    );
    assert_fails(
        meet_as(Role::Peer, &lax, &strict).await,
        &[
            "listener: remote error: tls: bad certificate",
            "dialer: server certificate authentication failed: CN",
        ],
    );
}

#[tokio::test]
async fn a_peer_must_call_from_an_address_in_its_certificate() {
    let ca = Party::ca();
    let server = ca.member();
    let strict = server.trusting(&ca);
    for names in [&[][..], &["127.0.0.1"], &["10.0.0.1", "localhost"]] {
        meet_as(Role::Peer, &strict, &ca.issue(leaf("peer", names)).trusting(&ca)).await.unwrap();
    }
    for names in [["10.0.0.1"], ["*.etcd.test"]] {
        let moved = ca.issue(leaf("peer", &names));
        let client = moved.trusting(&ca);
        assert_fails(meet_as(Role::Peer, &strict, &client).await, &["127.0.0.1 does not match", names[0]]);
        meet_as(Role::Client, &strict, &client).await.unwrap();
        let lax = TlsOptions { skip_client_san_verification: true, ..strict.clone() };
        meet_as(Role::Peer, &lax, &client).await.unwrap();
    }
}

#[tokio::test]
async fn the_dialer_checks_the_servers_issuer_and_name() {
    let ca = Party::ca();
    let (member, elsewhere) = (ca.member(), ca.issue(leaf("127.0.0.1", &["10.0.0.1"])));
    let options = member.trusting(&ca);
    assert_fails(meet_as(Role::Peer, &elsewhere.trusting(&ca), &options).await, &["not 127.0.0.1"]);
    let system_roots = TlsOptions { trusted_ca_file: None, ..options.clone() };
    assert_fails(
        meet_as(Role::Peer, &options, &system_roots).await,
        &["dialer: certificate signed by unknown"],
    );
}

#[tokio::test]
async fn a_shared_name_stands_in_for_the_dialed_host_and_for_nothing_else() {
    let ca = Party::ca();
    let member = ca.member();
    let options = TlsOptions { shared_name: Some("store.test".into()), ..member.trusting(&ca) };
    let dial = async |server: Party| meet_as(Role::Peer, &server.trusting(&ca), &options).await;
    dial(ca.issue(leaf("peer", &["store.test"]))).await.unwrap();
    dial(ca.member()).await.unwrap();
    assert_fails(dial(ca.issue(leaf("peer", &["other.test"]))).await, &["not 127.0.0.1"]);
    let stranger = Party::self_signed(leaf("peer", &["store.test"]));
    assert_fails(dial(stranger).await, &["dialer: certificate signed by unknown"]);
}

/// Calls `server` with plain rustls, which can present any certificate with any key, or none.
async fn call_with(server: &Tls, ca: &Party, identity: Option<(&Party, &Party)>) -> io::Result<Vec<u8>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(ca.path("cert")).unwrap()).unwrap();
    let builder = Protocol::new(&TlsOptions::default()).unwrap().client.with_root_certificates(roots);
    let mut config = match identity {
        Some((named, signer)) => {
            let chain = vec![CertificateDer::from_pem_file(named.path("cert")).unwrap()];
            let key = any_supported_type(&PrivateKeyDer::from_pem_file(signer.path("key")).unwrap()).unwrap();
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))))
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
    let mut listener = bind(&["https://127.0.0.1:0"], Some(server)).unwrap().remove(0);
    let socket = TcpStream::connect(listener.address()).await?;
    let call = TlsConnector::from(Arc::new(config)).connect("127.0.0.1".try_into().unwrap(), socket);
    let (served, called) = tokio::join!(listener.accept().await.establish(), call);
    served?;
    Ok(called?.get_ref().1.alpn_protocol().unwrap().to_vec())
}

#[tokio::test]
async fn a_trusted_ca_demands_a_certificate_and_its_key() {
    let ca = Party::ca();
    let member = ca.member();
    for max_version in [Some(TlsVersion::Tls12), None] {
        let server = load(&TlsOptions { max_version, ..member.trusting(&ca) }, Role::Client);
        assert_fails(call_with(&server, &ca, None).await, &["didn't provide a certificate"]);
        assert_fails(
            call_with(&server, &ca, Some((&ca, &member))).await,
            &["does not hold its certificate's key"],
        );
    }
}

#[tokio::test]
async fn only_clients_are_offered_http2() {
    let ca = Party::ca();
    let member = ca.member();
    for (role, protocol) in [(Role::Client, "h2"), (Role::Peer, "http/1.1")] {
        let server = load(&member.trusting(&ca), role);
        assert_eq!(call_with(&server, &ca, Some((&member, &member))).await.unwrap(), protocol.as_bytes());
    }
}

#[tokio::test]
async fn an_intermediate_is_held_to_what_a_leaf_and_a_root_are() {
    let ca = Party::ca();
    let changed = |change: fn(&mut rcgen::CertificateParams)| {
        let mut params = authority("middle", &[]);
        change(&mut params);
        ca.issue(params)
    };
    for shape in [leaf, authority] {
        let any_usage = changed(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any]);
        admit(&ca, &any_usage.issue(shape("client", &[]))).await.unwrap();
        for (middle, reason) in [
            (changed(|it| *it = expired(it.clone())), "has expired"),
            (changed(|it| it.is_ca = IsCa::ExplicitNoCa), "may not sign"),
            (changed(|it| it.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature]), "may not sign"),
            (
                changed(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]),
                "lacks clientAuth",
            ),
            (
                changed(|it| {
                    let excluded_subtrees = vec![GeneralSubtree::DnsName("outside.test".to_owned())];
                    it.name_constraints =
                        Some(NameConstraints { permitted_subtrees: vec![], excluded_subtrees });
                }),
                "name constraints",
            ),
        ] {
            assert_fails(
                admit(&ca, &middle.issue(shape("client", &["outside.test"]))).await,
                &[r#"the CA "middle""#, reason],
            );
        }
        let flat = changed(|it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)));
        assert_fails(
            admit(&ca, &flat.issue(authority("low", &[])).issue(shape("client", &[]))).await,
            &["pathlen"],
        );
    }
    // Each of these could have signed any other, so an unbounded search would never end.
    let tangle = (0..40)
        .fold(Party::self_signed(authority("same", &[])), |above, _| above.issue(authority("same", &[])));
    assert_fails(admit(&ca, &tangle.member()).await, UNKNOWN);
}

#[test]
fn a_members_own_flaws_are_found_without_a_connection() {
    let (ca, other, lapsed) = (
        Party::ca(),
        Party::self_signed(authority("other", &[])),
        Party::self_signed(expired(authority("ca", &[]))),
    );
    let mut for_servers = leaf("member", &["127.0.0.1"]);
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    for (member, trusted, of_peers, of_clients) in [
        (ca.member(), &ca, None, None),
        (other.member(), &ca, Some("unknown authority"), None),
        (ca.issue(for_servers), &ca, Some("lacks clientAuth"), None),
        (ca.issue(leaf("127.0.0.1", &[])), &ca, Some("has no SANs"), None),
        (ca.issue(expired(leaf("member", &["a"]))), &ca, Some("has expired"), Some("has expired")),
        (lapsed.member(), &lapsed, Some("trusted-ca-file: the CA"), Some("trusted-ca-file: the CA")),
    ] {
        for (role, expected) in [(Role::Peer, of_peers), (Role::Client, of_clients)] {
            let flaws = load(&member.trusting(trusted), role).flaws();
            assert!(
                flaws.len() == usize::from(expected.is_some())
                    && flaws.iter().zip(expected).all(|(flaw, words)| flaw.contains(words)),
                "{flaws:?}"
            );
        }
    }
}

#[test]
fn another_librarys_client_takes_a_server_that_is_its_own_ca() {
    let der = |party: &Party| CertificateDer::from_pem_file(party.path("cert")).unwrap();
    let [server, stranger] = [(); 2].map(|()| Party::self_signed(authority("server", &["127.0.0.1"])));
    for file in [None, Some(server.path("cert"))] {
        let verifier = crate::server_verifier(&[der(&server).to_vec()], file).unwrap();
        let verify = |party, host: &'static str| {
            verifier.verify_server_cert(
                &der(party),
                &[],
                &host.try_into().unwrap(),
                &[],
                rustls::pki_types::UnixTime::now(),
            )
        };
        verify(&server, "127.0.0.1").unwrap();
        assert_fails(verify(&server, "127.0.0.2"), &["not 127.0.0.2"]);
        assert_fails(verify(&stranger, "127.0.0.1"), &["unknown authority"]);
    }
}
