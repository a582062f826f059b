//! `member` is the data, as the runbooks and jobs around etcd assume.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use quorate_harness::{Cluster, Process, request::put};

use crate::support::{MIB, noise, plan, quorate, start_failure};

/// A stopped member in which `key` is "later", and a restored `member` folder in which it is "saved".
async fn with_a_restore() -> (Cluster, PathBuf) {
    let mut cluster = plan(1).start().await;
    let [file, restored] =
        ["saved.db", "restored"].map(|name| cluster.folder().join(name).display().to_string());
    cluster[0].client().put("key", "saved").await;
    quorate().on(&cluster).succeed(&["snapshot", "save", &file]).await;
    cluster[0].client().put("key", "later").await;
    cluster[0].kill();
    quorate().succeed(&["restore", &file, "--data-dir", &restored]).await;
    (cluster, PathBuf::from(restored).join("member"))
}

async fn value_after_start(cluster: &mut Cluster) -> Option<String> {
    cluster[0].start().await;
    let value = cluster[0].client().value("key").await;
    cluster[0].kill();
    value
}

#[tokio::test]
async fn whichever_member_folder_is_in_place_is_served() {
    let (mut cluster, restored) = with_a_restore().await;
    let (member, aside) = (cluster[0].path(""), cluster.folder().join("aside"));
    assert!(cluster[0].path("wal").is_dir());
    fs::rename(&member, &aside).unwrap();
    assert_eq!(fs::read_dir(&cluster[0].data_dir).unwrap().count(), 0);
    assert_eq!(value_after_start(&mut cluster).await, None);
    for (folder, value) in [(restored, "saved"), (aside, "later")] {
        fs::remove_dir_all(&member).unwrap();
        fs::rename(folder, &member).unwrap();
        assert_eq!(value_after_start(&mut cluster).await.as_deref(), Some(value));
    }
}

#[tokio::test]
async fn a_running_member_never_touches_the_folder_that_replaces_its_own() {
    let (mut cluster, restored) = with_a_restore().await;
    cluster[0].set_flag("snapshot-count", 2);
    cluster[0].start().await;
    let (member, aside) = (cluster[0].path(""), cluster.folder().join("aside"));
    fs::rename(&member, &aside).unwrap();
    fs::rename(restored, &member).unwrap();
    // Enough for new log files and checkpoints.
    for round in 0..8 {
        cluster[0].client().call(put("filler", noise(round, MIB))).await;
    }
    cluster[0].client().put("key", "while moved").await;
    cluster[0].kill();
    assert_eq!(value_after_start(&mut cluster).await.as_deref(), Some("saved"));
    fs::remove_dir_all(&member).unwrap();
    fs::rename(aside, &member).unwrap();
    assert_eq!(value_after_start(&mut cluster).await.as_deref(), Some("while moved"));
}

#[tokio::test]
async fn a_restore_that_went_astray_is_not_taken_for_one_that_worked() {
    let (mut cluster, restored) = with_a_restore().await;
    let (file, database) = (cluster.folder().join("saved.db"), cluster[0].path("snap/db"));
    assert!(fs::copy(&database, cluster.folder().join("nightly.db")).is_err());

    for (from, to, complaint) in [
        (&file, database.join("saved.db"), "has been copied into"),
        (&restored, cluster[0].path("member"), "rather than into its place"),
    ] {
        fs::rename(from, &to).unwrap();
        let message = start_failure(&mut cluster[0]).await;
        assert!(message.contains(complaint) && message.contains(to.to_str().unwrap()), "{message}");
        fs::rename(to, from).unwrap();
    }
    fs::remove_dir_all(&database).unwrap();
    fs::rename(&file, &database).unwrap();
    assert!(start_failure(&mut cluster[0]).await.contains("holds both"));

    fs::remove_dir_all(cluster[0].path("snap")).unwrap();
    assert_eq!(value_after_start(&mut cluster).await.as_deref(), Some("later"));
    assert!(database.is_dir());
}

#[tokio::test]
async fn the_owners_other_files_stay_where_they_are() {
    let mut cluster = plan(1).lay_out();
    let files = ["store/notes", "download/notes", "damaged/notes", "wal/notes"]
        .map(|it| cluster[0].data_dir.join(it));
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "mine").unwrap();
    }
    cluster[0].start().await;
    assert!(files.iter().all(|file| file.exists()));
}

#[tokio::test]
async fn a_folder_in_which_a_member_has_only_waited_can_be_restored_into() {
    let (source, _) = with_a_restore().await;
    let mut cluster = plan(3).lay_out();
    cluster[0].spawn().wait_for("waiting for the other members").await;
    cluster[0].kill();
    let (file, folder) = (source.folder().join("saved.db"), &cluster[0].data_dir);
    quorate().succeed(&["restore", file.to_str().unwrap(), "--data-dir", folder.to_str().unwrap()]).await;
    cluster.start_all().await;
    assert_eq!(cluster[1].client().value("key").await.as_deref(), Some("saved"));
}

#[tokio::test]
async fn a_restore_that_is_copied_over_a_members_files_is_refused() {
    let (mut cluster, restored) = with_a_restore().await;
    Process::output(Command::new("cp").arg("-a").arg(restored).arg(&cluster[0].data_dir)).await;
    assert!(start_failure(&mut cluster[0]).await.contains("has been copied over"));
    let (file, folder) = (cluster.folder().join("mixed.db"), cluster[0].data_dir.to_str().unwrap());
    quorate()
        .fail(&["snapshot", "save", file.to_str().unwrap(), "--data-dir", folder], "has been copied over")
        .await;
}

#[tokio::test]
async fn a_member_folder_has_one_user_by_whatever_path() {
    let (mut running, mut other) = (plan(1).start().await, plan(1).lay_out());
    fs::create_dir(&other[0].data_dir).unwrap();
    symlink(running[0].path(""), other[0].data_dir.join("member")).unwrap();
    assert!(start_failure(&mut other[0]).await.contains("is locked"));
    running[0].kill();
    other[0].set_flag("data-dir", running[0].path("").display());
    assert!(start_failure(&mut other[0]).await.contains("give its parent"));
}

#[tokio::test]
async fn a_failed_restore_keeps_a_link_to_the_data_disk() {
    let cluster = plan(1).lay_out();
    let (disk, link) = (cluster.folder().join("disk"), cluster[0].data_dir.join("member"));
    [&disk, &cluster[0].data_dir].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    symlink(disk, &link).unwrap();
    quorate()
        .fail(&["restore", "missing.db", "--data-dir", cluster[0].data_dir.to_str().unwrap()], "cannot read")
        .await;
    assert!(link.is_symlink() && !link.join("restored").exists());
}
