//! `--cors` and `--host-whitelist`.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::plan;

async fn fetch(port: u16, host: &str, origin: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let request =
        format!("GET /version HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}\r\nConnection: close\r\n\r\n");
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
