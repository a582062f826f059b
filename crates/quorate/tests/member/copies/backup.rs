//! `--backup-to` and `quorate backup`, on a folder. A real S3 server is among the interop tests.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Cluster, Plan, Process, eventually, request::*};
use quorate_proto::etcdserverpb::{AuthUserListRequest, DefragmentRequest};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    copies::restore::restored,
    support::{plan, quorate, sample, start_failure},
};

pub struct Shelf {
    folder: TempDir,
    pub url: String,
}

impl Shelf {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: format!("file://{}/backup", folder.path().display()), folder }
    }

    pub fn plan(&self, size: u16) -> Plan {
        plan(size).flag("backup-to", &self.url)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The `snapshots` or the `changes` of every history, in order.
    pub fn objects(&self, kind: &str) -> Vec<PathBuf> {
        let list = |folder: &Path| {
            Vec::from_iter(fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()))
        };
        let mut objects: Vec<_> =
            list(&self.path("backup")).iter().flat_map(|history| list(&history.join(kind))).collect();
        objects.retain(|object| !object.to_str().unwrap().contains('#'));
        objects.sort();
        objects
    }
}

/// Returns the revision, once it has been backed up.
pub async fn put_backed_up(cluster: &Cluster, key: &str) -> i64 {
    let revision = cluster[0].client().put(key, "value").await;
    quorate().on(cluster).wait_for_copy("backup", revision).await;
    revision
}

#[tokio::test]
async fn it_goes_on_through_changes_of_leader_and_compactions_without_another_snapshot() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(3).start().await;
    put_backed_up(&cluster, "first").await;
    for round in 0..2 {
        let [leader, follower, _] = cluster.roles().await;
        let client = cluster[follower].client();
        client.put(&format!("before-{round}"), "").await;
        cluster[leader].kill();
        client.call(put_leased(&format!("after-{round}"), client.call(grant(600)).await.id)).await;
        quorate().on(&cluster).wait_for_copy("backup", client.revision().await).await;
        cluster[leader].start().await;
    }
    let client = cluster[0].client();
    for step in 0..30 {
        client.call(compact(client.put("busy", step.to_string()).await)).await;
        tokio::time::sleep(std::time::Duration::from_millis(80)).await;
    }
    let last = put_backed_up(&cluster, "last").await;

    let listed = &quorate().json(&["backup", "list", &shelf.url]).await[0];
    assert_eq!(
        (&listed["snapshots"], &listed["gaps"], &listed["spans"][0]["last"]),
        (&json!(1), &json!([]), &json!(last))
    );
    quorate().succeed(&["backup", "verify", &shelf.url]).await;
    let (held, copy) = (client.holdings().await, restored(&[&shelf.url]).await[0].client().holdings().await);
    assert_eq!((copy.keys, copy.leases, copy.cluster_id), (held.keys, held.leases, held.cluster_id));
}

#[tokio::test]
async fn a_store_that_is_down_shows_and_a_gap_is_named() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(1).start().await;
    let (tool, saved) = (quorate().on(&cluster), put_backed_up(&cluster, "saved").await);
    // Nothing can be made below a file.
    let swap = || {
        for (from, to) in [("backup", "swapping"), ("other", "backup"), ("swapping", "other")] {
            fs::rename(shelf.path(from), shelf.path(to)).unwrap();
        }
    };
    fs::write(shelf.path("other"), "").unwrap();
    cluster[0].kill();
    swap();
    cluster[0].start().await;
    let client = cluster[0].client();
    for value in ["lost", "too"] {
        client.put("key", value).await;
    }
    let last = client.put("key", "kept").await;
    client.call(compact(last)).await;
    tool.wait_for_problem("backup", "the backup's store has failed").await;
    assert_eq!(sample(&cluster[0].probes.get("/metrics").await.body, "quorate_backup_healthy"), 0.0);

    // A new process has none of the history that the old one was holding back.
    cluster[0].kill();
    swap();
    cluster[0].flags.remove("backup-to");
    cluster[0].start().await;
    cluster[0].client().call(DefragmentRequest {}).await;
    cluster[0].kill();
    cluster[0].set_flag("backup-to", &shelf.url);
    cluster[0].start().await;
    let gaps = json!([{"first": saved + 1, "last": last - 1}]);
    tool.status_when("the gap", |status| {
        status["backup"]["gaps"] == gaps && status["backup"]["revision"] == last
    })
    .await;
    assert_eq!(tool.json(&["backup", "list", &shelf.url]).await[0]["gaps"], gaps);
    tool.succeed(&["backup", "verify", &shelf.url]).await;
    let (folder, within) = (shelf.path("restored"), (saved + 1).to_string());
    let arguments = ["restore", &shelf.url, "--data-dir", folder.to_str().unwrap(), "--revision", &within];
    tool.fail(&arguments, &format!("a gap after revision {saved}")).await;
    assert_eq!(restored(&[&shelf.url]).await[0].client().value("key").await.as_deref(), Some("kept"));
}

#[tokio::test]
async fn retention_keeps_what_a_restore_needs_and_a_stop_ships_the_last_write() {
    let shelf = Shelf::new();
    let mut cluster =
        shelf.plan(1).flag("backup-retention", "1s").flag("backup-snapshot-interval", "1s").start().await;
    put_backed_up(&cluster, "first").await;
    let first = shelf.objects("snapshots").remove(0);
    put_backed_up(&cluster, "second").await;
    put_backed_up(&cluster, "third").await;
    eventually("one snapshot and no changes", async || {
        let (snapshots, changes) = (shelf.objects("snapshots"), shelf.objects("changes"));
        (snapshots.len() == 1 && snapshots[0] != first && changes.is_empty())
            .then_some(())
            .ok_or((snapshots, changes))
    })
    .await;
    cluster[0].client().put("last", "write").await;
    assert!(cluster[0].process().terminate().await.status.success());
    assert_eq!(restored(&[&shelf.url]).await[0].client().holdings().await.keys.len(), 4);
}

