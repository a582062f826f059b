//! Readiness probes, over HTTP.

use std::{net::Ipv4Addr, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::objects::{list, text};

pub async fn is_ready(container: Value, address: Ipv4Addr) -> bool {
    let Some(probe) = container.get("readinessProbe") else { return true };
    let get = probe.get("httpGet").expect("the test node has only httpGet probes");
    assert_ne!(get["scheme"], "HTTPS", "the test node has only plain probes");
    let named = list(&container["ports"]).iter().find(|port| port["name"] == get["port"]);
    let Some(port) = named.map_or(&get["port"], |port| &port["containerPort"]).as_u64() else { return false };
    let (host, path) = (format!("{address}:{port}"), text(&get["path"]));
    let ask = async {
        let (mut socket, mut head) = (TcpStream::connect(&host).await?, [0; "HTTP/1.1 200".len()]);
        socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
        socket.read_exact(&mut head).await?;
        std::io::Result::Ok(matches!(head, [.., b'2' | b'3', _, _]))
    };
    let limit = Duration::from_secs(probe["timeoutSeconds"].as_u64().unwrap_or(1));
    matches!(timeout(limit, ask).await, Ok(Ok(true)))
}
