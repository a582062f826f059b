//! Set-up and assertions that most tests share.

use std::{fmt::Debug, path::PathBuf};

use quorate_harness::{Client, Cluster, Code, Member, Plan, READY_LINE, Status, Tool, eventually, server_or};
use quorate_proto::{
    etcdserverpb::MemberListRequest,
    mvccpb::{Event, KeyValue},
};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

pub const COMPACTED: &str = "etcdserver: mvcc: required revision has been compacted";
pub const DUPLICATE_KEY: &str = "etcdserver: duplicate key given in txn request";

pub fn server() -> PathBuf {
    server_or(env!("CARGO_BIN_EXE_quorate"))
}

pub fn quorate() -> Tool {
    Tool::new(server())
}

pub fn sample(page: &str, series: &str) -> f64 {
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in:\n{page}")).parse().unwrap()
}

/// Half of etcd's default timers, since many tests sit through an election.
pub fn plan(size: u16) -> Plan {
    Plan::new(server(), size).flag("heartbeat-interval", 50).flag("election-timeout", 500)
}

/// A running cluster of one, and a client of it.
pub async fn single_member() -> (Cluster, Client) {
    let cluster = plan(1).start().await;
    let client = cluster[0].client();
    (cluster, client)
}

/// Starts the member and returns its last words.
pub async fn start_failure(member: &mut Member) -> String {
    let finished = member.spawn().finish().await;
    assert!(finished.status.code().is_some_and(|code| code != 0), "{finished:?}");
    assert!(!finished.stderr.contains("panicked") && !finished.stderr.contains(READY_LINE), "{finished:?}");
    finished.stderr.lines().last().expect("a message").to_owned()
}

#[track_caller]
pub fn assert_refused<T: Debug>(answer: Result<T, Status>, code: Code, message: &str) {
    let status = answer.expect_err(message);
    assert_eq!((status.code(), status.message()), (code, message));
}

pub fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

pub fn keys(kvs: &[KeyValue]) -> Vec<&str> {
    kvs.iter().map(|kv| text(&kv.key)).collect()
}

/// Each event as `PUT key@revision` or `DELETE key@revision`.
pub fn describe(events: &[Event]) -> Vec<String> {
    let describe = |event: &Event| {
        let kv = event.kv.as_ref().unwrap();
        format!("{} {}@{}", event.r#type().as_str_name(), text(&kv.key), kv.mod_revision)
    };
    events.iter().map(describe).collect()
}

/// Incompressible bytes, different for each seed, and cheap to make in a debug build.
pub fn noise(seed: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// A running cluster of one, whose other members are laid out to join it, as kubeadm does.
pub async fn seed_of(size: u16) -> Cluster {
    let mut cluster = plan(size).flag("initial-cluster-state", "existing").lay_out();
    let alone = format!("{}={}", cluster[0].name, cluster[0].peer_url);
    cluster[0].set_flag("initial-cluster", alone);
    cluster[0].set_flag("initial-cluster-state", "new");
    cluster[0].start().await;
    cluster
}

pub async fn listed_id(cluster: &Cluster, index: usize) -> u64 {
    let members = cluster[0].client().call(MemberListRequest { linearizable: true }).await.members;
    members.iter().find(|member| member.peer_ur_ls.contains(&cluster[index].peer_url)).unwrap().id
}

/// Kills another member, after which there is a quorum only if this one votes.
pub async fn assert_votes_as(cluster: &mut Cluster, index: usize, id: u64) {
    let member = &cluster[index];
    eventually("the member to be promoted", async || {
        let ready = member.probes.request("GET", "/readyz", "").await;
        if ready.as_ref().is_ok_and(|ready| ready.status == 200) { Ok(()) } else { Err(ready) }
    })
    .await;
    let list = member.client().call(MemberListRequest { linearizable: true }).await;
    assert_eq!(list.header.unwrap().member_id, id);
    assert_eq!(list.members.iter().map(|member| member.is_learner).collect::<Vec<_>>(), [false; 3]);
    assert_eq!(list.members.iter().find(|listed| listed.id == id).unwrap().name, member.name);

    cluster[(index + 1) % 3].kill();
    cluster.leader().await;
    cluster[index].client().put("needs", "this vote").await;
}

/// Waits until the members have just these names, in any order, and all vote.
pub async fn wait_for_voters(client: &Client, names: &[&str]) {
    eventually("the voters", async || {
        let list = client
            .try_call(MemberListRequest { linearizable: true })
            .await
            .map_err(|status| status.to_string())?;
        let mut listed: Vec<_> =
            list.members.iter().map(|member| (&member.name[..], member.is_learner)).collect();
        listed.sort();
        (listed.iter().copied().eq(names.iter().map(|name| (*name, false))))
            .then_some(())
            .ok_or(format!("{listed:?}"))
    })
    .await
}
