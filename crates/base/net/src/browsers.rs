//! Keeping web pages out. Any page can make its visitor's browser call a port on localhost or the local network.
//!
//! A page of another site shows in `Origin`. A page that has pointed its own DNS name at this machine (rebinding) is of
//! the same origin, and shows only in that name. Programs may use any name, so that check is for browsers alone.

use std::net::IpAddr;

use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;
use http::{Method, Request, StatusCode, Uri};

/// Nobody can register a name below these.
const PRIVATE_DOMAINS: [&str; 7] =
    ["localhost", "local", "localdomain", "internal", "home.arpa", "lan", "svc"];
/// Paths that are exempt, because monitoring services often look like browsers, and the answers tell a page nothing.
const HARMLESS_PATHS: [&str; 4] = ["/health", "/livez", "/readyz", "/version"];

/// The default admits no other origin, and only names that a stranger cannot own. In both lists `*` allows all.
#[derive(Clone, Default)]
pub struct BrowserPolicy {
    /// `--cors`.
    pub origins: Vec<String>,
    /// `--host-whitelist`. Unless it is empty, it binds programs too.
    pub hosts: Vec<String>,
    /// The names in this server's own URLs.
    pub own_hosts: Vec<String>,
}

impl BrowserPolicy {
    /// Refuses a request with the HTTP status and text to answer. With `is_open_to_programs`, `--host-whitelist` binds
    /// only browsers.
    pub fn check<B>(
        &self,
        request: &Request<B>,
        is_open_to_programs: bool,
    ) -> Result<(), (StatusCode, String)> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let target = request.uri().authority().cloned().or_else(|| text("host")?.parse().ok());
        let host = target.as_ref().map_or("", host_of);
        if !is_open_to_programs && !self.hosts.is_empty() && !lists(&self.hosts, host) {
            let refusal =
                format!("the host {host:?} is not in --host-whitelist; add it there, or connect with TLS\n");
            return Err((StatusCode::MISDIRECTED_REQUEST, refusal));
        }
        // Browsers send `Sec-Fetch-*` only to localhost or over HTTPS, where no name can be rebound. A page can neither
        // forge that, nor remove `Accept-Language`.
        let is_mozilla =
            text("user-agent").is_some_and(|it| it.starts_with("Mozilla/") && !it.contains("PowerShell"));
        let may_be_rebound =
            (is_mozilla || text("accept-language").is_some()) && text("sec-fetch-mode").is_none();
        let Some(origin) = text("origin") else {
            // Browsers leave the origin out of a plain GET, and of nothing else.
            let is_harmless =
                request.method() != Method::GET || HARMLESS_PATHS.contains(&request.uri().path());
            return if may_be_rebound && !is_harmless { self.check_name(host) } else { Ok(()) };
        };
        if lists(&self.origins, origin) {
            return Ok(());
        }
        let page: Uri = origin.parse().unwrap_or_default();
        // A proxy in between may have changed the host.
        let is_own =
            |it: &&Authority| Some(*it) == target.as_ref() || text("sec-fetch-site") == Some("same-origin");
        match page.authority().filter(is_own) {
            Some(_) if page.scheme_str() == Some("https") => Ok(()),
            // WebSocket libraries give the server itself as their origin.
            Some(_) if text("sec-websocket-key").is_some() && !may_be_rebound => Ok(()),
            Some(own) => self.check_name(host_of(own)),
            None => {
                let refusal = format!(
                    "pages of {origin:?} may not call this server; to allow that, name it in --cors\n"
                );
                Err((StatusCode::FORBIDDEN, refusal))
            }
        }
    }

    fn check_name(&self, host: &str) -> Result<(), (StatusCode, String)> {
        let name = host.trim_end_matches('.').to_ascii_lowercase();
        let is_below = |domain: &&str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        let is_private =
            !name.contains('.') || name.parse::<IpAddr>().is_ok() || PRIVATE_DOMAINS.iter().any(is_below);
        if is_private || lists(&self.own_hosts, &name) || lists(&self.hosts, &name) {
            return Ok(());
        }
        let refusal = format!(
            "a browser may not call this server as {host:?}, since any site could point a name at it; use its address \
             or a name that it advertises, connect with TLS, or add that name to --host-whitelist\n"
        );
        Err((StatusCode::MISDIRECTED_REQUEST, refusal))
    }

    /// The headers that let a page of another origin read the answer, if it may.
    pub fn cors_headers<B>(&self, request: &Request<B>) -> HeaderMap {
        let is_listed = |origin: &&HeaderValue| lists(&self.origins, origin.to_str().unwrap_or_default());
        let origin = match self.origins.iter().any(|entry| entry == "*") {
            true => Some(HeaderValue::from_static("*")),
            false => request.headers().get(header::ORIGIN).filter(is_listed).cloned(),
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
                (header::VARY, HeaderValue::from_static("origin")),
            ]
        };
        origin.into_iter().flat_map(headers).collect()
    }
}

