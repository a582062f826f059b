//! `--discover`, with one command line for all, in pods whose names and addresses change.

use std::cell::{Cell, RefCell};

use quorate_harness::{READY_LINE, eventually};

use crate::{
    pods::{Pod, PodNetwork, SERVICE, Sidecar},
    programs,
};

const KEYS: &str = "localhost:4001/v2/keys";

async fn add_replica(network: &mut PodNetwork, name: Option<&str>) -> Pod {
    let mut pod = network.add_pod(name).await;
    pod.run_quorate(&["--discover", &format!("dns:{SERVICE}"), "--cluster-size", "3", "--enable-v2"]);
    pod
}

async fn three_replicas(network: &mut PodNetwork) -> Vec<Pod> {
    let mut pods = Vec::new();
    for _ in 0..3 {
        pods.push(add_replica(network, None).await);
    }
    wait_for_voters(&mut pods).await;
    pods
}

/// Until they are the only members, each under its pod's name and address.
async fn wait_for_voters(pods: &mut [Pod]) {
    let mut wanted: Vec<_> = pods.iter().map(|pod| (pod.name.clone(), pod.peer_url(), false)).collect();
    wanted.sort();
    for pod in pods {
        pod.process().wait_for(READY_LINE).await;
        eventually("the members", async || {
            let list = pod.sidecar().curl(&["localhost:2379/v3/cluster/member/list", "-d", "{}"]).await?;
            let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
            let members = list["members"].as_array().unwrap().iter();
            let mut listed: Vec<_> = members
                .map(|it| (text(&it["name"]), text(&it["peerURLs"][0]), it["isLearner"] == true))
                .collect();
            listed.sort();
            if listed == wanted { Ok(()) } else { Err(format!("{listed:?}")) }
        })
        .await;
    }
}

async fn write(client: &Sidecar, key: &str) -> Result<(), String> {
    client.curl(&["-X", "PUT", &format!("{KEYS}/{key}"), "-d", "value=written"]).await.map(drop)
}

async fn assert_holds(client: &Sidecar, keys: &[String]) {
    let listing =
        eventually("a listing", async || client.curl(&[&format!("{KEYS}/?quorum=true")]).await).await;
    let nodes = listing["node"]["nodes"].as_array().unwrap();
    for key in keys {
        assert!(
            nodes.iter().any(|node| node["key"] == format!("/{key}") && node["value"] == "written"),
            "{key} is lost"
        );
    }
}

/// Writes through the pods in turn, and remembers what was acknowledged.
#[derive(Default)]
struct Writer {
    clients: RefCell<Vec<Sidecar>>,
    acknowledged: RefCell<Vec<String>>,
}

impl Writer {
    fn use_pods(&self, pods: &[Pod]) {
        self.clients.replace(pods.iter().map(Pod::sidecar).collect());
    }

    async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let is_over = Cell::new(false);
        let writing = async {
            for number in (0..).take_while(|_| !is_over.get()) {
                let (client, key) =
                    (fastrand::choice(self.clients.borrow().clone()).unwrap(), format!("key-{number}"));
                if write(&client, &key).await.is_ok() {
                    self.acknowledged.borrow_mut().push(key);
                }
            }
        };
        tokio::join!(writing, async { (work.await, is_over.set(true)).0 }).1
    }

    async fn await_a_write(&self) {
        let before = self.acknowledged.borrow().len();
        eventually("a write", async || (self.acknowledged.borrow().len() > before).then_some(()).ok_or(()))
            .await;
    }
}

#[tokio::test]
async fn three_form_a_cluster_and_each_in_turn_is_destroyed_and_replaced_under_writes() {
    let mut network = PodNetwork::start().await;
    let (mut pods, writer) = (three_replicas(&mut network).await, Writer::default());
    write(&pods[0].sidecar(), "my_key").await.unwrap();
    assert_holds(&pods[1].sidecar(), &["my_key".into()]).await;

    writer.use_pods(&pods);
    let replace_all = async {
        for _ in 0..3 {
            writer.await_a_write().await;
            network.destroy(pods.remove(0)).await;
            pods.push(add_replica(&mut network, None).await);
            writer.use_pods(&pods);
            wait_for_voters(&mut pods).await;
        }
    };
    writer.during(replace_all).await;
    let written = [writer.acknowledged.take(), vec!["my_key".into()]].concat();
    for pod in &pods {
        assert_holds(&pod.sidecar(), &written).await;
    }
}

