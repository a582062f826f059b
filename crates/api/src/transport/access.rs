//! What browsers may do: `--cors` and `--host-whitelist`.

use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};

use super::{Request, Response, text};
use crate::Options;

fn allows_all(list: &[String]) -> bool {
    list.is_empty() || list.iter().any(|entry| entry == "*")
}

/// Without TLS, only the Host header shows that a page reached this member by rebinding a DNS name.
pub(super) fn check_host(options: &Options, request: &Request) -> Option<Response> {
    if allows_all(&options.allowed_hosts) {
        return None;
    }
    let from_header = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
    let authority = request.uri().authority().cloned().or_else(from_header);
    let host = authority.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
    let refusal =
        || format!("the host {host:?} is not in --host-whitelist; add it there, or connect with TLS\n");
    (!options.allowed_hosts.iter().any(|allowed| allowed == host))
        .then(|| text(StatusCode::MISDIRECTED_REQUEST, refusal()))
}

pub(super) fn cors_headers(options: &Options, request: &Request) -> HeaderMap {
    let listed = |origin: &&HeaderValue| options.allowed_origins.iter().any(|allowed| allowed == *origin);
    let origin = match allows_all(&options.allowed_origins) {
        true => Some(HeaderValue::from_static("*")),
        false => request.headers().get(header::ORIGIN).filter(listed).cloned(),
    };
    let headers = |origin| {
        [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (
                header::ACCESS_CONTROL_ALLOW_METHODS,
                HeaderValue::from_static("POST, GET, OPTIONS, PUT, DELETE"),
            ),
            (
                header::ACCESS_CONTROL_ALLOW_HEADERS,
                HeaderValue::from_static("accept, content-type, authorization"),
            ),
        ]
    };
    origin.into_iter().flat_map(headers).collect()
}