#[tokio::test]
async fn an_encrypted_backup_shows_nothing_and_needs_its_key() {
    let shelf = Shelf::new();
    let [key, other] = ["key", "other"].map(|name| {
        fs::write(shelf.path(name), name.repeat(16)).unwrap();
        format!("--backup-key-file={}", shelf.path(name).display())
    });
    let cluster = shelf.plan(1).flag("backup-key-file", shelf.path("key").display()).start().await;
    put_backed_up(&cluster, "secret").await;
    put_backed_up(&cluster, "secret").await;
    let objects = [shelf.objects("snapshots"), shelf.objects("changes")].concat();
    let shows =
        |object: &PathBuf| fs::read(object).unwrap().windows(6).any(|it| it == b"secret" || it == b"member");
    assert!(objects.len() > 1 && !objects.iter().any(shows));
    assert_eq!(
        fs::metadata(objects[0].ancestors().nth(2).unwrap()).unwrap().permissions().mode() & 0o777,
        0o700
    );

    let folder = format!("--data-dir={}", shelf.path("restored").display());
    quorate().fail(&["restore", &shelf.url, &folder], "is encrypted; give its key").await;
    quorate().fail(&["restore", &shelf.url, &folder, &other], "with another key").await;
    quorate().fail(&["backup", "verify", &shelf.url], "no object could be read").await;
    quorate().succeed(&["backup", "verify", &shelf.url, &key]).await;
    assert!(restored(&[&shelf.url, &key]).await[0].client().value("secret").await.is_some());
}

#[tokio::test]
async fn a_member_that_is_put_back_to_a_copy_of_its_folder_starts_another_history() {
    // The copy meets the backup while it is behind that, or once it has passed it.
    for unshipped in [0, 3] {
        let shelf = Shelf::new();
        let mut cluster = shelf.plan(1).start().await;
        put_backed_up(&cluster, "base").await;
        cluster[0].kill();
        let copy = shelf.path("copy");
        Process::output(Command::new("cp").arg("-a").arg(&cluster[0].data_dir).arg(&copy)).await;
        cluster[0].start().await;
        put_backed_up(&cluster, "abandoned").await;
        cluster[0].kill();

        cluster[0].set_flag("data-dir", copy.display());
        cluster[0].flags.remove("backup-to");
        cluster[0].start().await;
        for number in 0..unshipped {
            cluster[0].client().put(&format!("unshipped-{number}"), "").await;
        }
        cluster[0].set_flag("backup-to", &shelf.url);
        for key in ["new", "newer"] {
            cluster[0].kill();
            cluster[0].start().await;
            put_backed_up(&cluster, key).await;
        }
        assert_eq!(quorate().json(&["backup", "list", &shelf.url]).await.as_array().unwrap().len(), 2);
        assert_eq!(
            restored(&[&shelf.url]).await[0].client().holdings().await.keys,
            cluster[0].client().holdings().await.keys
        );
    }
}

#[tokio::test]
async fn a_large_v2_store_delays_no_user_and_a_stop_ships_it() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(1).flag("enable-v2", true).flag("bcrypt-cost", 4).start().await;
    put_backed_up(&cluster, "first").await;
    let http = cluster[0].endpoint.clone();
    for number in 0..4 {
        http.v2("PUT", &format!("keys/large-{number}"), &format!("value={}", "x".repeat(1 << 20))).await;
    }
    put_backed_up(&cluster, "second").await;
    http.v2("PUT", "keys/late", "value=v2").await;
    cluster[0].client().add_user("late").await;
    put_backed_up(&cluster, "third").await;
    assert_eq!(restored(&[&shelf.url]).await[0].client().call(AuthUserListRequest {}).await.users, ["late"]);
    cluster[0].process().terminate().await;
    assert_eq!(restored(&[&shelf.url]).await[0].endpoint.v2("GET", "keys/late", "").await.status, 200);
}

#[tokio::test]
async fn flags_that_cannot_work_are_refused() {
    let (shelf, mut cluster) = (Shelf::new(), plan(1).lay_out());
    fs::write(shelf.path("short"), "password").unwrap();
    for (flag, value, complaint) in [
        ("backup-to", "/var/backups", "use file:///FOLDER"),
        ("backup-to", "file://relative/folder", "not absolute"),
        ("backup-to", "ftp://host/folder", "ftp:// is not supported"),
        ("backup-to", "s3://name:hidden@bucket", "credentials belong in the environment"),
        ("backup-to", "s3://bucket?colour=hidden", "the unknown option"),
        ("backup-key-file", shelf.path("short").to_str().unwrap(), "fewer than 32 bytes"),
        ("backup-snapshot-interval", "0s", "at least 1s"),
    ] {
        cluster[0].set_flag("backup-to", &shelf.url);
        cluster[0].set_flag(flag, value);
        let said = start_failure(&mut cluster[0]).await;
        assert!(said.contains(complaint) && !said.contains("hidden"), "{said}");
        cluster[0].flags.remove(flag);
    }
    quorate().fail(&["backup", "list", &shelf.url], "there is no backup at").await;
}
