//! `/ui/`: the status page's files, and the calls that it makes.
//!
//! Unlike the JSON gateway, these take a client certificate as the user, so no other site may read their answers.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, header};

use crate::{
    api::Api,
    http::{Body, Request, Response, not_found, text},
    json,
    limits::Ticket,
    methods::{INSIGHT, METHODS, Metadata},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../ui/", $name)))),*] };
}

static FILES: &[(&str, &str)] = files!("index.html" "style.css" "main.js" "api.js" "charts.js" "dom.js" "flow.js" "history.js" "members.js" "requests.js" "session.js" "space.js" "verdict.js");

pub(crate) fn is_its_path(path: &str) -> bool {
    path == "/ui" || path.starts_with("/ui/")
}

pub(crate) async fn respond(
    api: Arc<Api>,
    ticket: &Ticket,
    request: Request,
    common_name: Option<Arc<str>>,
) -> Response {
    let mut response = match request.uri().path().strip_prefix("/ui/") {
        None => {
            let mut moved = text(StatusCode::MOVED_PERMANENTLY, "");
            moved.headers_mut().insert(header::LOCATION, HeaderValue::from_static("ui/"));
            moved
        }
        Some(name) if [Method::GET, Method::HEAD].contains(request.method()) => file(name),
        Some(_) => call(api, ticket, request, common_name).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn file(name: &str) -> Response {
    let Some((name, content)) =
        FILES.iter().find(|file| file.0 == name || (name, file.0) == ("", "index.html"))
    else {
        return not_found();
    };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    Body::Whole((*content).into()).respond(StatusCode::OK, content_type)
}

async fn call(api: Arc<Api>, ticket: &Ticket, request: Request, common_name: Option<Arc<str>>) -> Response {
    let name = request.uri().path().strip_prefix("/ui/api/");
    let mut offered =
        METHODS.iter().filter(|method| method.service == INSIGHT || method.name == "Authenticate");
    // A form on another site cannot send this type.
    let is_json = request.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json");
    match offered
        .find(|method| Some(method.name) == name)
        .filter(|_| is_json && request.method() == Method::POST)
    {
        Some(method) => {
            let mut metadata = Metadata::read(request.headers(), "", common_name);
            metadata.credentials.is_status_page = true;
            json::call(api, ticket, method, metadata, json::text_of(request.into_body()))
                .await
                .unwrap_or_else(json::refuse)
        }
        None => text(StatusCode::NOT_FOUND, "the status page has no such call\n"),
    }
}
