//! The v2 API: plain HTTP under `/v2/`, with forms in and JSON out.

mod access;
mod auth;
mod error;
mod form;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod keys;
mod members;
mod render;
mod stats;
mod wait;

use std::sync::Arc;

pub(crate) use access::CommonName;
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, request::Parts};
use percent_encoding::percent_decode_str;
use quorate_machine::{Operation, Reply, v2};
use serde_json::Value;

use self::error::Error;
use crate::{
    Api,
    limits::{FREE_BYTES, Ticket},
    status::{Code, Status},
    transport::{Body, Intake, Request, Response},
};

/// etcd's limit on a form. Its `--max-request-bytes` does not apply to v2 either.
const LONGEST_BODY_BYTES: usize = 10 << 20;
/// Work on more than this leaves the connection's thread.
const QUICK_BYTES: usize = 64 << 10;

/// What this member keeps beside the replicated store.
pub(crate) struct Local {
    counts: stats::Counts,
    changes: wait::Changes,
    passwords: access::Passwords,
}

impl Local {
    pub(crate) fn new() -> Self {
        Self {
            counts: stats::Counts::new(),
            changes: wait::Changes::default(),
            passwords: access::Passwords::new(),
        }
    }
}

pub(crate) async fn respond(api: Arc<Api>, ticket: &Ticket, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = Upload { intake: Intake::of_body(api.clone(), body), ticket };
    let path: Vec<u8> = percent_decode_str(head.uri.path()).collect();
    let under =
        |prefix: &str| path.strip_prefix(prefix.as_bytes()).filter(|rest| matches!(rest, [] | [b'/', ..]));
    let name_under =
        |prefix| under(prefix).map(|rest| String::from_utf8_lossy(rest).trim_matches('/').to_owned());
    let answer = if let Some(key) = under("/v2/keys") {
        keys::respond(&api, ticket, &head, key, body).await
    } else if let Some(id) = name_under("/v2/members") {
        members::respond(&api, ticket, &head, &id, body).await
    } else if let Some(name) = name_under("/v2/auth/users") {
        auth::users(&api, &head, name, body).await
    } else if let Some(name) = name_under("/v2/auth/roles") {
        auth::roles(&api, &head, name, body).await
    } else {
        match &path[..] {
            b"/v2/auth/enable" => auth::enable(&api, &head).await,
            b"/v2/machines" => members::machines(&api, &head),
            b"/v2/stats/self" => stats::member(&api, &head),
            b"/v2/stats/leader" => stats::leader(&api, &head),
            b"/v2/stats/store" => stats::store(&api, &head),
            _ => Err(Error::NoSuchPage),
        }
    };
    let mut response = answer.unwrap_or_else(Error::into_response);
    let cluster_id = HeaderValue::try_from(format!("{:x}", api.node.cluster_id())).expect("hex digits");
    response.headers_mut().insert("x-etcd-cluster-id", cluster_id);
    if head.method == Method::HEAD {
        *response.body_mut() = Body::Whole(Bytes::new());
    }
    response
}

/// `methods` is written as in an `Allow` header.
fn allow(head: &Parts, methods: &'static str) -> Result<(), Error> {
    if methods.split(',').any(|method| method == head.method) { Ok(()) } else { Err(Error::Method(methods)) }
}

/// The Content-Type without its parameters.
fn media_type(head: &Parts) -> String {
    let value = head.headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    value.unwrap_or_default().split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The body of a request, not yet read.
struct Upload<'a> {
    intake: Intake,
    ticket: &'a Ticket,
}

impl Upload<'_> {
    /// The bytes count against the member's memory for as long as they are held.
    async fn read(&mut self, malformed: fn(String) -> Error) -> Result<Bytes, Error> {
        let intake = &mut self.intake;
        let explain = |status: Status| match status.code {
            Code::Canceled => malformed(status.message.into_owned()),
            code => Error::Message(code.http_status(), status.message.into_owned()),
        };
        intake.arrival.expect();
        while intake.fill().await.map_err(explain)? {
            if intake.gathered_bytes() + intake.ready.len() > LONGEST_BODY_BYTES {
                return Err(malformed("http: POST too large".into()));
            }
            intake.gather().map_err(explain)?;
        }
        let body = intake.cut(0).map_err(explain)?;
        Ok(intake.arrival.complete(body))
    }

    async fn parse<T: Send + 'static>(
        &self,
        body: Bytes,
        parse: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> T {
        if body.len() <= QUICK_BYTES {
            parse(&body)
        } else {
            self.ticket.prepare(move |_| (parse(&body), 0)).await
        }
    }
}

fn invalid_json() -> Error {
    Error::bad_request("Invalid JSON in request body.")
}

async fn read_json(mut upload: Upload<'_>) -> Result<Value, Error> {
    let body = upload.read(Error::bad_request).await?;
    let parsed = upload.parse(body, |body| serde_json::from_slice(body)).await;
    parsed.ok().filter(Value::is_object).ok_or_else(invalid_json)
}

/// `bytes` is about the size of what `render` makes.
async fn rendered(ticket: &Ticket, bytes: usize, render: impl FnOnce() -> Vec<u8> + Send + 'static) -> Bytes {
    if bytes <= FREE_BYTES || bytes <= ticket.allowance(QUICK_BYTES) {
        return render().into();
    }
    let text = ticket.produce(|_| {
        let text = render();
        let bytes = text.len();
        (text, bytes)
    });
    text.await.into()
}

fn json_line(status: StatusCode, value: Value) -> Response {
    Body::json(status, format!("{value}\n"))
}

/// Go's decoder, which clients were written against, ignores the case of a field's name.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let found =
        object.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
    found.map_or(&Value::Null, |(_, value)| value)
}

async fn submit(api: &Api, change: v2::Change) -> Result<v2::Answer, Status> {
    api.check_wants_writes()?;
    let request = v2::Request { change: Some(change) };
    match api.client.write(Operation::V2(Box::new(request))).await?.result? {
        Reply::V2(answer) => Ok(*answer),
        _ => unreachable!("a v2 change gets a v2 answer"),
    }
}
