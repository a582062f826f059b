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
