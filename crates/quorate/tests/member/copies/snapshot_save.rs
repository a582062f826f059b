//! `quorate snapshot save`.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use quorate_harness::{Cluster, Member, Process, auth::password_of, request::*};

use crate::{
    copies::restore::restored,
    support::{plan, quorate},
};

fn file_of(cluster: &Cluster) -> String {
    cluster.folder().join("saved.db").display().to_string()
}

fn folder_of(member: &Member) -> String {
    format!("--data-dir={}", member.data_dir.display())
}

async fn checksums(dir: &Path) -> String {
    Process::output(Command::new("find").arg(dir).args(["-print", "-type", "f", "-exec", "cksum", "{}", ";"]))
        .await
}

#[tokio::test]
async fn from_a_cluster_with_a_quorum_and_without() {
    let mut cluster = plan(3).start().await;
    let (tool, file, client) = (quorate().on(&cluster), file_of(&cluster), cluster[1].client());
    cluster[0].kill();
    client.call(put_leased("leased", client.call(grant(3600)).await.id)).await;
    let held = client.holdings().await;
    let saved = tool.json(&["snapshot", "save", &file]).await;
    assert_eq!((saved["revision"].as_i64(), saved["may_lag"].as_bool()), (Some(held.revision), Some(false)));
    assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
    let copy = restored(&[&file]).await[0].client().holdings().await;
    assert_eq!((copy.keys, copy.leases), (held.keys, held.leases));

    cluster[2].kill();
    assert!(tool.succeed(&["snapshot", "save", &file]).await.contains("may lack the latest writes"));
}

#[tokio::test]
async fn from_a_stopped_member_with_writes_that_it_did_not_know_to_be_committed() {
    let mut cluster = plan(3).start().await;
    let (leader, file) = (cluster.leader().await, file_of(&cluster));
    let revision = cluster[leader].client().put("key", "acknowledged").await;
    quorate().fail(&["snapshot", "save", &file, &folder_of(&cluster[leader])], "is locked").await;
    cluster.kill_all();
    // As a power cut may, since this file is never synced.
    fs::write(cluster[leader].path("wal/committed"), "").unwrap();
    let before = checksums(&cluster[leader].data_dir).await;
    let saved = quorate().json(&["snapshot", "save", &file, &folder_of(&cluster[leader])]).await;
    assert_eq!(saved["revision"], revision);
    assert!(saved["log_end"]["index"].as_u64() > Some(1) && saved["may_lag"] == true, "{saved}");
    assert_eq!(checksums(&cluster[leader].data_dir).await, before);
    assert_eq!(restored(&[&file]).await[0].client().value("key").await.as_deref(), Some("acknowledged"));
}

#[tokio::test]
async fn a_failure_leaves_the_last_snapshot_and_nothing_else() {
    let mut cluster = plan(1).flag("bcrypt-cost", 4).start().await;
    let shelf = tempfile::tempdir().unwrap();
    let (tool, file) = (quorate().on(&cluster), shelf.path().join("saved.db").display().to_string());
    cluster[0].client().enable_auth().await.put("key", "to be spoilt").await;
    tool.succeed(&["snapshot", "save", &file, &format!("--user=root:{}", password_of("root"))]).await;
    let before = checksums(shelf.path()).await;

    tool.fail(&["snapshot", "save", &file], "give --user").await;
    tool.fail(&["snapshot", "save", shelf.path().to_str().unwrap()], "is not a plain file").await;
    tool.fail(&["snapshot", "save", &format!("{file}.d/below")], "cannot write").await;
    cluster[0].kill();
    tool.fail(&["snapshot", "save", &file], &cluster[0].endpoint.url()).await;
    let elsewhere = format!("--data-dir={}", cluster.folder().display());
    tool.fail(&["snapshot", "save", &file, &elsewhere], "holds no member").await;
    tool.fail(&["snapshot", "save", &file, &format!("{elsewhere}/missing")], "there is no folder").await;

    let (save, log) =
        (["snapshot", "save", &file, &folder_of(&cluster[0])], cluster[0].path("wal/0000000000000000.wal"));
    let mut bytes = fs::read(&log).unwrap();
    let at = bytes.windows(6).position(|it| it == b"spoilt").unwrap();
    bytes[at] ^= 1;
    fs::write(log, bytes).unwrap();
    tool.fail(&save, "is damaged").await;
    fs::remove_dir_all(cluster[0].path("wal")).unwrap();
    tool.fail(&save, "pass the --wal-dir").await;
    assert_eq!(checksums(shelf.path()).await, before);
}
