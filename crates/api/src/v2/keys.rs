//! `/v2/keys`.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode, request::Parts};
use hyper::body::Incoming;
use quorate_machine::v2::{Access, Action, Answer, Change, Interest, MOST_LEVELS, Write};

use super::{
    access, allow,
    error::{Code, Error},
    form::{self, Form, Intent},
    media_type, read_body, render, sized, submit, wait,
};
use crate::{
    Api,
    status::Status,
    transport::{Body, Response},
};

pub(super) async fn respond(
    api: &Arc<Api>,
    head: &Parts,
    path: &[u8],
    body: Incoming,
) -> Result<Response, Error> {
    allow(head, "HEAD,GET,PUT,POST,DELETE")?;
    let Form { recursive, intent } = read_form(head, body).await?;
    let key = clean(path)?;
    // As in etcd, the pattern `/a/*` covers a request for `/a/`, though not one for `/a`.
    let slash: &[u8] = if key.is_empty() || path.ends_with(b"/") { b"/" } else { b"" };
    let access =
        Access { path: &[&key, slash].concat(), writes: matches!(intent, Intent::Write { .. }), recursive };
    if !access::may_use_key(api, head, &access).await {
        return Err(Code::UNAUTHORIZED.because("Insufficient credentials"));
    }
    let (mut response, index) = match intent {
        Intent::Get { quorum } => get(api, key.into(), recursive, quorum).await?,
        Intent::Wait { index, stream } => {
            wait::begin(api, Interest { key: key.into(), recursive }, index, stream)?
        }
        Intent::Write { write, hide_nodes } => change(api, Write { key, ..write }, hide_nodes).await?,
    };
    let headers = response.headers_mut();
    headers.insert("x-etcd-index", index.into());
    headers.insert("x-raft-index", api.node.progress().committed.into());
    headers.insert("x-raft-term", api.node.leadership().borrow().term.into());
    Ok(response)
}

async fn read_form(head: &Parts, body: Incoming) -> Result<Form, Error> {
    let has_form = matches!(head.method, Method::PUT | Method::POST)
        && media_type(head) == "application/x-www-form-urlencoded";
    let body = if has_form { read_body(body).await } else { Ok(Bytes::new()) };
    let body = body.map_err(|problem| Code::BAD_FORM.because(problem))?;
    let (method, uri) = (head.method.clone(), head.uri.clone());
    sized(body.len(), move || form::parse(&method, &body, uri.query().unwrap_or_default().as_bytes())).await
}

/// Resolves `.`, `..` and doubled slashes. No path leads above the root.
fn clean(path: &[u8]) -> Result<Vec<u8>, Error> {
    let mut names = Vec::new();
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    if names.len() > MOST_LEVELS {
        return Err(Code::BAD_FIELD
            .because(format!("a key may have at most {MOST_LEVELS} levels; use fewer slashes")));
    }
    Ok(names.into_iter().flat_map(|name| [b"/", name]).flatten().copied().collect())
}

fn unserved(status: impl Into<Status>) -> Error {
    Code::INTERNAL.because(status.into().message)
}

async fn get(api: &Api, key: Bytes, recursive: bool, quorum: bool) -> Result<(Response, u64), Error> {
    let store = if quorum { api.client.linearize().await.map_err(unserved)?.v2 } else { api.node.state().v2 };
    let (found, index) = (store.get(&key), store.index());
    api.v2.counts.count_get(found.is_ok());
    let node = found?;
    // A directory may hold any amount.
    let bytes = node.value.as_ref().map_or(usize::MAX, Bytes::len);
    let json = sized(bytes, move || render::listing(&store, &node, recursive)).await;
    Ok((Body::json(StatusCode::OK, json), index))
}

async fn change(api: &Api, write: Write, hide_nodes: bool) -> Result<(Response, u64), Error> {
    let Answer::Key(written) = submit(api, Change::Key(write)).await.map_err(unserved)? else {
        unreachable!("a write of a key is answered as one")
    };
    let event = written?;
    let is_new = matches!(event.action(), Action::Create | Action::Set) && event.previous.is_none();
    let index = event.index();
    let json = sized(event.bytes(), move || render::event(&event, hide_nodes)).await;
    Ok((Body::json(if is_new { StatusCode::CREATED } else { StatusCode::OK }, json), index))
}
