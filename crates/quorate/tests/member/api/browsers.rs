//! `--cors` and `--host-whitelist`, and who may make the status page's calls.

use quorate_harness::{Authority, Endpoint};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::{
    client_async,
    tungstenite::{Error, client::IntoClientRequest},
};

use crate::support::plan;

async fn fetch(port: u16, host: &str, origin: &str) -> String {
    send(port, "GET /version", host, origin).await
}

async fn send(port: u16, start: &str, host: &str, origin: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let body = r#"{"key": "a2V5"}"#;
    let (head, length) = (format!("{start} HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}"), body.len());
    let request = format!("{head}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn no_page_of_another_site_reaches_any_route() {
    let plan = || plan(1).flag("enable-v2", true);
    for cluster in [plan().start().await, plan().flag("cors", "https://app.example").start().await] {
        let member = &cluster[0];
        let (client, peer) =
            (member.endpoint.port, member.peer_url.rsplit(':').next().unwrap().parse().unwrap());
        for (host, origin, status) in
            [("localhost", "https://other.example", 403), ("rebound.example", "http://rebound.example", 421)]
        {
            for (port, start) in [
                (client, "POST /v3/kv/put"),
                (client, "PUT /v2/keys/key"),
                (client, "POST /ui/api/Overview"),
                (member.probes.port, "GET /metrics"),
                (peer, "GET /members"),
            ] {
                let refusal = send(port, start, host, origin).await;
                assert!(refusal.starts_with(&format!("HTTP/1.1 {status}")), "{start}: {refusal}");
            }
            let mut request = format!("ws://{host}/v3/kv/range").into_client_request().unwrap();
            request.headers_mut().insert("origin", origin.parse().unwrap());
            request.headers_mut().insert("user-agent", "Mozilla/5.0".parse().unwrap());
            let refusal =
                client_async(request, TcpStream::connect(("127.0.0.1", client)).await.unwrap()).await;
            assert!(matches!(refusal, Err(Error::Http(response)) if response.status() == status));
        }
        assert_eq!(member.client().revision().await, 1);
        assert!(
            send(client, "POST /v3/kv/put", "localhost", "http://localhost")
                .await
                .starts_with("HTTP/1.1 200")
        );
    }
}

#[tokio::test]
async fn only_listed_hosts_are_served_and_only_listed_origins_are_allowed() {
    let cluster =
        plan(1).flag("cors", "https://app.example").flag("host-whitelist", "store.example").start().await;
    let port = cluster[0].endpoint.port;

    let allowed = fetch(port, "store.example:2379", "https://app.example").await;
    assert!(allowed.starts_with("HTTP/1.1 200"), "{allowed}");
    assert!(allowed.contains("access-control-allow-origin: https://app.example\r\n"), "{allowed}");

    let other_origin = fetch(port, "store.example", "https://other.example").await;
    assert!(
        other_origin.starts_with("HTTP/1.1 403") && !other_origin.contains("access-control"),
        "{other_origin}"
    );

    let other_host = fetch(port, "rebound.example", "https://app.example").await;
    assert!(other_host.starts_with("HTTP/1.1 421") && !other_host.contains("etcdserver"), "{other_host}");
}

#[tokio::test]
async fn the_status_page_is_for_listed_hosts_and_answers_no_other_site() {
    let cluster = plan(1).flag("host-whitelist", "store.example").flag("cors", "*").start().await;
    let ask = async |start, host| send(cluster[0].endpoint.port, start, host, "https://other.example").await;
    let page = ask("GET /ui/", "store.example").await;
    assert!(
        page.contains("default-src 'none'") && page.contains("<title>") && !page.contains("access-control"),
        "{page}"
    );
    assert!(ask("HEAD /ui/", "store.example").await.starts_with("HTTP/1.1 200"));
    assert!(ask("GET /ui/", "rebound.example").await.starts_with("HTTP/1.1 421"));
    for start in ["POST /ui/api/Overview", "OPTIONS /ui/api/Overview", "GET /ui/../Cargo.toml"] {
        let refusal = ask(start, "store.example").await;
        assert!(refusal.starts_with("HTTP/1.1 404") && !refusal.contains("access-control"), "{refusal}");
    }
}

#[tokio::test]
async fn the_status_page_takes_a_certificate_as_the_user() {
    let authority = Authority::new("ours");
    let mut cluster = plan(1).https(&authority.issue("root")).lay_out();
    cluster[0].set_credentials(&authority.issue("member"));
    cluster.start_all().await;
    cluster[0].client().put("key", "x").await;
    cluster[0].client().enable_auth().await;
    let stranger = Endpoint::mutual_tls(cluster[0].endpoint.port, &authority.issue("stranger"));
    let history = async |endpoint: &Endpoint| endpoint.post("/ui/api/History", r#"{"key": "a2V5"}"#).await;
    assert_eq!(history(&cluster[0].endpoint).await.json()["rows"][0]["client"]["certificate"], "root");
    assert_eq!(history(&stranger).await.status, 403);
    assert_eq!(cluster[0].endpoint.post("/ui/api/Put", r#"{"key": "a2V5"}"#).await.status, 404);
}
