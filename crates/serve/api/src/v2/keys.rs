//! `/v2/keys`.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, StatusCode, request::Parts};
use quorate_machine::v2::{Access, Action, Answer, Change, Interest, MOST_LEVELS, Write};

use super::{
    access,
    api::{V2Api, submit},
    error::{Code, Error},
    form::{self, Form, Intent},
    render::{self, rendered},
    request::{Upload, allow, media_type},
    wait,
};
use crate::{
    http::{Body, Response},
    limits::Ticket,
    status::Status,
};

pub(super) async fn respond(
    api: &Arc<V2Api>,
    ticket: &Ticket,
    head: &Parts,
    path: &[u8],
    body: Upload<'_>,
) -> Result<Response, Error> {
    allow(head, "HEAD,GET,PUT,POST,DELETE")?;
    let (Form { recursive, intent }, counted_body) = read_form(head, body).await?;
    let key = clean(path)?;
    if !matches!(intent, Intent::Write { .. }) {
        api.node.check_has_data().map_err(unserved)?;
    }
    // As in etcd, the pattern `/a/*` covers a request for `/a/`, though not one for `/a`.
    let slash: &[u8] = if key.is_empty() || path.ends_with(b"/") { b"/" } else { b"" };
    let access =
        Access { path: &[&key, slash].concat(), writes: matches!(intent, Intent::Write { .. }), recursive };
    let known_auth = api.node.state().v2.auth().clone();
    if !access::may_use_key(api, head, &access).await {
        return Err(Code::UNAUTHORIZED.because("Insufficient credentials"));
    }
    drop(counted_body);
    let (mut response, index) = match intent {
        Intent::Get { quorum } => get(api, ticket, key.into(), recursive, quorum).await?,
        Intent::Wait { index, stream } => {
            let wait_auth = access::WaitAuth::new(head, &access, known_auth);
            wait::begin(api, ticket, wait_auth, Interest { key: key.into(), recursive }, index, stream)?
        }
        Intent::Write { write, hide_nodes } => {
            change(api, ticket, Write { key, ..write }, hide_nodes).await?
        }
    };
    let headers = response.headers_mut();
    headers.insert("x-etcd-index", index.into());
    headers.insert("x-raft-index", api.node.progress().committed.into());
    headers.insert("x-raft-term", api.node.term().into());
    Ok(response)
}

/// Also returns the body. Holding it keeps its claim on the memory for requests, which covers the parsed form.
async fn read_form(head: &Parts, mut upload: Upload<'_>) -> Result<(Form, Bytes), Error> {
    let has_form = matches!(head.method, Method::PUT | Method::POST)
        && media_type(head) == "application/x-www-form-urlencoded";
    let body =
        if has_form { upload.read(|problem| Code::BAD_FORM.because(problem)).await? } else { Bytes::new() };
    let (method, uri) = (head.method.clone(), head.uri.clone());
    let parse = move |body: &[u8]| form::parse(&method, body, uri.query().unwrap_or_default().as_bytes());
    Ok((upload.parse(body.clone(), parse).await?, body))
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
    let status = status.into();
    if status.is_overload() { status.into() } else { Code::INTERNAL.because(status.message) }
}

async fn get(
    api: &V2Api,
    ticket: &Ticket,
    key: Bytes,
    recursive: bool,
    quorum: bool,
) -> Result<(Response, u64), Error> {
    let state = loop {
        let state = if quorum { api.client.linearize().await.map_err(unserved)? } else { api.node.state() };
        if !quorum || !api.node.wait_out_hold().await.map_err(unserved)? {
            break state;
        }
    };
    let (store, lineage) = (state.v2, state.lineage);
    lineage.check_readable(!quorum).map_err(unserved)?;
    let (found, index) = (store.get(&key), store.index());
    api.local.counts.count_get(found.is_ok());
    let node = found?;
    let body = match node.value.as_ref().map(Bytes::len) {
        Some(bytes) => Body::Whole(rendered(ticket, bytes, move || render::key(&store, &node)).await),
        None => {
            let mut listing = render::Listing::new(store, node, recursive);
            match listing.finish_if_short() {
                Some(text) => Body::Whole(text.into()),
                None => Body::of_pieces(ticket.pieces(listing)).await?,
            }
        }
    };
    Ok((body.respond(StatusCode::OK, "application/json"), index))
}

async fn change(
    api: &V2Api,
    ticket: &Ticket,
    write: Write,
    hide_nodes: bool,
) -> Result<(Response, u64), Error> {
    let Answer::Key(written) = submit(api, Change::Key(write)).await.map_err(unserved)? else {
        unreachable!("a write of a key is answered as one")
    };
    let event = written?;
    let is_new = matches!(event.action(), Action::Create | Action::Set) && event.previous.is_none();
    let index = event.index();
    let json = rendered(ticket, event.bytes(), move || render::event(&event, hide_nodes)).await;
    Ok((Body::json(if is_new { StatusCode::CREATED } else { StatusCode::OK }, json), index))
}
