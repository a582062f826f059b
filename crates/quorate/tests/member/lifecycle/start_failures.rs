//! A start that cannot succeed ends with one sentence that names the cause.

use std::net::TcpListener;

use quorate_harness::Authority;

use crate::support::{plan, single_member, start_failure};

#[tokio::test]
async fn a_port_in_use() {
    for flag in ["listen-client-urls", "listen-peer-urls", "listen-metrics-urls"] {
        let mut cluster = plan(1).lay_out();
        let address = cluster[0].flags[flag].strip_prefix("http://").unwrap().to_owned();
        let _occupant = TcpListener::bind(&address).unwrap();
        let message = start_failure(&mut cluster[0]).await;
        assert!(message.contains(&address) && message.contains("in use"), "{message}");
    }
}

#[tokio::test]
async fn a_missing_certificate() {
    let authority = Authority::new("ours");
    for flag in ["cert-file", "key-file", "trusted-ca-file", "peer-cert-file"] {
        let mut cluster = plan(1).https(&authority.issue("client")).lay_out();
        let missing = authority.certificate().with_file_name("missing.pem").display().to_string();
        cluster[0].set_credentials(&authority.issue("member"));
        cluster[0].set_flag(flag, &missing);
        let message = start_failure(&mut cluster[0]).await;
        assert!(message.contains(&missing), "{flag}: {message}");
    }
}

#[tokio::test]
async fn a_folder_that_a_running_member_holds() {
    let (running, client) = single_member().await;
    client.put("key", "value").await;
    let folder = running[0].data_dir.display().to_string();
    let mut second = plan(1).flag("data-dir", &folder).lay_out();

    let message = start_failure(&mut second[0]).await;
    assert!(
        message.contains(&folder) && (message.contains("in use") || message.contains("lock")),
        "{message}"
    );
    assert_eq!(client.put("key", "undisturbed").await, 3);
}

#[tokio::test]
async fn a_folder_of_another_cluster() {
    let mut ours = plan(1).token("ours").start().await;
    ours[0].client().put("key", "ours").await;
    ours[0].process().terminate().await;
    let mut theirs = plan(3).token("theirs").lay_out();
    theirs.start([1, 2]).await;

    let folder = ours[0].data_dir.display().to_string();
    theirs[0].set_flag("data-dir", &folder);
    let message = start_failure(&mut theirs[0]).await;
    assert!(message.contains(&folder) && message.contains("cluster"), "{message}");

    assert_eq!(theirs[1].client().value("key").await, None);
    ours[0].start().await;
    assert_eq!(ours[0].client().value("key").await.as_deref(), Some("ours"));
}
