//! From each product to the other.

use quorate_harness::eventually;
use quorate_proto::etcdserverpb::{LeaseRevokeRequest, RangeRequest, SnapshotRequest};
use serde_json::Value;

use super::*;

const COMPACTED: i64 = 40;

async fn assert_same(copy: &Client, original: &Client) {
    let revision = original.revision().await;
    assert_eq!(copy.revision().await, revision);
    for at in COMPACTED - 1..=revision {
        let read = async |client: &Client| {
            let answer = client.try_call(RangeRequest { revision: at, ..get_prefix("k") }).await;
            answer.map(|answer| answer.kvs).map_err(|status| status.message().to_owned())
        };
        assert!(read(copy).await == read(original).await, "at {at}");
        assert!(at <= COMPACTED || hash(copy, at).await == hash(original, at).await, "at {at}");
    }
    let mut sides = Vec::new();
    for client in [copy, original] {
        let (mut watch, mut events) = (client.watch(watch_prefix_from("k", COMPACTED)).await, Vec::new());
        while events.last().is_none_or(|last: &(i64, _)| last.0 < revision) {
            events.extend(
                watch.next().await.events.into_iter().map(|it| (it.kv.as_ref().unwrap().mod_revision, it)),
            );
        }
        let mut lease = client.call(time_to_live(LEASE)).await;
        lease.keys.sort();
        sides.push((events, lease.granted_ttl, lease.keys));
    }
    assert!(sides[0] == sides[1]);
}

async fn cross(tools: Release, from: PathBuf, to: PathBuf) {
    println!("{tools:?}");
    let source = plan(from, 1).start().await;
    let original = source[0].client();
    make_history(&original, 1, 80).await;
    original.call(put_leased("k-leased", LEASE)).await;
    original.put("k-large", vec![7; 1 << 20]).await;
    compact_fully(&original, COMPACTED).await;
    let file = save_with(tools, &source[0]).await;
    let status =
        Process::output(Command::new(tools.etcdutl()).args(["snapshot", "status", "-wjson"]).arg(&file))
            .await;
    assert_eq!(serde_json::from_str::<Value>(&status).unwrap()["revision"], original.revision().await);

    let mut target = restored_with(tools, to, 1, &file, &[]).await;
    target.start_all().await;
    let copy = target[0].client();
    assert_same(&copy, &original).await;

    for client in [&copy, &original] {
        client.call(LeaseRevokeRequest { id: LEASE }).await;
        make_history(client, 2, 20).await;
        compact_fully(client, client.revision().await).await;
    }
    target[0].kill();
    target[0].start().await;
    assert_eq!(hash(&target[0].client(), 0).await, hash(&original, 0).await);
}

#[tokio::test]
async fn from_quorate_to_etcd() {
    for release in Release::SINCE_3_5 {
        cross(release, programs::quorate(), release.etcd()).await;
    }
}

#[tokio::test]
async fn from_etcd_to_quorate() {
    for release in Release::SINCE_3_5 {
        cross(release, release.etcd(), programs::quorate()).await;
    }
}

/// From 3.6 on, etcd marks its database as its own release's some time after it has started.
async fn wait_for_storage_version(member: &Member, release: Release) {
    eventually("the storage version", async || {
        let version = member.status().await.storage_version;
        version.starts_with(release.number()).then_some(()).ok_or(version)
    })
    .await;
}

/// The way back under Kubernetes. quorate's snapshots have 3.5's layout, which a newer etcd must make its own.
#[tokio::test]
async fn a_newer_etcd_makes_a_whole_cluster_of_our_snapshot() {
    for release in [Release::V3_6, Release::V3_7] {
        println!("{release:?}");
        let (file, _source) = small_snapshot("value").await;
        let options = ["--bump-revision=1000", "--mark-compacted"];
        let mut cluster = restored_with(release, release.etcd(), 3, &file, &options).await;
        cluster.start_all().await;
        for member in &cluster.members {
            wait_for_storage_version(member, release).await;
        }
        assert_eq!(cluster[0].client().put("later", "value").await, 1003);
        cluster.kill_all();
        cluster.start_all().await;
        let held = cluster[1].client().holdings().await;
        assert_eq!(held.keys.len(), 2);

        cluster.kill_all();
        cluster.members.iter_mut().for_each(|member| member.server = programs::quorate());
        cluster.start_all().await;
        assert_eq!(cluster[2].client().holdings().await, held);
    }
}

