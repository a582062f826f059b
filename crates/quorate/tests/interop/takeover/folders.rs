//! Neither etcd nor the last release serves old or empty data from a folder that today's release has touched, at
//! whichever step that was killed.

use std::{fs, path::Path, process::Command};

use quorate_harness::{Member, Process, READY_LINE, eventually};

use super::*;

/// Returns whether the process serves, rather than ends.
async fn serves(process: &mut Process) -> bool {
    eventually("a start to succeed or fail", async || match process.is_running() {
        true => process.stderr().contains(READY_LINE).then_some(true).ok_or("neither"),
        false => Ok(false),
    })
    .await
}

/// Starts the server and reads the key "key". `None` if it exits.
async fn served_by(server: PathBuf, member: &mut Member) -> Option<String> {
    member.server = server;
    if !serves(member.spawn()).await {
        return None;
    }
    let value = member.client().value("key").await;
    member.kill();
    Some(value.unwrap_or("nothing".into()))
}

/// Returns false where the start makes fewer such calls. Only the main thread is traced, which does all the moving.
async fn kill_at(call: &str, count: usize, member: &mut Member) -> bool {
    let mut strace = programs::strace();
    strace.args([format!("--trace={call}"), format!("--inject={call}:signal=KILL:when={count}")]);
    strace
        .arg(programs::quorate())
        .args(member.flags.iter().map(|(name, value)| format!("--{name}={value}")));
    let is_whole = serves(member.spawn_command(&mut strace)).await;
    match is_whole {
        true => member.kill(),
        false => assert_eq!(member.process().finish().await.status.code(), None, "it was to be killed"),
    }
    !is_whole
}

async fn replace(folder: &Path, original: &Path) {
    fs::remove_dir_all(folder).ok();
    Process::output(Command::new("cp").args(["-a", "--sparse=always"]).arg(original).arg(folder)).await;
}

/// One member that is not started, with all of its files in the folder `disk`.
fn on_one_disk(has_wal_dir: bool) -> Cluster {
    let mut cluster =
        lazy(programs::etcd(), 1).flag("heartbeat-interval", 10).flag("election-timeout", 100).lay_out();
    let disk = cluster.folder().join("disk");
    cluster[0].data_dir = disk.join("data");
    cluster[0].set_flag("data-dir", disk.join("data").display());
    if has_wal_dir {
        cluster[0].set_flag("wal-dir", disk.join("log").display());
    }
    cluster
}

async fn put_with(server: PathBuf, member: &mut Member, value: &str) {
    member.server = server;
    member.start().await;
    member.client().put("key", value).await;
    member.kill();
}

/// The latest value is "current". `by_etcd` is what etcd served from the folder before today's release came.
async fn crash_at_each_step(mut cluster: Cluster, by_etcd: Option<&str>) {
    let [disk, original, crashed] = ["disk", "original", "crashed"].map(|name| cluster.folder().join(name));
    let (member, mut steps) = (&mut cluster[0], 0);
    fs::rename(&disk, &original).unwrap();
    // These change what is at a path. Other processors than x86 have only the second kind of rename.
    for call in ["/^renameat2?$", "mkdirat"] {
        for count in 1.. {
            replace(&disk, &original).await;
            if !kill_at(call, count, member).await {
                break;
            }
            steps += 1;
            replace(&crashed, &disk).await;
            if by_etcd.is_some() {
                let served = served_by(programs::etcd(), member).await;
                assert!(served.is_none() || served.as_deref() == by_etcd, "etcd, {call} {count}: {served:?}");
                replace(&disk, &crashed).await;
            }
            let served = served_by(programs::last_release(), member).await;
            assert!(
                served.as_deref().is_none_or(|it| it == "current"),
                "last release, {call} {count}: {served:?}"
            );
            if served.is_some() {
                replace(&disk, &crashed).await;
            }
            let served = served_by(programs::quorate(), member).await;
            assert_eq!(served.as_deref(), Some("current"), "{call} {count}");
            assert_eq!(fs::read_dir(&member.data_dir).unwrap().count(), 1, "{call} {count}");
        }
    }
    assert!(steps >= 5, "only {steps} steps");
    for server in [programs::etcd(), programs::last_release()] {
        assert_eq!(served_by(server, member).await, None);
    }
    assert_eq!(served_by(programs::quorate(), member).await.as_deref(), Some("current"));
}

#[tokio::test]
async fn a_takeover() {
    let mut cluster = on_one_disk(false);
    put_with(programs::etcd(), &mut cluster[0], "current").await;
    crash_at_each_step(cluster, Some("current")).await;
}

#[tokio::test]
async fn taking_in_what_etcdutl_has_restored() {
    let (file, _source) = crate::snapshots::small_snapshot("current").await;
    let cluster = on_one_disk(false);
    crate::snapshots::restore(&file, &cluster[0], &[]).await;
    crash_at_each_step(cluster, Some("current")).await;
}

#[tokio::test]
async fn migrating_a_folder_that_the_last_release_has_taken_over() {
    for has_wal_dir in [false, true] {
        let mut cluster = on_one_disk(has_wal_dir);
        put_with(programs::etcd(), &mut cluster[0], "stale").await;
        put_with(programs::last_release(), &mut cluster[0], "current").await;
        crash_at_each_step(cluster, Some("stale")).await;
    }
}

#[tokio::test]
async fn migrating_a_folder_that_the_last_release_has_founded() {
    let mut cluster = on_one_disk(false);
    put_with(programs::last_release(), &mut cluster[0], "current").await;
    crash_at_each_step(cluster, None).await;
}

#[tokio::test]
async fn migrating_a_restore_of_the_last_release() {
    let ((file, _source), cluster) = (crate::snapshots::small_snapshot("current").await, on_one_disk(false));
    let mut restore = Command::new(programs::last_release());
    Process::output(restore.arg("restore").arg(file).arg("--data-dir").arg(&cluster[0].data_dir)).await;
    crash_at_each_step(cluster, None).await;
}

#[tokio::test]
async fn a_folder_on_which_etcd_has_run_since_the_last_release_took_over_is_not_migrated() {
    let mut cluster = on_one_disk(false);
    for server in [programs::etcd(), programs::last_release(), programs::etcd()] {
        put_with(server, &mut cluster[0], "one of two histories").await;
    }
    cluster[0].server = programs::quorate();
    assert!(crate::snapshots::refusal(&mut cluster[0]).await.contains("holds both"));
}

#[tokio::test]
async fn every_etcd_exits_on_a_folder_that_quorate_has_run_on() {
    for (has_wal_dir, first) in
        [(false, programs::quorate()), (true, programs::quorate()), (false, programs::etcd())]
    {
        let mut cluster = on_one_disk(has_wal_dir);
        put_with(first, &mut cluster[0], "stale").await;
        put_with(programs::quorate(), &mut cluster[0], "current").await;
        for is_forced in [true, false] {
            cluster[0].set_flag("force-new-cluster", is_forced);
            for etcd in every_etcd() {
                assert_eq!(served_by(etcd, &mut cluster[0]).await, None);
            }
        }
        assert_eq!(served_by(programs::quorate(), &mut cluster[0]).await.as_deref(), Some("current"));
    }
}
