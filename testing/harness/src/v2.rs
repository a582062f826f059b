//! Requests to the v2 API, which takes forms and answers partly in headers.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use serde_json::Value;

use crate::{Endpoint, patiently, ports::loopback};

#[derive(Debug)]
pub struct V2Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A string if it is not JSON.
    pub body: Value,
}

impl V2Reply {
    pub fn index(&self) -> Option<u64> {
        Some(self.headers.get("x-etcd-index")?.to_str().unwrap().parse().unwrap())
    }
}

impl Endpoint {
    /// `path` follows `/v2/`. The body goes as JSON if it begins with a brace, and otherwise as a form.
    pub async fn v2(&self, method: &str, path: &str, body: &str) -> V2Reply {
        self.v2_as(None, method, path, body).await
    }

    /// `login` is `USER:PASSWORD`.
    pub async fn v2_as(&self, login: Option<&str>, method: &str, path: &str, body: &str) -> V2Reply {
        let content_type =
            if body.starts_with('{') { "application/json" } else { "application/x-www-form-urlencoded" };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("/v2/{path}"))
            .header(header::HOST, loopback(self.port).to_string())
            .header(header::CONTENT_TYPE, content_type);
        if let Some(login) = login {
            request =
                request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let request = request.body(Full::new(Bytes::from(body.to_owned()))).unwrap();
        patiently(path, async {
            let socket = self.clone().dial("http/1.1").await.unwrap();
            let (mut sender, connection) = http1::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await.unwrap().into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let body =
                serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            V2Reply { status: head.status.as_u16(), headers: head.headers, body }
        })
        .await
    }
}
