//! What a release stored opens, whole, in every later one. `scripts/make-fixtures` says what the fixtures hold.

use std::{fs, io, path::Path, process::Command};

use flate2::read::GzDecoder;
use quorate_harness::{
    Cluster, Member, Process,
    request::{get, time_to_live},
};
use quorate_proto::etcdserverpb::{LeaseTimeToLiveRequest, RangeRequest};
use serde_json::json;

use crate::{
    copies::restore::restored,
    support::{COMPACTED, keys, plan, quorate, start_failure, text},
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/member/fixtures/0.1.0");

/// Not started.
async fn unpacked(kind: &str) -> Cluster {
    let mut cluster =
        plan(1).flag("enable-v2", true).flag("experimental-initial-corrupt-check", true).lay_out();
    let (folder, archive) = (cluster.folder().to_owned(), format!("{FIXTURES}/{kind}.tar.gz"));
    Process::output(Command::new("tar").args(["--no-same-owner", "-xf", &archive, "-C"]).arg(&folder)).await;
    fs::rename(folder.join("data"), &cluster[0].data_dir).unwrap();
    if kind.ends_with("wal-dir") {
        cluster[0].set_flag("wal-dir", folder.join("log").display());
    }
    cluster
}

async fn assert_whole(member: &Member) {
    let (client, http) = (member.client(), &member.endpoint);
    let held = client.holdings().await.keys;
    assert_eq!(keys(&held), ["first", "kept", "last", "leased"]);
    assert_eq!(Vec::from_iter(held.iter().map(|kv| text(&kv.value))), ["the oldest", "5", "in-the-log", ""]);
    assert_eq!(held[1].version, 5);
    let lease = client.call(LeaseTimeToLiveRequest { keys: true, ..time_to_live(77) }).await;
    assert_eq!((lease.granted_ttl, lease.keys), (86_400, vec!["leased".into()]));
    let user = http.post("/v3/auth/user/get", json!({ "name": "ann" })).await;
    assert_eq!(user.json()["roles"], json!(["reader"]));
    assert_eq!(http.get("/v2/keys/old/key").await.json()["node"]["value"], "v2");
}

async fn assert_has_history(member: &Member) {
    let client = member.client();
    let changed = client.call(get("kept")).await.kvs[0].mod_revision;
    let earlier = |back| client.try_call(RangeRequest { revision: changed - back, ..get("kept") });
    assert_eq!(text(&earlier(1).await.unwrap().kvs[0].value), "4");
    assert_eq!(earlier(2).await.unwrap_err().message(), COMPACTED);
}

fn names(dir: &Path) -> Vec<String> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

async fn migrates(kind: &str) {
    let mut cluster = unpacked(kind).await;
    let (file, had_etcds_files) = (cluster.folder().join("stopped.db"), cluster[0].path("snap/db").is_file());
    let flags = ["data-dir", "wal-dir"].map(|flag| Some(format!("--{flag}={}", cluster[0].flags.get(flag)?)));
    let save = ["snapshot", "save", file.to_str().unwrap()].map(String::from);
    quorate().succeed(&Vec::from_iter(save.into_iter().chain(flags.into_iter().flatten()))).await;
    assert!(!cluster[0].path("store").exists(), "saving a snapshot migrates nothing");
    assert_whole(&restored(&[file.to_str().unwrap()]).await[0]).await;

    for _restart in 0..2 {
        cluster[0].start().await;
        assert_whole(&cluster[0]).await;
        if !kind.ends_with("never-started") {
            assert_has_history(&cluster[0]).await;
        }
        cluster[0].kill();
        assert_eq!(names(&cluster[0].data_dir), ["member"]);
        assert!(cluster[0].path("snap/db").is_dir() && cluster[0].path("wal").is_dir());
        assert_eq!(cluster[0].path("before-quorate/snap/db").is_file(), had_etcds_files);
    }
}

#[tokio::test]
async fn founded_folders() {
    tokio::join!(migrates("founded"), migrates("founded-with-wal-dir"));
}

#[tokio::test]
async fn restored_folders() {
    tokio::join!(
        migrates("restored"),
        migrates("restored-and-never-started"),
        migrates("restored-by-etcdutl")
    );
}

#[tokio::test]
async fn folders_that_were_taken_over() {
    tokio::join!(migrates("taken-over"), migrates("taken-over-with-wal-dir"));
}

#[tokio::test]
async fn a_log_that_a_flag_keeps_at_its_old_place_stays_there() {
    let mut cluster = unpacked("founded").await;
    let wal_dir = cluster[0].data_dir.join("wal");
    cluster[0].set_flag("wal-dir", wal_dir.display());
    cluster[0].start().await;
    assert_whole(&cluster[0]).await;
    assert!(names(&cluster[0].path("wal")).is_empty());
}

#[tokio::test]
async fn a_linked_store_is_refused_before_anything_is_moved() {
    let mut cluster = unpacked("founded").await;
    let (store, disk) = (cluster[0].data_dir.join("store"), cluster.folder().join("disk"));
    fs::rename(&store, &disk).unwrap();
    std::os::unix::fs::symlink("../disk", &store).unwrap();
    assert!(start_failure(&mut cluster[0]).await.contains("is a link"));
    assert!(cluster[0].data_dir.join("identity").exists());
    fs::remove_file(store).unwrap();
    std::os::unix::fs::symlink(disk, cluster[0].path("store")).unwrap();
    cluster[0].start().await;
    assert_whole(&cluster[0]).await;
}

#[tokio::test]
async fn a_member_folder_put_beside_old_data_is_refused() {
    let (mut cluster, mut other) = (unpacked("founded").await, plan(1).start().await);
    let by_etcdutl = unpacked("restored-by-etcdutl").await;
    other[0].kill();
    for (donor, complaint) in [(&other[0], "two members' data"), (&by_etcdutl[0], "holds both")] {
        fs::rename(donor.path(""), cluster[0].path("")).unwrap();
        let message = start_failure(&mut cluster[0]).await;
        assert!(message.contains(complaint), "{message}");
        let (file, folder) = (cluster.folder().join("one.db"), cluster[0].data_dir.to_str().unwrap());
        quorate().fail(&["snapshot", "save", file.to_str().unwrap(), "--data-dir", folder], complaint).await;
        fs::remove_dir_all(cluster[0].path("")).unwrap();
    }
    cluster[0].start().await;
    assert_whole(&cluster[0]).await;
}

/// An encrypted snapshot, and changes to every kind of state after it.
#[tokio::test]
async fn a_backup() {
    let (url, key) =
        (format!("file://{FIXTURES}/backup"), format!("--backup-key-file={FIXTURES}/backup-key"));
    assert_whole(&restored(&[&url, &key]).await[0]).await;
}

#[tokio::test]
async fn a_snapshot() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let packed = fs::File::open(format!("{FIXTURES}/snapshot.db.gz")).unwrap();
    io::copy(&mut GzDecoder::new(packed), &mut file).unwrap();
    let cluster = restored(&[file.path().to_str().unwrap(), "--keep-revision"]).await;
    assert_whole(&cluster[0]).await;
    assert_has_history(&cluster[0]).await;
}