#[tokio::test]
async fn an_alarm_survives_both_ways() {
    let source = plan(programs::etcd(), 1).start().await;
    source[0].client().call(grant(600)).await;
    let raise = r#"{"action": "ACTIVATE", "memberID": "5", "alarm": "NOSPACE"}"#;
    let raised = source[0].endpoint.post("/v3/maintenance/alarm", raise).await.json();
    let mut last = source;
    let there_and_back = |release: Release| [(release, programs::quorate()), (release, release.etcd())];
    for (tools, server) in Release::SINCE_3_5.into_iter().flat_map(there_and_back) {
        last = restored_with(tools, server, 1, &save(&last[0]).await, &[]).await;
        last.start_all().await;
        assert_eq!(
            last[0].endpoint.post("/v3/maintenance/alarm", "{}").await.json()["alarms"],
            raised["alarms"]
        );
        assert!(
            last[0].client().try_call(put("k", "")).await.unwrap_err().message().contains("space exceeded")
        );
    }
}

#[tokio::test]
async fn etcd_can_compact_a_deep_tree_of_ours() {
    let source = plan(programs::quorate(), 1).start().await;
    for _ in 0..6 {
        source[0].client().call(txn((0..100).map(|key| put(&format!("k{key}"), [1; 1900]).op()))).await;
    }
    let mut target = restored(programs::etcd(), 1, &save(&source[0]).await, &[]).await;
    target.start_all().await;
    for client in [source[0].client(), target[0].client()] {
        compact_fully(&client, 7).await;
    }
    assert_eq!(hash(&target[0].client(), 0).await, hash(&source[0].client(), 0).await);
}

#[tokio::test]
async fn a_bump_acts_as_in_etcd_and_survives_the_next_snapshot() {
    let (mut file, _source) = small_snapshot("value").await;
    let mut earlier = Vec::new();
    for (release, bumped) in Release::SINCE_3_5.into_iter().zip([1_000_002, 2_000_002, 3_000_002]) {
        let options = ["--bump-revision=1000000", "--mark-compacted"];
        let mut ours = restored_with(release, programs::quorate(), 1, &file, &options).await;
        let mut theirs = restored_with(release, release.etcd(), 1, &file, &options).await;
        tokio::join!(ours.start_all(), theirs.start_all());
        file = save(&ours[0]).await;
        let (client, etcd) = (ours[0].client(), theirs[0].client());
        assert_eq!((client.revision().await, client.value("key").await.unwrap()), (bumped, "value".into()));
        assert_eq!(
            client.watch(watch_prefix_from("k", bumped - 1)).await.next().await.compact_revision,
            bumped
        );
        assert_eq!(hash(&client, 0).await, hash(&etcd, 0).await);
        assert_eq!((client.put("key", "new").await, etcd.put("key", "new").await), (bumped + 1, bumped + 1));
        assert_eq!(hash(&client, 0).await, hash(&etcd, 0).await);
        earlier.push(ours);
    }
}

#[tokio::test]
async fn the_gateway_streams_as_much_as_grpc() {
    let (_, source) = small_snapshot("value").await;
    let first = source[0].client().open(SnapshotRequest {}).await.unwrap().next().await;
    assert_eq!(first.version, source[0].status().await.storage_version);
    let mut lines = source[0].endpoint.stream("POST", "/v3/maintenance/snapshot", "{}").await.unwrap();
    let mut bytes = 0;
    while let Some(line) = lines.next().await {
        bytes += line["result"]["blob"].as_str().unwrap().trim_end_matches('=').len() * 3 / 4;
    }
    assert_eq!(bytes, first.blob.len() + first.remaining_bytes as usize + 32);
    let answer = source[0].endpoint.post("/v3/maintenance/hashkv", "{}").await.json();
    assert_eq!(answer["hash"], hash(&source[0].client(), 0).await.unwrap().0);
}
