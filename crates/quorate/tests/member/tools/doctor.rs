//! `quorate doctor`. A slow disk and a wrong clock need other programs, and are among the interop tests.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_harness::{Authority, Cluster, Tool, request::compact};
use serde_json::json;

use crate::support::{plan, quorate, single_member};

fn doctor_of(cluster: &Cluster) -> Tool {
    quorate().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url())
}

#[track_caller]
fn assert_says(words: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| words.contains(phrase)), "{words}");
}

#[tokio::test]
async fn a_cluster_that_will_not_form_is_examined_by_the_flags_of_the_member_that_runs_here() {
    let authority = Authority::new("ours");
    let mut cluster = plan(5).https(&authority.issue("client")).lay_out();
    cluster.certify(&authority);
    cluster[1].set_credentials(&authority.issue_for("misnamed", "tests", &["elsewhere.test".into()]));
    cluster[2].set_flag("initial-cluster-token", "mistyped");
    for index in 0..3 {
        cluster[index].spawn().wait_for("waiting").await;
    }
    let doctor = doctor_of(&cluster).showing(&authority.issue("admin"));
    let (names, flags, port) = tokio::join!(
        doctor.diagnose("certificate-names"),
        doctor.diagnose("founding-flags"),
        doctor.diagnose("unreachable-port"),
    );
    assert_says(&names, &[&cluster[1].name, "elsewhere.test", "not 127.0.0.1"]);
    assert_says(&flags, &[&cluster[2].name, "--initial-cluster-token"]);
    assert_says(&port, &[&cluster[3].name, &cluster[3].peer_url, "--listen-peer-urls"]);

    cluster.kill(0..3);
    doctor.fail(&["doctor"], "with a member's flags after --").await;
    let flags = Vec::from_iter(cluster[0].flags.iter().map(|(name, value)| format!("--{name}={value}")));
    doctor.fail(&[&["doctor".into(), "--".into()], &flags[..]].concat(), &cluster[1].peer_url).await;
    // Without endpoints, it calls the member that the flags describe.
    let own_url = cluster[0].endpoint.url();
    quorate().fail(&[&["doctor".into(), "--".into()], &flags[..]].concat(), &own_url).await;
    let join = format!("--join={}", cluster[1].endpoint.url());
    doctor.fail(&["doctor", "--", &join], &format!("{join} cannot be reached")).await;
}

#[tokio::test]
async fn a_running_cluster_tells_of_its_size_its_certificates_and_why_a_member_is_silent() {
    let authority = Authority::new("ours");
    let mut cluster = plan(4).https(&authority.issue("client")).lay_out();
    cluster.certify(&authority);
    cluster[1].set_credentials(&authority.issue_lasting("brief", Duration::from_secs(84 * 60 * 60)));
    cluster.start_all().await;
    let doctor = doctor_of(&cluster).showing(&authority.issue("admin"));
    assert_says(&doctor.diagnose("even-size").await, &["4 members", "than 3"]);
    assert_says(
        &doctor.diagnose("certificate-expiry").await,
        &[&cluster[1].name, "--cert-file", "in 3 days"],
    );
    let series = cluster[1].probes.get("/metrics").await.body;
    let (_, rest) = series.split_once("expiry_timestamp_seconds{flag=\"--cert-file\"} ").unwrap();
    let expiry = std::time::UNIX_EPOCH + Duration::from_secs(rest.lines().next().unwrap().parse().unwrap());
    assert_eq!(expiry.duration_since(std::time::SystemTime::now()).unwrap().as_secs() / 3600, 83);

    // Its mistake is its own, whatever the member's flags say.
    let without_certificate = doctor_of(&cluster).run(&["doctor", "-w", "json"]).await.stdout;
    assert!(
        without_certificate.contains("--cacert") && without_certificate.matches("check").count() == 1,
        "{without_certificate}"
    );

    cluster[3].kill();
    assert_says(&doctor.diagnose("unreachable-port").await, &[&cluster[3].name, &cluster[3].peer_url]);
    cluster[3].set_credentials(&authority.issue_for("misnamed", "tests", &["elsewhere.test".into()]));
    cluster[3].spawn();
    assert_says(&doctor.diagnose("certificate-names").await, &[&cluster[3].name, "elsewhere.test"]);
    cluster[2].kill();
    assert_says(&doctor.diagnose("no-leader").await, &["quorate recover"]);
}

#[tokio::test]
async fn all_is_well_only_with_compaction_and_a_recent_backup() {
    let (mut cluster, client) = single_member().await;
    let doctor = doctor_of(&cluster);
    for _ in 0..21 {
        join_all((0..500).map(|_| client.put("key", ""))).await;
    }
    assert_says(&doctor.diagnose("no-compaction").await, &["10501 revisions", "--auto-compaction-retention"]);
    assert_says(&doctor.diagnose("no-backup").await, &["--backup-to"]);

    client.call(compact(10_000)).await;
    let folder = cluster.folder().join("backup");
    std::fs::create_dir(&folder).unwrap();
    cluster[0].kill();
    cluster[0].set_flag("backup-to", format!("file://{}", folder.display()));
    cluster[0].start().await;
    doctor.wait_for_copy("backup", 10_501).await;
    let mut findings =
        doctor.run(&["doctor", "-w", "json"]).await.stdout.parse::<serde_json::Value>().unwrap();
    // This machine's own disk may well be slow.
    findings.as_array_mut().unwrap().retain(|finding| finding["check"] != "slow-disk");
    assert_eq!(findings, json!([]));

    std::fs::rename(&folder, cluster.folder().join("gone")).unwrap();
    std::fs::write(&folder, "in the way").unwrap();
    cluster[0].client().put("key", "unshipped").await;
    assert_says(&doctor.diagnose("stale-backup").await, &["the backup was last in step", "store has failed"]);
}
