//! `quorate grpc-proxy start`: a gateway that ends its clients' TLS and passes on their calls.

use std::fs;

use quorate_harness::{
    Authority, Client, Cluster, Code, Credentials, Endpoint, Gateway, Ports, Process, eventually, request,
};
use quorate_proto::etcdserverpb::{MemberAddRequest, MemberListRequest, MemberRemoveRequest};
use serde_json::json;

use crate::support::{MIB, assert_refused, describe, listed_id, noise, plan, quorate, sample, seed_of};

struct Proxy {
    port: u16,
    process: Process,
    _ports: Ports,
}

impl Proxy {
    /// It is told of the first member alone.
    async fn start(cluster: &Cluster, flags: &str) -> Self {
        let ports = Ports::reserve(1);
        let (port, url) = (ports.get(0), cluster[0].endpoint.url());
        let line = format!("grpc-proxy start --listen-addr=127.0.0.1:{port} --endpoints={url} {flags}");
        let logs = cluster.folder().join(format!("proxy-{port}"));
        let mut process = quorate().spawn(&Vec::from_iter(line.split_whitespace()), &logs);
        process.wait_for("started gRPC proxy").await;
        Self { port, process, _ports: ports }
    }

    fn client(&self) -> Client {
        Client::new(&Endpoint::plain(self.port))
    }