#[tokio::test]
async fn a_spare_forwards_and_a_rollout_that_waits_only_for_readiness_loses_nothing() {
    let mut network = PodNetwork::start().await;
    let (mut pods, writer) = (three_replicas(&mut network).await, Writer::default());
    writer.use_pods(&pods);
    let roll_out = async {
        for _ in 0..3 {
            let spare = add_replica(&mut network, None).await;
            eventually("readiness", async || {
                spare.sidecar().run("curl", &["-sSf", "-m", "1", "localhost:2379/readyz"]).await
            })
            .await;
            eventually("a forwarded write", async || write(&spare.sidecar(), "forwarded").await).await;
            spare.sidecar().run(programs::etcdctl(), &["put", "by", "grpc"]).await.unwrap();
            assert!(!spare.folder.join(format!("{}.quorate/member/identity", spare.name)).exists());
            pods.push(spare);
            let mut old = pods.remove(0);
            writer.use_pods(&pods);
            assert!(old.process().terminate().await.status.success());
            network.destroy(old).await;
        }
    };
    writer.during(roll_out).await;
    wait_for_voters(&mut pods).await;
    assert_holds(&pods[2].sidecar(), &[writer.acknowledged.take(), vec!["forwarded".into()]].concat()).await;
}

#[tokio::test]
async fn replicas_that_keep_their_volumes_find_each_other_at_new_addresses_and_recover_a_lost_majority() {
    let mut network = PodNetwork::start().await;
    let old = three_replicas(&mut network).await;
    write(&old[0].sidecar(), "kept").await.unwrap();
    let (names, mut pods): (Vec<_>, _) = (old.iter().map(|pod| pod.name.clone()).collect(), Vec::new());
    for pod in old {
        network.destroy(pod).await;
    }
    for name in &names {
        pods.push(add_replica(&mut network, Some(name)).await);
    }
    wait_for_voters(&mut pods).await;
    assert_holds(&pods[1].sidecar(), &["kept".into()]).await;

    for pod in pods.split_off(1) {
        network.destroy(pod).await;
    }
    for _ in 0..2 {
        pods.push(add_replica(&mut network, None).await);
    }
    pods[2].process().wait_for("run `quorate recover`").await;
    pods[0].sidecar().run(programs::quorate(), &["recover"]).await.unwrap();
    wait_for_voters(&mut pods).await;
    assert_holds(&pods[2].sidecar(), &["kept".into()]).await;
}

#[tokio::test]
async fn a_process_that_the_dns_does_not_list_gets_no_tunnel_and_no_seat() {
    let mut network = PodNetwork::start().await;
    let mut pods = three_replicas(&mut network).await;
    write(&pods[0].sidecar(), "secret").await.unwrap();
    let mut stranger = network.add_unlisted_pod(None).await;
    stranger.run_quorate(&["--discover", &format!("dns:{SERVICE}"), "--cluster-size", "3", "--enable-v2"]);
    stranger.process().wait_for("must find this replica by --discover").await;
    assert!(stranger.sidecar().curl(&[&format!("{KEYS}/secret")]).await.is_err());
    let port = pods[0].peer_url().replace("http://", "/dev/tcp/").replace(':', "/");
    for header in [r"\1\0".to_owned(), format!(r"\2\0{}", "p".repeat(32))] {
        let dig = format!(r"exec 3<>{port}; printf '\0QRT-TUN{header}' >&3; head -c 1 <&3; true");
        assert_eq!(stranger.sidecar().run("bash", &["-c", &dig]).await.as_deref(), Ok(""));
    }

    let mut old = pods.remove(0);
    assert!(old.process().terminate().await.status.success());
    network.destroy(old).await;
    assert!(!stranger.folder.join(format!("{}.quorate/member/identity", stranger.name)).exists());
    network.list(&stranger);
    pods.push(stranger);
    wait_for_voters(&mut pods).await;
}

#[tokio::test]
async fn a_spare_forwards_a_burst_of_connections() {
    let mut network = PodNetwork::start().await;
    let arguments = ["--discover", &format!("dns:{SERVICE}"), "--cluster-size", "1", "--peer-auto-tls"];
    let mut pods = Vec::new();
    for line in [READY_LINE, "forwards its clients"] {
        let mut pod = network.add_pod(None).await;
        pod.run_quorate(&arguments);
        pod.process().wait_for(line).await;
        pods.push(pod);
    }
    let burst = ["-sSf", "--fail-early", "-Z", "--parallel-immediate", "--parallel-max", "300"];
    pods[1].sidecar().run("curl", &[&burst[..], &["127.0.0.1:2379/version?[1-300]"]].concat()).await.unwrap();
}
