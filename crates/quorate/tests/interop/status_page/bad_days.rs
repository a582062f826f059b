//! In each bad state, `status`, `doctor`, the page and the metrics give the same verdict.

use std::{process::Command, time::Duration};

use quorate_harness::{Authority, Cluster, Process, eventually, request::put};
use quorate_proto::etcdserverpb::MemberAddRequest;
use serde_json::Value;

use super::browser::Browser;
use crate::{
    node::isolate,
    programs::{self, last_release, plan, quorate},
};

const STOPPED: &str = "Writes have stopped";
const TROUBLED: &str = "Needs attention";
/// The check, words of its cause or remedy, the headline and the margin.
const BAD_STATES: [(&str, &str, &str, &str); 8] = [
    ("no-leader", "the quorum is lost", STOPPED, "too few members"),
    ("alarm", "alarm disarm", STOPPED, "writes stop if a member fails"),
    ("space", "quorate top", TROUBLED, "writes stop if a member fails"),
    ("certificate-expiry", "within a day", TROUBLED, "writes stop if a member fails"),
    ("slow-disk", "takes seconds to sync", TROUBLED, "writes stop if a member fails"),
    ("unstarted-member", "has not started", TROUBLED, "1 more can fail"),
    ("stale-backup", "store has failed", TROUBLED, "writes stop if a member fails"),
    ("level", "upgrade test-2", "Healthy", "1 more can fail"),
];

/// Also returns what must last for the state to.
async fn bring_about(check: &str, authority: &Authority) -> (Cluster, Option<Process>) {
    let size = if ["no-leader", "slow-disk", "unstarted-member", "level"].contains(&check) { 3 } else { 1 };
    let mut cluster =
        plan(quorate(), size).flag("quota-backend-bytes", 1_000_000).flag("election-timeout", 1000).lay_out();
    let backup = cluster.folder().join("backup");
    match check {
        "certificate-expiry" => {
            let credentials = authority.issue_lasting("peer", Duration::from_secs(3600));
            cluster[0].set_flag("peer-cert-file", credentials.certificate.display());
            cluster[0].set_flag("peer-key-file", credentials.key.display());
        }
        "stale-backup" => cluster[0].set_flag("backup-to", format!("file://{}", backup.display())),
        "level" => cluster[2].server = last_release(),
        _ => {}
    }
    cluster.start_all().await;
    let (client, mut tracer) = (cluster[0].client(), None);
    match check {
        "no-leader" => cluster.kill(1..3),
        "alarm" => drop(client.try_call(put("key", vec![0; 1_100_000])).await.unwrap_err()),
        "space" => drop(client.put("key", vec![0; 940_000]).await),
        "unstarted-member" => {
            let add = MemberAddRequest { peer_ur_ls: vec!["http://127.0.0.1:1".into()], is_learner: false };
            eventually("room for a member", async || client.try_call(add.clone()).await).await;
        }
        "slow-disk" => {
            let mut strace = programs::attached_strace(cluster[2].process().id());
            strace.args(["--trace=fdatasync", "--inject=fdatasync:delay_enter=600s"]);
            tracer
                .insert(Process::spawn(&mut strace, &cluster.folder().join("strace")))
                .wait_for("attached")
                .await;
            eventually("a write", async || client.try_call(put("key", "")).await).await;
        }
        "stale-backup" => {
            programs::tool().on(&cluster).wait_for_copy("backup", 1).await;
            std::fs::rename(&backup, backup.with_extension("gone")).unwrap();
            std::fs::write(&backup, "").unwrap();
            client.put("key", "").await;
        }
        _ => {}
    }
    (cluster, tracer)
}

/// Without its figures, which move between one look and the next.
fn words(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit() || letter == '`', "")
}

#[tokio::test]
async fn every_view_gives_the_same_cause_and_remedy() {
    let Some(isolated) = isolate() else { return };
    Process::output(Command::new("ip").args(["link", "set", "lo", "up"])).await;
    let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new("ours"));
    let browser = Browser::start(&isolated, folder.path()).await;
    for (check, expected, headline, margin) in BAD_STATES {
        println!("{check}");
        let (cluster, _tracer) = bring_about(check, &authority).await;
        let tool = programs::tool().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url());
        browser.open(&format!("{}/ui", cluster[0].endpoint.url())).await;
        let agree = async || {
            let findings: Vec<Value> =
                serde_json::from_str(&tool.run(&["doctor", "-w", "json"]).await.stdout).unwrap();
            let finding = findings.iter().find(|it| it["check"] == check).ok_or(format!("{findings:?}"))?;
            let [cause, remedy] = ["cause", "remedy"].map(|field| finding[field].as_str().unwrap());
            let page =
                browser.evaluate("document.querySelector('header').textContent + notices.textContent").await;
            for view in [&tool.run(&["status"]).await.stdout, page.as_str().unwrap()] {
                let says_it = [cause, remedy].iter().all(|part| words(view).contains(&words(part)));
                if !says_it || ![expected, headline, margin].iter().all(|part| view.contains(part)) {
                    return Err(format!("{finding} in {view}"));
                }
            }
            let series = cluster[0].probes.get("/metrics").await.body;
            series
                .contains(&format!("quorate_finding{{check=\"{check}\""))
                .then_some(())
                .ok_or("no series".to_owned())
        };
        eventually(check, agree).await;
        browser.assert_contrast().await;
        browser.photograph(check).await;
    }
}
