//! Snapshots and hashes, against real etcd, etcdctl and etcdutl.

mod crossing;
mod hashes;
mod refusals;
mod restored_clusters;
mod users;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Client, Cluster, Member, Process, request::*};
use quorate_proto::etcdserverpb::{CompactionRequest, HashKvRequest, LeaseGrantRequest};

pub use self::refusals::{contents, refusal};
use crate::programs::{self, Release, plan};

const LEASE: i64 = 77;

/// Returns the file, which lasts as long as the member's cluster.
pub async fn save(member: &Member) -> PathBuf {
    save_with(Release::V3_5, member).await
}

async fn save_with(tools: Release, member: &Member) -> PathBuf {
    let file = member.data_dir.with_extension(format!("{}.db", member.client().revision().await));
    let mut etcdctl = Command::new(tools.etcdctl());
    etcdctl.args(["--endpoints", &member.endpoint.url(), "--dial-timeout=30s", "snapshot", "save"]);
    Process::output(etcdctl.arg(&file)).await;
    file
}

pub async fn restore(file: &Path, member: &Member, options: &[&str]) {
    restore_with(Release::V3_5, file, member, options).await;
}

async fn restore_with(tools: Release, file: &Path, member: &Member, options: &[&str]) {
    let mut etcdutl = Command::new(tools.etcdutl());
    etcdutl.args(["snapshot", "restore"]).arg(file).args(options);
    for flag in ["name", "data-dir", "wal-dir", "initial-cluster", "initial-advertise-peer-urls"] {
        etcdutl.args(member.flags.get(flag).map(|value| format!("--{flag}={value}")));
    }
    Process::output(&mut etcdutl).await;
}

/// Not started.
pub async fn restored(server: PathBuf, size: u16, file: &Path, options: &[&str]) -> Cluster {
    restored_with(Release::V3_5, server, size, file, options).await
}

async fn restored_with(tools: Release, server: PathBuf, size: u16, file: &Path, options: &[&str]) -> Cluster {
    let cluster = plan(server, size).lay_out();
    for member in &cluster.members {
        restore_with(tools, file, member, options).await;
    }
    cluster
}

/// A snapshot in which `key` has `value`, and the cluster that keeps the file.
pub async fn small_snapshot(value: &str) -> (PathBuf, Cluster) {
    let source = plan(programs::quorate(), 1).start().await;
    source[0].client().put("key", value).await;
    (save(&source[0]).await, source)
}

/// The same seed makes the same changes on any server. They are to keys that start with `k`.
pub async fn make_history(client: &Client, seed: u64, steps: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    client.try_call(LeaseGrantRequest { id: LEASE, ttl: 3600 }).await.ok();
    for step in 0..steps {
        let key = format!("k{}{}", random.u8(..3), random.u8(..4));
        let value = vec![step as u8; [0, 10, 700, 5000][random.usize(..4)]];
        let changes = match random.u8(..16) {
            0 => vec![delete_prefix("k").op()],
            1 | 2 => vec![delete_prefix(&key[..2]).op(), put("k9", value).op()],
            3 | 4 => vec![delete(&key).op()],
            5 | 6 => vec![put_leased(&key, LEASE).op()],
            7..=9 => vec![put(&key, &value).op(), put("k8", value).op()],
            _ => vec![put(&key, value).op()],
        };
        client.call(txn(changes)).await;
    }
}

async fn compact_fully(client: &Client, revision: i64) {
    client.call(CompactionRequest { revision, physical: true }).await;
}

/// The hash and its compaction, or the error.
async fn hash(client: &Client, revision: i64) -> Result<(u32, i64), String> {
    let answer = client.try_call(HashKvRequest { revision }).await;
    answer.map(|answer| (answer.hash, answer.compact_revision)).map_err(|status| status.message().to_owned())
}
