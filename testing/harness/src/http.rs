//! HTTP/1.1 requests, each on a connection of its own unless they are made in a [`Session`].

use std::error::Error;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http1};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Endpoint, patiently, ports::loopback};

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{self:?} is not JSON: {error}"))
    }
}

/// A streamed reply with one JSON value a line.
pub struct Lines {
    body: Incoming,
    unread: Vec<u8>,
}

impl Lines {
    /// `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).expect("a line of JSON"));
            }
            let frame = patiently("a line of a streamed reply", self.body.frame()).await?.ok()?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }
}

impl Endpoint {
    pub async fn get(&self, path: &str) -> Reply {
        self.request("GET", path, "").await.unwrap_or_else(|error| panic!("GET {path}: {error}"))
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.request("POST", path, body).await.unwrap_or_else(|error| panic!("POST {path}: {error}"))
    }

    pub async fn request(&self, method: &str, path: &str, body: impl ToString) -> Result<Reply, Failure> {
        self.session().await?.request(method, path, body).await
    }

    pub async fn stream(&self, method: &str, path: &str, body: impl ToString) -> Result<Lines, Failure> {
        let response = self.session().await?.send(method, path, body.to_string()).await?;
        if response.status() != 200 {
            return Err(format!("{method} {path} answered {}", response.status()).into());
        }
        Ok(Lines { body: response.into_body(), unread: Vec::new() })
    }

    pub async fn session(&self) -> Result<Session, Failure> {
        patiently("a connection", async {
            let (sender, connection) = http1::handshake(self.clone().dial("http/1.1").await?).await?;
            tokio::spawn(connection);
            Ok(Session { endpoint: self.clone(), sender: Mutex::new(sender) })
        })
        .await
    }
}

/// One connection, for one request after another.
pub struct Session {
    endpoint: Endpoint,
    sender: Mutex<http1::SendRequest<Full<Bytes>>>,
}

impl Session {
    pub async fn request(&self, method: &str, path: &str, body: impl ToString) -> Result<Reply, Failure> {
        let (head, body) = self.send(method, path, body.to_string()).await?.into_parts();
        let body = patiently(path, body.collect()).await?.to_bytes();
        Ok(Reply { status: head.status.as_u16(), body: String::from_utf8(body.into())? })
    }

    async fn send(&self, method: &str, path: &str, body: String) -> Result<Response<Incoming>, Failure> {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, loopback(self.endpoint.port).to_string())
            .header(header::CONTENT_TYPE, content_type)
            .body(Full::new(Bytes::from(body)))?;
        if let Some(value) = &self.endpoint.authorization {
            request.headers_mut().insert(header::AUTHORIZATION, value.parse()?);
        }
        patiently(path, async {
            let mut sender = self.sender.lock().await;
            sender.ready().await?;
            Ok(sender.send_request(request).await?)
        })
        .await
    }
}
