//! Clients that can stop anywhere: in the middle of a request, or without reading the answer.

use bytes::{BufMut, Bytes};
use h2::{
    SendStream,
    client::{ResponseFuture, SendRequest},
};
use prost::Message;
use quorate_harness::{Endpoint, Rpc, patiently};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};

pub async fn connect(endpoint: &Endpoint) -> TcpStream {
    TcpStream::connect(("127.0.0.1", endpoint.port)).await.unwrap()
}

/// A member may close before it has read all, so a failure to send is left for the answer to show.
pub async fn send(endpoint: &Endpoint, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = connect(endpoint).await;
    patiently("a member to read", socket.write_all(bytes.as_ref())).await.ok();
    socket
}

/// All that comes until the member closes.
pub async fn rest_of(mut socket: TcpStream) -> String {
    let mut answer = Vec::new();
    patiently("a member to close a connection", socket.read_to_end(&mut answer)).await.ok();
    String::from_utf8_lossy(&answer).into_owned()
}

pub fn head(method: &str, path: &str, body_bytes: usize) -> String {
    format!(
        "{method} {path} HTTP/1.1\r\nconnection: close\r\ncontent-length: {body_bytes}\r\n\
         content-type: application/x-www-form-urlencoded\r\n\r\n"
    )
}

pub fn framed(message: &impl Message) -> Bytes {
    let mut frame = vec![0];
    frame.put_u32(message.encoded_len() as u32);
    message.encode(&mut frame).unwrap();
    frame.into()
}

/// An HTTP/2 connection that takes one KiB of each answer, unless it is read.
pub struct Http2 {
    sender: SendRequest<Bytes>,
    pub connection: JoinHandle<Result<(), h2::Error>>,
}

pub struct Call {
    pub request: SendStream<Bytes>,
    pub response: ResponseFuture,
}

impl Http2 {
    pub async fn open(endpoint: &Endpoint) -> Self {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(1024).initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(connect(endpoint).await).await.unwrap();
        Self { sender, connection: tokio::spawn(connection) }
    }

    pub async fn begin(&self, path: &str, headers: &[(&str, &str)]) -> Call {
        let head =
            http::Request::post(format!("http://localhost{path}")).header("content-type", "application/grpc");
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        self.send_head(head, false).await
    }

    pub async fn get(&self, path: &str) -> Call {
        self.send_head(http::Request::get(format!("http://localhost{path}")), true).await
    }

    pub async fn post(&self, path: &str, body: String) -> Call {
        let mut call = self.send_head(http::Request::post(format!("http://localhost{path}")), false).await;
        call.request.send_data(body.into(), true).unwrap();
        call
    }

    async fn send_head(&self, head: http::request::Builder, is_all: bool) -> Call {
        let mut sender = patiently("a stream", self.sender.clone().ready()).await.unwrap();
        let (response, request) = sender.send_request(head.body(()).unwrap(), is_all).unwrap();
        Call { request, response }
    }

    pub async fn call<R: Rpc>(&self, request: &R) -> Call {
        let mut call = self.begin(R::PATH, &[]).await;
        call.request.send_data(framed(request), true).unwrap();
        call
    }
}

impl Call {
    /// Waits for the headers, and leaves the answer unread. `Err` holds gRPC's code and message.
    pub async fn started(self) -> Result<http::Response<h2::RecvStream>, String> {
        let response = patiently("an answer", self.response).await.unwrap();
        let header = |name| Some(response.headers().get(name)?.to_str().unwrap());
        match header("grpc-status").zip(header("grpc-message")) {
            Some((code, message)) => Err(format!("{code} {message}")),
            None => Ok(response),
        }
    }
}

/// A put in frames written by hand, since no library sends every `authority`. It panics if the call is reset.
async fn put_with_authority(socket: &mut TcpStream, stream: u32, authority: &str, key: &str) {
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/etcdserverpb.KV/Put"),
        (":authority", authority),
        ("content-type", "application/grpc"),
    ];
    let (mut bytes, mut block) = (Vec::new(), Vec::new());
    if stream == 1 {
        bytes = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, &[])].concat();
        // Each enters the table, by which later calls name it.
        for (name, value) in headers {
            block.extend(
                [&[0x40, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat(),
            );
        }
    } else {
        block.extend((62..62 + headers.len() as u8).rev().map(|index| 0x80 | index));
    }
    bytes.extend(frame(1, 4, stream, &block));
    bytes.extend(frame(0, 1, stream, &framed(&quorate_harness::request::put(key, "odd"))));
    socket.write_all(&bytes).await.unwrap();
    loop {
        let mut head = [0; 9];
        patiently("a frame", socket.read_exact(&mut head)).await.unwrap();
        socket
            .read_exact(&mut vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize])
            .await
            .unwrap();
        match (head[3], head[4] & 1) {
            (1, 1) => return,
            (3 | 7, _) => panic!("the call with the authority {authority:?} has been reset"),
            _ => {}
        }
    }
}

/// As gRPC's C core, etcdctl 3.4 and etcd's client 3.5.0 send them.
const ODD_AUTHORITIES: [&str; 5] =
    ["a:2379,b:2379", "run%2Fetcd.sock", "/run/etcd.sock", "#initially=[127.0.0.1:2379;[::1]:2379]", ""];

pub async fn assert_serves_any_authority(endpoint: &Endpoint) {
    for (number, authority) in ODD_AUTHORITIES.into_iter().enumerate() {
        let mut socket = connect(endpoint).await;
        for stream in [1, 3] {
            let key = format!("{number}-{stream}");
            put_with_authority(&mut socket, stream, authority, &key).await;
            assert_eq!(quorate_harness::Client::new(endpoint).value(&key).await.as_deref(), Some("odd"));
        }
    }
}