    async fn wait_for_member(&mut self, url: &str) {
        self.process.wait_for(&format!(r#""a member is serving","endpoint":"{url}""#)).await;
    }
}

fn calling_as(Credentials { authority, certificate, key }: &Credentials) -> String {
    format!("--cacert={} --cert={} --key={}", authority.display(), certificate.display(), key.display())
}

fn serving_as(credentials: &Credentials) -> String {
    Gateway::flags_for(credentials).join(" ")
}

async fn secure_member(authority: &Authority) -> Cluster {
    let mut cluster = plan(1).https(&authority.issue("client")).lay_out();
    cluster[0].set_credentials(&authority.issue("member"));
    cluster.start_all().await;
    cluster
}

#[tokio::test]
async fn calls_streams_and_refusals_pass_through() {
    let cluster = plan(1).start().await;
    let mut proxy = Proxy::start(&cluster, "--namespace= --resolver-ttl=0 --max-send-bytes 1").await;
    assert!(proxy.process.stderr().contains("ignoring --max-send-bytes"));
    let client = proxy.client();
    let mut watch = client.watch(request::watch_prefix("key")).await;
    client.put("key", noise(1, MIB)).await;
    assert!(client.call(request::get("key")).await.kvs[0].value == noise(1, MIB));
    assert_eq!(describe(&watch.events(1).await), ["PUT key@2"]);
    watch.send(request::cancel_watch(0));
    assert!(watch.next().await.canceled);
    let nameless = client.try_call(request::put("", "")).await;
    assert_refused(nameless, Code::InvalidArgument, "etcdserver: key is not provided");
    assert!(proxy.process.terminate().await.status.success());
}

#[tokio::test]
async fn a_watch_that_its_client_drops_ends_at_the_member() {
    let cluster = plan(1).start().await;
    let proxy = Proxy::start(&cluster, "").await;
    let (client, plain) = (proxy.client(), Endpoint::plain(proxy.port));
    let wait_for_watchers = async |count: f64| {
        eventually("the count of watchers", async || {
            let page = plain.get("/metrics").await.body;
            let now = sample(&page, "etcd_debugging_mvcc_watcher_total");
            if now == count { Ok(()) } else { Err(now) }
        })
        .await;
    };
    let watch = client.watch(request::watch_prefix("key")).await;
    wait_for_watchers(1.0).await;
    drop(watch);
    wait_for_watchers(0.0).await;
    assert_eq!(client.put("key", "value").await, 2);
}

#[tokio::test]
async fn the_member_list_names_the_proxy_unless_it_advertises_nothing() {
    let cluster = plan(1).start().await;
    for (advertised, listed) in [("127.0.0.1:1", "127.0.0.1:1"), ("", &cluster[0].endpoint.url())] {
        let proxy = Proxy::start(&cluster, &format!("--advertise-client-url={advertised}")).await;
        let members = proxy.client().call(MemberListRequest::default()).await.members;
        assert_eq!(Vec::from_iter(members.iter().flat_map(|member| &member.client_ur_ls)), [listed]);
    }
}

#[tokio::test]
async fn each_side_has_its_own_tls() {
    let (inner, outer) = (Authority::new("inner"), Authority::new("outer"));
    let cluster = secure_member(&inner).await;
    let flags = format!("{} {}", calling_as(&inner.issue("")), serving_as(&outer.issue("proxy")));
    let proxy = Proxy::start(&cluster, &flags).await;
    let admitted = Endpoint::mutual_tls(proxy.port, &outer.issue("client"));
    Client::new(&admitted).put("key", "one").await;
    assert_eq!(admitted.get("/proxy/health").await.json()["health"], "true");

    let of_the_members = Credentials { authority: outer.certificate(), ..inner.issue("other") };
    for (who, endpoint) in [
        ("plain text", Endpoint::plain(proxy.port)),
        ("no certificate", Endpoint::tls(proxy.port, &outer.certificate())),
        ("a certificate for the members", Endpoint::mutual_tls(proxy.port, &of_the_members)),
    ] {
        assert!(Client::new(&endpoint).try_call(request::put("key", who)).await.is_err(), "{who}");
    }
    assert_eq!(cluster[0].client().value("key").await.as_deref(), Some("one"));
}

#[tokio::test]
async fn a_member_of_an_unknown_authority_is_used_only_if_checks_are_off() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let cluster = secure_member(&theirs).await;
    let flags = calling_as(&Credentials { authority: ours.certificate(), ..theirs.issue("") });
    let strict = Proxy::start(&cluster, &flags).await;
    assert_eq!(strict.client().try_call(request::get("key")).await.unwrap_err().code(), Code::Unavailable);
    let lax = Proxy::start(&cluster, &format!("{flags} --insecure-skip-tls-verify")).await;
    assert_eq!(lax.client().put("key", "value").await, 2);
}

#[tokio::test]
async fn it_makes_its_own_certificate() {
    let cluster = plan(1).start().await;
    let proxy =
        Proxy::start(&cluster, &format!("--auto-tls --data-dir={}", cluster.folder().display())).await;
    let pinned = Endpoint::tls(proxy.port, &cluster.folder().join("fixtures/client/cert.pem"));
    assert_eq!(Client::new(&pinned).put("key", "value").await, 2);
}

#[tokio::test]
async fn clients_act_as_themselves_even_once_its_certificate_is_swapped_for_roots() {
    let authority = Authority::new("ours");
    let cluster = secure_member(&authority).await;
    cluster[0].client().enable_auth().await;
    let (nameless, root) = (authority.issue(""), authority.issue("root"));
    let mut proxy = Proxy::start(&cluster, &calling_as(&nameless)).await;
    assert_eq!(proxy.client().log_in("root").await.put("key", "value").await, 2);
    assert_eq!(Endpoint::plain(proxy.port).get("/health").await.status, 200);

    fs::copy(root.certificate, nameless.certificate).unwrap();
    fs::copy(root.key, nameless.key).unwrap();
    let anonymous = proxy.client().try_call(request::get("key")).await;
    assert_refused(anonymous, Code::InvalidArgument, "etcdserver: user name is empty");
    proxy.process.wait_for("cert has non empty Common Name (root)").await;
}

#[tokio::test]
async fn it_leaves_a_frozen_member_and_tells_open_streams() {
    let mut cluster = plan(3).start().await;
    let mut proxy = Proxy::start(&cluster, "").await;
    let mut ids = Vec::new();
    for index in 0..3 {
        proxy.wait_for_member(&cluster[index].endpoint.url()).await;
        ids.push(listed_id(&cluster, index).await);
    }
    let client = proxy.client();
    let mut watch = client.watch(request::watch_prefix("quiet")).await;
    let frozen = client.call(request::get("key")).await.header.unwrap().member_id;
    cluster[ids.iter().position(|id| *id == frozen).unwrap()].process().pause();
    assert_eq!(watch.try_next().await.unwrap_err().code(), Code::Unavailable);
    let put = eventually("a write", async || client.try_call(request::put("key", "value")).await).await;
    assert_ne!(put.header.unwrap().member_id, frozen);
}

#[tokio::test]
async fn it_outlasts_the_only_member_that_it_was_given() {
    let mut cluster = seed_of(2).await;
    let mut proxy = Proxy::start(&cluster, "").await;
    let client = proxy.client();
    client.call(MemberAddRequest { peer_ur_ls: vec![cluster[1].peer_url.clone()], is_learner: false }).await;
    cluster[1].start().await;
    proxy.wait_for_member(&cluster[1].endpoint.url()).await;
    let (first, second) = (listed_id(&cluster, 0).await, listed_id(&cluster, 1).await);
    cluster[1].client().call(MemberRemoveRequest { id: first }).await;
    cluster[0].process().finish().await;
    let put = eventually("a write", async || client.try_call(request::put("key", "value")).await).await;
    assert_eq!(put.header.unwrap().member_id, second);
    cluster[1].process().wait_for(&format!("{second:x} became leader")).await;
}

#[tokio::test]
async fn its_pages_follow_the_cluster_and_hold_no_api() {
    let (mut cluster, ports) = (plan(1).start().await, Ports::reserve(1));
    let (client_port, metrics) = (cluster[0].endpoint.clone(), Endpoint::plain(ports.get(0)));
    let proxy = Proxy::start(&cluster, &format!("--metrics-addr={}", metrics.url())).await;
    let (plain, range) = (Endpoint::plain(proxy.port), json!({"key": "a2V5"}));
    assert_eq!(metrics.get("/health").await.json()["health"], "true");
    assert!(Client::new(&metrics).try_call(request::get("key")).await.is_err());
    assert_eq!(client_port.post("/v3/kv/range", &range).await.status, 200);
    assert_eq!(plain.post("/v3/kv/range", &range).await.status, 404);

    let client = proxy.client();
    let mut watch = client.watch(request::watch_prefix("quiet")).await;
    cluster[0].kill();
    assert_eq!(watch.try_next().await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(client.try_call(request::get("key")).await.unwrap_err().code(), Code::Unavailable);
    eventually("bad health", async || {
        let reply = plain.get("/proxy/health").await;
        if reply.status == 503 && reply.json()["health"] == "false" { Ok(()) } else { Err(reply) }
    })
    .await;
    cluster[0].start().await;
    eventually("a write", async || client.try_call(request::put("key", "value")).await).await;
}

#[tokio::test]
async fn flags_that_cannot_work_are_refused() {
    let authority = Authority::new("ours");
    let named = authority.issue("somebody");
    for (flags, complaint) in [
        ("--namespace=a/", "--namespace is not supported; remove it"),
        ("--experimental-leasing-prefix a/", "--experimental-leasing-prefix is not supported"),
        ("--experimental-serializable-ordering", "--experimental-serializable-ordering is not supported"),
        ("--resolver-prefix=a/ --resolver-ttl=60", "--resolver-prefix is not supported"),
        (&calling_as(&named), "cert has non empty Common Name (somebody)"),
        (&format!("--trusted-ca-file={}", named.authority.display()), "needs --cert-file"),
        (&format!("{} --listen-addr=http://127.0.0.1:0", serving_as(&named)), "has no TLS"),
        ("--listen-cipher-suites=NONE", "in --listen-cipher-suites"),
        ("--tls-min-version=TLS1.3 --tls-max-version=TLS1.2", "above --tls-max-version"),
        ("--tls-min-version=TLS1.1", "give TLS1.2 or TLS1.3"),
        ("--listen-addr=127.0.0.1:1", "own address"),
    ] {
        let line = format!("grpc-proxy start --endpoints=127.0.0.1:1 {flags}");
        quorate().fail(&Vec::from_iter(line.split(' ')), complaint).await;
    }
}

#[tokio::test]
async fn it_serves_any_authority() {
    let cluster = plan(1).start().await;
    let mut proxy = Proxy::start(&cluster, "").await;
    proxy.wait_for_member(&cluster[0].endpoint.url()).await;
    crate::wire::assert_serves_any_authority(&Endpoint::plain(proxy.port)).await;
}
