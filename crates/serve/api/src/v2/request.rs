//! Reading a request's method, type and body.

use bytes::Bytes;
use http::request::Parts;
use serde_json::Value;

use super::error::Error;
use crate::{
    http::BodyReader,
    limits::Ticket,
    message::INLINE_BYTES,
    status::{Code, Status},
};

/// etcd's limit on a form. Its `--max-request-bytes` does not apply to v2 either.
const LONGEST_BODY_BYTES: usize = 10 << 20;

/// `methods` is written as in an `Allow` header.
pub(super) fn allow(head: &Parts, methods: &'static str) -> Result<(), Error> {
    if methods.split(',').any(|method| method == head.method) { Ok(()) } else { Err(Error::Method(methods)) }
}

/// The Content-Type without its parameters.
pub(super) fn media_type(head: &Parts) -> String {
    let value = head.headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    value.unwrap_or_default().split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The body of a request, not yet read.
pub(super) struct Upload<'a> {
    pub(super) body_reader: BodyReader,
    pub(super) ticket: &'a Ticket,
}

impl Upload<'_> {
    /// The bytes count against the member's memory for as long as they are held.
    pub(super) async fn read(&mut self, malformed: fn(String) -> Error) -> Result<Bytes, Error> {
        let body_reader = &mut self.body_reader;
        let explain = |status: Status| match status.code {
            Code::Canceled => malformed(status.message.into_owned()),
            code => Error::Message(code.http_status(), status.message.into_owned()),
        };
        body_reader.pending.expect();
        while body_reader.fill().await.map_err(explain)? {
            if body_reader.gathered_bytes() + body_reader.ready.len() > LONGEST_BODY_BYTES {
                return Err(malformed("http: POST too large".into()));
            }
            body_reader.gather().map_err(explain)?;
        }
        let body = body_reader.cut(0).map_err(explain)?;
        Ok(body_reader.pending.complete(body))
    }

    pub(super) async fn parse<T: Send + 'static>(
        &self,
        body: Bytes,
        parse: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> T {
        if body.len() <= INLINE_BYTES {
            parse(&body)
        } else {
            self.ticket.prepare(move |_| (parse(&body), 0)).await
        }
    }
}

pub(super) fn invalid_json() -> Error {
    Error::bad_request("Invalid JSON in request body.")
}

pub(super) async fn read_json(mut upload: Upload<'_>) -> Result<Value, Error> {
    let body = upload.read(Error::bad_request).await?;
    let parsed = upload.parse(body, |body| serde_json::from_slice(body)).await;
    parsed.ok().filter(Value::is_object).ok_or_else(invalid_json)
}

/// Go's decoder, which clients were written against, ignores the case of a field's name.
pub(super) fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let found =
        object.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
    found.map_or(&Value::Null, |(_, value)| value)
}
