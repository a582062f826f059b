//! Rolling a cluster from the last release, built from git, to this one.

use std::{cell::RefCell, collections::BTreeMap, path::PathBuf, time::Duration};

use quorate_harness::{
    Client, Cluster, Tool, eventually,
    request::{get_prefix, put},
};
use quorate_proto::etcdserverpb::{HashKvRequest, MoveLeaderRequest};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::programs::{self, last_release, quorate};

const CALL_LIMIT: Duration = Duration::from_secs(3);
/// More than the members keep of their logs.
const WRITES_TO_OUTRUN_THE_LOG: usize = 60;
const INSTALLED: &str = "installed a snapshot";
const TOO_OLD: &str = "its quorate is too old";

/// Writes to all members in turn, and remembers the revision of each write that was acknowledged.
struct Writer {
    clients: Vec<Client>,
    acknowledged: RefCell<BTreeMap<String, i64>>,
}

impl Writer {
    async fn write_through(&self, index: usize) {
        for key in (0..).map(|number| format!("written/{index}/{number}")) {
            if let Ok(Ok(response)) = timeout(CALL_LIMIT, self.clients[index].try_call(put(&key, &key))).await
            {
                self.acknowledged.borrow_mut().insert(key, response.header.unwrap().revision);
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn during(&self, work: impl Future<Output = ()>) {
        let writes = (0..self.clients.len()).map(|index| self.write_through(index));
        tokio::select! {
            () = work => {}
            _ = futures_util::future::join_all(writes) => {}
        }
    }

    async fn advance(&self, count: usize) {
        let done = || self.acknowledged.borrow().len();
        let goal = done() + count;
        eventually("writes", async || (done() >= goal).then_some(()).ok_or(done())).await;
    }
}

async fn lead_from(cluster: &mut Cluster, index: usize) {
    let target_id = cluster[index].id().await;
    eventually("the leader to move", async || match cluster.leader().await {
        leader if leader == index => Ok(()),
        leader => Err(cluster[leader].client().try_call(MoveLeaderRequest { target_id }).await),
    })
    .await;
}

/// The leader must be another member, and must send this one a snapshot.
async fn restart_as(cluster: &mut Cluster, index: usize, release: PathBuf, writer: &Writer) {
    assert!(cluster[index].process().terminate().await.status.success());
    if release == last_release() && cluster[index].server != release {
        cluster[index].wipe();
    }
    writer.advance(WRITES_TO_OUTRUN_THE_LOG).await;
    cluster[index].server = release;
    cluster[index].start().await;
    cluster[index].process().wait_for(INSTALLED).await;
}

/// Has each member lead for some writes, and for long enough that all compare their fingerprints.
async fn let_each_lead(cluster: &mut Cluster, writer: &Writer) {
    for index in 0..cluster.members.len() {
        lead_from(cluster, index).await;
        writer.advance(WRITES_TO_OUTRUN_THE_LOG).await;
    }
}

fn asking(cluster: &Cluster, index: usize) -> Tool {
    programs::tool().with("ETCDCTL_ENDPOINTS", cluster[index].endpoint.url())
}

/// Members of both releases must tell the same.
async fn assert_held_back_by(cluster: &Cluster, holdouts: &[usize]) {
    let names = Vec::from_iter(holdouts.iter().map(|index| &cluster[*index].name[..]));
    for index in 0..cluster.members.len() {
        let is_told = |status: &serde_json::Value| status["level_held_back_by"] == json!(names);
        let tool = asking(cluster, index);
        assert_eq!(tool.status_when("the members that hold the level back", is_told).await["level"], 1);
        assert!(tool.diagnose("level").await.contains(&format!("upgrade {}", names.join(" and "))));
    }
}

async fn roll(cluster: &mut Cluster, writer: &Writer) {
    // An old leader sends a snapshot to a new member.
    lead_from(cluster, 2).await;
    restart_as(cluster, 0, quorate(), writer).await;
    let_each_lead(cluster, writer).await;
    assert_held_back_by(cluster, &[1, 2]).await;

    lead_from(cluster, 0).await;
    restart_as(cluster, 1, quorate(), writer).await;
    let_each_lead(cluster, writer).await;
    assert_held_back_by(cluster, &[2]).await;
    let status = asking(cluster, 0).succeed(&["status"]).await;
    assert!(
        status.contains(&format!("level    1; to finish the upgrade, upgrade {}", cluster[2].name)),
        "{status}"
    );

    // A new leader sends one to a member that has gone back, which then leads on that state.
    lead_from(cluster, 0).await;
    restart_as(cluster, 1, last_release(), writer).await;
    let_each_lead(cluster, writer).await;
    assert_held_back_by(cluster, &[1, 2]).await;

    lead_from(cluster, 0).await;
    for index in [1, 2] {
        restart_as(cluster, index, quorate(), writer).await;
    }
    for member in &mut cluster.members {
        member.process().wait_for("the cluster level has risen").await;
    }
    let status = asking(cluster, 1).json(&["status"]).await;
    assert_eq!((&status["level"], &status["level_held_back_by"]), (&json!(2), &json!([])));
}

async fn go_back_too_late(cluster: &mut Cluster, writer: &Writer) {
    lead_from(cluster, 0).await;
    cluster[2].kill();
    cluster[2].wipe();
    cluster[2].server = last_release();
    cluster[2].spawn();
    for member in &mut cluster.members[..2] {
        member.process().wait_for(TOO_OLD).await;
    }
    let (tool, name) = (asking(cluster, 1), cluster[2].name.clone());
    tool.status_when("the refusal", |status| status["refused"] == json!([name])).await;
    assert!(tool.diagnose("too-old").await.contains(&format!("{name} is refused")));
    writer.advance(WRITES_TO_OUTRUN_THE_LOG).await;
    assert_eq!(cluster[2].probes.get("/readyz").await.status, 503);
    let log = cluster[2].process().stderr();
    assert!(log.contains("joining a cluster") && !log.contains(INSTALLED), "{log}");

    cluster[2].kill();
    cluster[2].server = quorate();
    cluster[2].start().await;
    let_each_lead(cluster, writer).await;
}

#[tokio::test]
async fn a_cluster_rolls_from_the_last_release_under_writes_and_then_refuses_it() {
    let plan =
        programs::plan(last_release(), 3).flag("snapshot-count", 10).flag("snapshot-catchup-entries", 5);
    let mut cluster = plan.start().await;
    let writer = Writer { clients: cluster.clients(), acknowledged: RefCell::default() };
    writer
        .during(async {
            roll(&mut cluster, &writer).await;
            go_back_too_late(&mut cluster, &writer).await;
        })
        .await;

    let revision = cluster[0].client().put("last", "").await;
    let mut hashes = Vec::new();
    for member in &mut cluster.members {
        let (client, log) = (member.client(), member.process().stderr_of_all_runs());
        let kvs = client.call(get_prefix("written/")).await.kvs;
        let found = BTreeMap::from_iter(kvs.iter().map(|kv| (&kv.key[..], kv.mod_revision)));
        for (key, revision) in writer.acknowledged.borrow().iter() {
            assert_eq!(found.get(key.as_bytes()), Some(revision), "{key} on {}", member.name);
        }
        hashes.push(client.call(HashKvRequest { revision }).await.hash);
        // A member whose fingerprint differed would have repaired itself, and so hidden it.
        assert!(!log.contains("differs") && !log.contains("newer quorate"), "{log}");
    }
    assert_eq!(hashes, [hashes[0]; 3]);
}