fn host_of(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']'])
}

fn lists(list: &[String], item: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(policy: &BrowserPolicy, path: &str, host: &str, headers: &[(&str, &str)]) -> u16 {
        let request = Request::get(path).header("host", host);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        policy.check(&request.body(()).unwrap(), false).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn by_default() {
        let policy =
            BrowserPolicy { own_hosts: vec!["store.example.com".into()], ..BrowserPolicy::default() };
        let (language, fetch) = (("accept-language", "*"), ("sec-fetch-mode", "cors"));
        for (host, headers, expected) in [
            ("any.example.net:2379", &[][..], 200),
            // Node's fetch, and PowerShell.
            ("any.example.net:2379", &[language, fetch], 200),
            ("any.example.net", &[("user-agent", "Mozilla/5.0 (Linux) PowerShell/7.4")], 200),
            ("store.default", &[("origin", "http://store.default"), ("sec-websocket-key", "")], 200),
            // The status page.
            ("127.0.0.1:2379", &[("origin", "http://127.0.0.1:2379")], 200),
            ("[::1]:2379", &[("origin", "http://[::1]:2379")], 200),
            ("store.default.svc:2379", &[("origin", "http://store.default.svc:2379")], 200),
            ("Store.Example.com.:2379", &[language], 200),
            (
                "upstream:2379",
                &[("origin", "https://ui.example.net"), ("sec-fetch-site", "same-origin")],
                200,
            ),
            // Other sites.
            ("localhost:2379", &[("origin", "http://localhost:8080")], 403),
            ("localhost:2379", &[("origin", "null")], 403),
            ("localhost:2379", &[("origin", "https://evil.example"), ("sec-fetch-site", "cross-site")], 403),
            // Rebinding.
            ("evil.example:2379", &[("origin", "http://evil.example:2379")], 421),
            ("evil.example:2379", &[language, ("user-agent", "curl")], 421),
            ("localhost.evil.notlocal", &[("user-agent", "Mozilla/5.0")], 421),
        ] {
            assert_eq!(status(&policy, "/v2/keys", host, headers), expected, "{host} {headers:?}");
        }
        assert_eq!(status(&policy, "/health", "balancer.example.net", &[language]), 200);
    }

    #[test]
    fn flags_allow_what_they_name() {
        let policy = |origins: &str, hosts: &str| BrowserPolicy {
            origins: origins.split_terminator(',').map(String::from).collect(),
            hosts: hosts.split_terminator(',').map(String::from).collect(),
            own_hosts: Vec::new(),
        };
        let (foreign, own) = ([("origin", "https://app.example")], [("origin", "http://a.example")]);
        for (policy, headers, expected) in [
            (policy("https://app.example", ""), foreign, 200),
            (policy("*", ""), foreign, 200),
            (policy("https://other.example", "*"), foreign, 403),
            (policy("", "a.example"), own, 200),
            (policy("", "*"), own, 200),
            (policy("*", "b.example"), own, 421),
        ] {
            assert_eq!(
                status(&policy, "/", "a.example", &headers),
                expected,
                "{:?} {:?}",
                policy.origins,
                policy.hosts
            );
        }
    }
}
