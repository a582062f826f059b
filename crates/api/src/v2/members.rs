//! `/v2/members` and `/v2/machines`.

use http::{StatusCode, request::Parts};
use hyper::body::Incoming;
use quorate_machine::Member;
use serde_json::{Value, json};

use super::{allow, error::Error, json_line};
use crate::{
    Api,
    transport::{Response, text},
};

pub(super) fn machines(api: &Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET,HEAD")?;
    let members = api.node.state().members;
    let mut urls: Vec<&str> =
        members.list.iter().flat_map(|member| &member.client_urls).map(String::as_str).collect();
    urls.sort_unstable();
    Ok(text(StatusCode::OK, urls.join(", ")))
}

pub(super) async fn respond(api: &Api, head: &Parts, id: &str, _body: Incoming) -> Result<Response, Error> {
    allow(head, "GET")?;
    get(api, id)
}

fn get(api: &Api, id: &str) -> Result<Response, Error> {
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
