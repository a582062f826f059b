//! etcd's own command-line client.

use std::process::Command;

use quorate_harness::{Cluster, Plan, Process};
use serde_json::Value;

use crate::programs::{self, Release};

fn command(cluster: &Cluster, arguments: &str) -> Command {
    let endpoints: Vec<_> = cluster.members.iter().map(|member| member.endpoint.url()).collect();
    let mut command = Command::new(programs::etcdctl());
    command
        .arg(format!("--endpoints={}", endpoints.join(",")))
        .args(["--dial-timeout=30s", "--command-timeout=30s"]);
    command.args(arguments.split(' '));
    command
}

async fn etcdctl(cluster: &Cluster, arguments: &str) -> String {
    Process::output(&mut command(cluster, arguments)).await
}

async fn cluster() -> Cluster {
    Plan::new(programs::quorate(), 3).start().await
}

#[tokio::test]
async fn put_get_txn_and_watch() {
    let cluster = cluster().await;
    let folder = tempfile::tempdir().unwrap();
    let mut watch =
        Process::spawn(&mut command(&cluster, "watch --prefix --rev=2 fruit/"), &folder.path().join("watch"));

    assert_eq!(etcdctl(&cluster, "put fruit/a apple").await, "OK\n");
    assert_eq!(etcdctl(&cluster, "put fruit/a apricot --prev-kv").await, "OK\nfruit/a\napple\n");
    assert_eq!(etcdctl(&cluster, "get fruit/a --rev=2").await, "fruit/a\napple\n");

    // A txn is read from standard input: conditions, then each branch, each ended by an empty line.
    let script = "value(\"fruit/a\") = \"apricot\"\n\nput fruit/b banana\n\nget fruit/a\n\n";
    let txn = command(&cluster, "txn");
    let mut pipeline = Command::new("sh");
    pipeline.args(["-c", r#"printf %s "$0" | "$@""#, script]).arg(txn.get_program()).args(txn.get_args());
    assert_eq!(Process::output(&mut pipeline).await, "SUCCESS\n\nOK\n");

    assert_eq!(etcdctl(&cluster, "get --prefix fruit/").await, "fruit/a\napricot\nfruit/b\nbanana\n");
    assert_eq!(etcdctl(&cluster, "del fruit/a").await, "1\n");
    watch.wait_for("DELETE\nfruit/a\n\n").await;
    assert_eq!(
        watch.stdout(),
        "PUT\nfruit/a\napple\nPUT\nfruit/a\napricot\nPUT\nfruit/b\nbanana\nDELETE\nfruit/a\n\n"
    );
    assert_eq!(etcdctl(&cluster, "compact 5").await, "compacted revision 5\n");
}

#[tokio::test]
async fn leases() {
    let cluster = cluster().await;
    let granted = etcdctl(&cluster, "lease grant 600").await;
    let id = granted.split(' ').nth(1).unwrap();
    assert_eq!(granted, format!("lease {id} granted with TTL(600s)\n"));
    etcdctl(&cluster, &format!("put key value --lease={id}")).await;

    assert_eq!(etcdctl(&cluster, "lease list").await, format!("found 1 leases\n{id}\n"));
    let state = etcdctl(&cluster, &format!("lease timetolive {id} --keys")).await;
    assert!(state.contains("granted with TTL(600s)") && state.contains("attached keys([key])"), "{state}");
    let renewed = etcdctl(&cluster, &format!("lease keep-alive --once {id}")).await;
    assert_eq!(renewed, format!("lease {id} keepalived with TTL(600)\n"));
    assert_eq!(etcdctl(&cluster, &format!("lease revoke {id}")).await, format!("lease {id} revoked\n"));
    assert_eq!(etcdctl(&cluster, "get key").await, "");
}

#[tokio::test]
async fn member_list_and_endpoint_status() {
    let mut cluster = cluster().await;
    let leader = cluster.leader().await;
    let list = etcdctl(&cluster, "member list").await;
    let statuses: Vec<Value> =
        serde_json::from_str(&etcdctl(&cluster, "endpoint status -w json").await).unwrap();
    assert_eq!((list.lines().count(), statuses.len()), (3, 3));

    for (index, member) in cluster.members.iter().enumerate() {
        let url = member.endpoint.url();
        let status = &statuses.iter().find(|entry| entry["Endpoint"] == url).unwrap()["Status"];
        let id = status["header"]["member_id"].as_u64().unwrap();
        assert_eq!(status["leader"] == id, index == leader, "{status}");
        let line = format!("{id:x}, started, {}, {}, {url}, false", member.name, member.peer_url);
        assert!(list.lines().any(|listed| listed == line), "`{line}` is not in:\n{list}");
    }
}

/// Each line is run by both programs on one store, between the same two writes. Revisions then differ, so digits are left
/// out of the comparison where the line writes.
async fn assert_prints_as_etcdctl(server: std::path::PathBuf) {
    let cluster = programs::plan(server, 1).start().await;
    let (client, tool) = (cluster[0].client(), programs::tool().on(&cluster));
    let lease = client.call(quorate_harness::request::grant(600)).await.id;
    client.call(quorate_harness::request::put_leased("b", lease)).await;
    client.put("c", "\"é\"\\\t\n\x01\u{202e}").await;
    let compare = async |line: &str, writes: bool| {
        let mut printed = Vec::new();
        for program in [Release::V3_6.etcdctl(), programs::quorate()] {
            if writes {
                client.put("a/1", "one").await;
                client.put("a/2", "").await;
            }
            let mut command = Command::new(program);
            command.args(line.split(' ')).args(["--dial-timeout=30s", "--command-timeout=30s"]);
            let text = Process::output(command.env("ETCDCTL_ENDPOINTS", &cluster.urls()[0])).await;
            let is_volatile = |letter: char| writes && line.contains("-w") && letter.is_ascii_digit();
            printed.push(text.replace(is_volatile, ""));
        }
        assert_eq!(printed[1], printed[0], "{line}");
    };
    for form in ["", " -w json", " -w fields"] {
        let leased = format!("put a/1 new --lease={lease:x}");
        for line in [
            "put a/1 new",
            "put a/1 new --prev-kv",
            "put a/2 --ignore-value",
            &leased,
            "del a/ --prefix --prev-kv",
            "del none",
        ] {
            compare(&format!("{line}{form}"), true).await;
        }
        for line in [
            "get b",
            "get none",
            "get a/ --prefix --limit=1",
            "get a c --keys-only",
            "get --from-key b --order=descend --sort-by=MODIFY",
            "get --from-key a --rev=3 --consistency=s",
            "get --from-key a --min-mod-rev=3 --max-create-rev=3",
            "member list",
        ] {
            compare(&format!("{line}{form}"), false).await;
        }
    }
    for line in [
        "get c --hex",
        "get c --print-value-only",
        "get --from-key a --count-only -w fields",
        "member list -w table",
    ] {
        compare(line, false).await;
    }
    tool.fail(&["del", "a", "z"], "add --range").await;
    let then = client.revision().await;
    assert_eq!(tool.succeed(&["del", "b", "z", "--range"]).await, "2\n");
    tool.succeed(&["rewind", "--prefix=", &format!("--revision={then}"), "--apply"]).await;
    assert_eq!(tool.succeed(&["get", "--from-key", "b", "--count-only"]).await, "2\n");
}

#[tokio::test]
async fn quorates_own_commands_print_the_same() {
    assert_prints_as_etcdctl(programs::quorate()).await;
}

#[tokio::test]
async fn quorates_own_commands_print_the_same_on_etcd() {
    assert_prints_as_etcdctl(programs::etcd()).await;
}
