//! `--cors` and `--host-whitelist`, and who may make the status page's calls.

use quorate_harness::{Authority, Endpoint};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::plan;

async fn fetch(port: u16, host: &str, origin: &str) -> String {
    send(port, "GET /version", host, origin).await
}

async fn send(port: u16, start: &str, host: &str, origin: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let request =
        format!("{start} HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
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
        other_origin.starts_with("HTTP/1.1 200") && !other_origin.contains("access-control"),
        "{other_origin}"
    );

    let other_host = fetch(port, "rebound.example", "https://app.example").await;
    assert!(other_host.starts_with("HTTP/1.1 421") && !other_host.contains("etcdserver"), "{other_host}");
}

#[tokio::test]
async fn the_status_page_is_for_listed_hosts_and_answers_no_other_site() {
    let cluster = plan(1).flag("host-whitelist", "store.example").start().await;
    let ask = async |start, host| send(cluster[0].endpoint.port, start, host, "https://other.example").await;
    let page = ask("GET /ui/", "store.example").await;
    assert!(
        page.contains("default-src 'none'") && page.contains("<title>") && !page.contains("access-control"),
        "{page}"
    );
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
