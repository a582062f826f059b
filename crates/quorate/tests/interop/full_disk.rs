//! A real file system that fills up: a small tmpfs, in a mount namespace of the member's own.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Client, Code, Member, Plan, READY_LINE, eventually, request};
use quorate_proto::etcdserverpb::AlarmRequest;

use crate::programs;

/// Returns the data folder as it can be reached from outside.
async fn start_on_small_disk(member: &mut Member) -> PathBuf {
    fs::create_dir(&member.data_dir).unwrap();
    let script = r#"mount -t tmpfs -o size=256m,mode=700 tmpfs "$0" && echo $$ && exec "$@""#;
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(&member.data_dir)
        .arg(&member.server);
    command.args(member.flags.iter().map(|(name, value)| format!("--{name}={value}")));
    member.spawn_command(&mut command).wait_for(READY_LINE).await;
    format!("/proc/{}/root{}", member.process().stdout().trim(), member.data_dir.display()).into()
}

fn fill(folder: &Path) {
    let mut filler = fs::File::create(folder.join("filler")).unwrap();
    while filler.write_all(&[1; 4096]).is_ok() {}
}

/// Returns how many puts were taken first.
async fn write_until_refused(client: &Client, prefix: &str) -> i64 {
    for taken in 0.. {
        if let Err(status) =
            client.try_call(request::put(&format!("{prefix}{taken}"), vec![7; 100_000])).await
        {
            assert_eq!(
                (status.code(), status.message()),
                (Code::ResourceExhausted, "etcdserver: mvcc: database space exceeded")
            );
            return taken;
        }
    }
    unreachable!()
}

async fn await_alarms(client: &Client, count: usize) {
    eventually("the alarms", async || {
        let alarms = client.call(AlarmRequest::default()).await.alarms;
        if alarms.len() == count { Ok(()) } else { Err(alarms) }
    })
    .await
}

async fn await_recovery(client: &Client) {
    await_alarms(client, 0).await;
    eventually("a write", async || client.try_call(request::put("after", "")).await).await;
}

#[tokio::test]
async fn a_disk_that_something_else_fills_stops_writes_until_that_is_removed() {
    let mut cluster = Plan::new(programs::quorate(), 1).lay_out();
    let (folder, client) = (start_on_small_disk(&mut cluster[0]).await, cluster[0].client());
    client.put("before", "value").await;
    fill(&folder);

    client.try_call(request::put("in flight", vec![1; 300_000])).await.ok();
    await_alarms(&client, 1).await;
    assert_eq!(write_until_refused(&client, "key").await, 0);
    assert!(cluster[0].status().await.errors.iter().any(|error| error.contains("is full")));
    assert_eq!(client.value("before").await.as_deref(), Some("value"));
    assert_eq!(client.call(request::delete("before")).await.deleted, 1);

    fs::remove_file(folder.join("filler")).unwrap();
    await_recovery(&client).await;
}

async fn assert_deleting_recovers(loses_the_reserve: bool) {
    let mut cluster = Plan::new(programs::quorate(), 1).lay_out();
    let (folder, client) = (start_on_small_disk(&mut cluster[0]).await, cluster[0].client());
    let taken = write_until_refused(&client, "key").await;
    assert!(taken > 900, "{taken}");
    await_alarms(&client, 1).await;
    if loses_the_reserve {
        fill(&folder);
        assert!(fs::metadata(folder.join("filler")).unwrap().len() > 16 << 20, "the keys took the reserve");
    }
    let deleted = client.call(request::delete_prefix("key")).await;
    assert_eq!(deleted.deleted, taken);
    client.call(request::compact(deleted.header.unwrap().revision)).await;
    await_recovery(&client).await;
}

#[tokio::test]
async fn a_disk_that_the_keys_fill_recovers_once_they_are_deleted_and_compacted() {
    assert_deleting_recovers(false).await;
}

#[tokio::test]
async fn that_works_too_once_something_else_has_taken_the_reserve() {
    assert_deleting_recovers(true).await;
}
