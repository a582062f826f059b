//! The JSON gateway over WebSockets. In base64 `a2V5` is "key" and `bmFtZQ==` "name".

use futures_util::{SinkExt, StreamExt};
use quorate_harness::{Endpoint, patiently};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_tungstenite::{
    WebSocketStream, client_async,
    tungstenite::{ClientRequestBuilder, Message},
};

use crate::{
    api::locks::{grant, queue_becomes},
    support::single_member,
};

struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    /// The library checks the handshake, and that one of `protocols` is chosen if any is offered.
    async fn open(endpoint: &Endpoint, path: &str, protocols: &[&str]) -> Self {
        let request = ClientRequestBuilder::new(format!("ws://localhost{path}").parse().unwrap());
        let request =
            protocols.iter().fold(request, |request, protocol| request.with_sub_protocol(*protocol));
        let connection = TcpStream::connect(("127.0.0.1", endpoint.port)).await.unwrap();
        Self(patiently(path, client_async(request, connection)).await.unwrap().0)
    }

    async fn send(&mut self, request: impl ToString) {
        self.0.send(Message::text(request.to_string())).await.unwrap();
    }

    /// `None` once the server has closed.
    async fn next(&mut self) -> Option<Value> {
        match patiently("a WebSocket message", self.0.next()).await?.ok()? {
            Message::Text(text) => Some(serde_json::from_str(&text).unwrap()),
            Message::Close(_) => None,
            other => panic!("{other:?} is not text"),
        }
    }

    async fn result(&mut self) -> Value {
        self.next().await.unwrap()["result"].take()
    }
}

#[tokio::test]
async fn a_watch_takes_requests_between_its_responses() {
    let (cluster, client) = single_member().await;
    let mut socket = Socket::open(&cluster[0].endpoint, "/v3/watch", &["Bearer", "token"]).await;
    socket.send(json!({"create_request": {"key": "a2V5", "watch_id": 7}})).await;
    assert_eq!(socket.result().await["created"], true);
    client.put("key", "name").await;
    assert_eq!(socket.result().await["events"][0]["kv"]["value"], "bmFtZQ==");

    socket.0.send(Message::Ping("there?".into())).await.unwrap();
    assert_eq!(patiently("a pong", socket.0.next()).await.unwrap().unwrap(), Message::Pong("there?".into()));
    socket.send(r#"{"cancel_request":"#).await;
    socket.send(r#"{"watch_id":7}}"#).await;
    let canceled = socket.result().await;
    assert_eq!((&canceled["watch_id"], &canceled["canceled"]), (&json!("7"), &json!(true)));
}

#[tokio::test]
async fn a_single_call_is_answered_and_closed() {
    let (cluster, _) = single_member().await;
    for (request, field, expected) in [
        (json!({"key": "a2V5"}), "/header/revision", "2"),
        (json!({}), "/message", "etcdserver: key is not provided"),
    ] {
        let mut socket = Socket::open(&cluster[0].endpoint, "/v3beta/kv/put", &[]).await;
        socket.send(request).await;
        assert_eq!(socket.next().await.unwrap().pointer(field).unwrap(), expected);
        assert_eq!(socket.next().await, None);
    }
}

#[tokio::test]
async fn closing_the_socket_cancels_the_call() {
    let (cluster, client) = single_member().await;
    grant(&client, [2]).await;
    client.put("name/1", "").await;
    let mut socket = Socket::open(&cluster[0].endpoint, "/v3/lock/lock", &[]).await;
    socket.send(json!({"name": "bmFtZQ==", "lease": 2})).await;
    queue_becomes(&client, &["name/1", "name/2"]).await;
    drop(socket);
    queue_becomes(&client, &["name/1"]).await;
}

#[tokio::test]
async fn a_message_that_is_too_long_is_refused_before_it_is_read() {
    let (cluster, _) = single_member().await;
    let mut socket = Socket::open(&cluster[0].endpoint, "/v3/watch", &[]).await;
    // The header of a masked text frame of one gigabyte.
    let header = [&[0x81, 0xff][..], &(1u64 << 30).to_be_bytes(), &[0; 4]].concat();
    socket.0.get_mut().write_all(&header).await.unwrap();
    let answer = patiently("a close frame", socket.0.next()).await.unwrap().unwrap();
    assert!(matches!(&answer, Message::Close(Some(frame)) if u16::from(frame.code) == 1009), "{answer:?}");
}
