//! `--discovery-srv`, in namespaces of the test's own, where its DNS server is the only one to be reached.

use std::{env, fs, net::UdpSocket, process::Command, thread};

use quorate_harness::{Authority, Client, Endpoint, Plan, Ports, Process};

use crate::programs::{self, tool};

const INSIDE: &str = "QUORATE_TEST_HAS_OWN_RESOLVER";

fn plan(size: u16) -> Plan {
    Plan::new(programs::quorate(), size)
}

/// Runs the calling test again, with only loopback, and with that as its resolver.
async fn run_inside_namespaces() {
    let folder = tempfile::tempdir().unwrap();
    let configuration = folder.path().join("resolv.conf");
    fs::write(&configuration, "nameserver 127.0.0.1\n").unwrap();
    let script = r#"ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--mount", "sh", "-c", script]).arg(configuration);
    command.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    let printed = Process::output(command.env(INSIDE, "1")).await;
    assert!(printed.contains("1 passed"), "{printed}");
}

/// Each record is a name and a port of `localhost`. No other name exists, but for that one.
fn serve_dns(records: Vec<(&'static str, u16)>) {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut query) {
            let name_end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap() + 1;
            let is_asked = |name: &str| query[12..name_end].eq_ignore_ascii_case(&labels(name));
            let ports =
                Vec::from_iter(records.iter().filter(|(name, _)| is_asked(name)).map(|(_, port)| *port));
            let (flags, target) = (if ports.is_empty() { 0x8583 } else { 0x8580 }, labels("localhost"));
            // etcd asks for its address, whatever /etc/hosts says.
            let is_for_address = is_asked("localhost") && query[name_end..name_end + 2] == [0, 1];
            let (flags, count) = if is_for_address { (0x8580, 1) } else { (flags, ports.len() as u16) };
            let mut answer = query[..2].to_vec();
            answer.extend([flags, 1, count, 0, 0].map(u16::to_be_bytes).concat());
            answer.extend(&query[12..name_end + 4]);
            if is_for_address {
                answer.extend([0xc00c, 1, 1, 0, 60, 4, 0x7f00, 1].map(u16::to_be_bytes).concat());
            }
            for port in ports {
                // The question's name, SRV, IN, a TTL in two halves, the length, the priority and the weight.
                let fields = [0xc00c, 33, 1, 0, 60, 6 + target.len() as u16, 0, 0, port];
                answer.extend(fields.map(u16::to_be_bytes).concat());
                answer.extend(&target);
            }
            socket.send_to(&answer, asker).unwrap();
        }
    });
}

fn labels(name: &str) -> Vec<u8> {
    let labels = name.split('.').chain([""]);
    labels.flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat()).collect()
}

#[tokio::test]
async fn the_gateway_the_proxy_and_commands_start_from_srv_records() {
    if env::var_os(INSIDE).is_none() {
        return run_inside_namespaces().await;
    }
    let authority = Authority::new("ours");
    let credentials = authority.issue("client");
    let (plain, mut secure) = (plan(1).start().await, plan(1).https(&credentials).lay_out());
    secure[0].set_credentials(&authority.issue("member"));
    secure.start_all().await;
    plain[0].client().put("cluster", "plain").await;
    secure[0].client().put("cluster", "secure").await;
    serve_dns(vec![
        ("_etcd-client-ssl._tcp.quorate.test", 1),
        ("_etcd-client-ssl._tcp.quorate.test", secure[0].endpoint.port),
        ("_etcd-client._tcp.quorate.test", plain[0].endpoint.port),
        ("_etcd-client-blue._tcp.quorate.test", plain[0].endpoint.port),
    ]);

    let ports = Ports::reserve(2);
    let (over_tls, in_the_clear) =
        (Endpoint::mutual_tls(ports.get(0), &credentials), Endpoint::plain(ports.get(1)));
    for (command, ready, endpoint, found) in [
        ("gateway", "ready to proxy", over_tls, "secure"),
        ("grpc-proxy --discovery-srv-name=blue", "started gRPC proxy", in_the_clear, "plain"),
    ] {
        let flags = format!(
            "--discovery-srv=quorate.test --insecure-discovery --listen-addr=127.0.0.1:{}",
            endpoint.port
        );
        let line = format!("{command} start {flags}");
        let mut process = tool().spawn(&Vec::from_iter(line.split(' ')), &plain.folder().join(found));
        process.wait_for(ready).await;
        assert_eq!(Client::new(&endpoint).value("cluster").await.as_deref(), Some(found));
    }

    for (name, complaint) in [
        ("blue", "add --insecure-discovery"),
        ("red", "_etcd-client-ssl-red._tcp.quorate.test has no SRV record"),
    ] {
        let arguments = ["gateway", "start", "--discovery-srv=quorate.test", "--discovery-srv-name", name];
        tool().fail(&arguments, complaint).await;
    }

    let tool =
        tool().with("ETCDCTL_DISCOVERY_SRV", "quorate.test").with("ETCDCTL_DISCOVERY_SRV_NAME", "blue");
    assert_eq!(tool.json(&["history", "cluster"]).await[0]["value_bytes"], "plain".len());
    tool.fail(&["status", "--insecure-discovery=false"], "only members without TLS").await;
}

#[tokio::test]
async fn founders_find_each_other_in_srv_records_and_get_etcds_ids() {
    if env::var_os(INSIDE).is_none() {
        return run_inside_namespaces().await;
    }
    let mut cluster = plan(4).flag("discovery-srv", "quorate.test").lay_out();
    let port =
        |member: &quorate_harness::Member| member.peer_url.rsplit(':').next().unwrap().parse().unwrap();
    serve_dns(
        cluster.members[..3].iter().map(|member| ("_etcd-server._tcp.quorate.test", port(member))).collect(),
    );
    let mut ids = Vec::new();
    for server in [programs::etcd(), programs::quorate()] {
        for member in &mut cluster.members {
            member.flags.remove("initial-cluster");
            member.set_flag("initial-advertise-peer-urls", member.peer_url.replace("127.0.0.1", "localhost"));
            member.server.clone_from(&server);
        }
        cluster.start(0..3).await;
        let header = cluster[1].status().await.header.unwrap();
        ids.push((header.cluster_id, header.member_id));
        cluster.kill(0..3);
        (0..3).for_each(|index| cluster[index].wipe());
    }
    assert_eq!(ids[0], ids[1]);
    assert!(cluster[3].spawn().finish().await.stderr.contains("cannot find local etcd member"));
}
