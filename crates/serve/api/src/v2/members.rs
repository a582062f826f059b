//! `/v2/members` and `/v2/machines`.

use std::sync::Arc;

use http::{Method, StatusCode, request::Parts};
use quorate_machine::{Member, MemberId, Refusal};
use serde_json::{Value, json};

use super::{
    access::require_root,
    api::V2Api,
    error::Error,
    request::{Upload, allow, field, media_type, read_json},
};
use crate::{
    call::Call,
    http::{Body, Response, json_line, text},
    limits::Ticket,
    services::cluster,
    status::{Cause, Code, Status},
};

pub(super) fn machines(api: &V2Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET,HEAD")?;
    let members = api.node.state().members;
    let mut urls: Vec<&str> =
        members.list.iter().flat_map(|member| &member.client_urls).map(String::as_str).collect();
    urls.sort_unstable();
    Ok(text(StatusCode::OK, urls.join(", ")))
}

pub(super) async fn respond(
    api: &Arc<V2Api>,
    ticket: &Ticket,
    head: &Parts,
    id: &str,
    body: Upload<'_>,
) -> Result<Response, Error> {
    allow(head, "GET,POST,DELETE,PUT")?;
    if head.method == Method::GET {
        return get(api, id);
    }
    require_root(api, head).await?;
    // As in etcd, a v2 user is nobody to v3, so while v3 auth is on only v3 can change the members.
    let call =
        Call { api: api.v3.clone(), credentials: Default::default(), ticket: ticket.clone(), trace: None };
    if head.method == Method::POST {
        let added = cluster::add_member(&call, &read_peer_urls(head, body).await?, false).await;
        return Ok(json_line(StatusCode::CREATED, show(&added.map_err(|status| translate(status, id))?)));
    }
    if id.is_empty() {
        return Err(Error::Method("GET,POST"));
    }
    let member = MemberId(u64::from_str_radix(id, 16).map_err(|_| no_such_member(id))?);
    if head.method == Method::PUT {
        let moved = cluster::update_member(&call, member, &read_peer_urls(head, body).await?).await;
        moved.map_err(|status| translate(status, id))?;
    } else if api.node.state().members.removed.contains(&member.0) {
        return Err(Error::Message(StatusCode::GONE, format!("Member permanently removed: {member}")));
    } else {
        cluster::remove_member(&call, member).await.map_err(|status| translate(status, id))?;
    }
    Ok(Body::json(StatusCode::NO_CONTENT, ""))
}

async fn read_peer_urls(head: &Parts, body: Upload<'_>) -> Result<Vec<String>, Error> {
    let media_type = media_type(head);
    if media_type != "application/json" {
        let message = format!("Bad Content-Type {media_type}, accept application/json");
        return Err(Error::Message(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let urls: Option<Vec<String>> =
        serde_json::from_value(field(&read_json(body).await?, "peerURLs").clone())
            .map_err(|error| Error::bad_request(format!("peerURLs must be a list of URLs: {error}")))?;
    urls.filter(|urls| !urls.is_empty()).ok_or_else(|| Error::bad_request("no valid URLs given"))
}

fn no_such_member(id: &str) -> Error {
    Error::Message(StatusCode::NOT_FOUND, format!("No such member: {id}"))
}

/// Turns an error of the v3 Cluster service into the one that etcd's v2 API gives.
fn translate(status: Status, id: &str) -> Error {
    match status.code {
        Code::NotFound => no_such_member(id),
        Code::InvalidArgument => Error::bad_request(status.message),
        _ if status.cause == Cause::Refusal(Refusal::PeerUrlExists) => {
            Error::Message(StatusCode::CONFLICT, "membership: peerURL exists".into())
        }
        _ => status.into(),
    }
}

fn get(api: &V2Api, id: &str) -> Result<Response, Error> {
    let members = api.node.state().members;
    let shown = match id {
        "" => json!({"members": Vec::from_iter(members.list.iter().map(show))}),
        "leader" => {
            let leader = api.node.leadership().borrow().leader.and_then(|leader| members.get(leader));
            show(leader.ok_or(Error::Message(StatusCode::SERVICE_UNAVAILABLE, "During election".into()))?)
        }
        _ => return Err(Error::Message(StatusCode::NOT_FOUND, "Not found".into())),
    };
    Ok(json_line(StatusCode::OK, shown))
}

fn show(member: &Member) -> Value {
    json!({
        "id": format!("{:x}", member.id),
        "name": member.name,
        "peerURLs": member.peer_urls,
        "clientURLs": member.client_urls,
    })
}
