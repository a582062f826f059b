//! The URLs that members listen on and advertise.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::Path;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

/// A URL such as `https://10.0.0.1:2380`, `unix://localhost:1234` or `unix:///run/etcd.sock`.
///
/// It prints and sorts as it does in etcd, because member ids are hashes of the sorted text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    // First, so that it decides the order. The other fields follow from it.
    text: String,
    host: String,
    port: Option<u16>,
    socket_path: Option<String>,
    is_tls: bool,
}

/// Text that is not an [`Endpoint`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}: {url}")]
pub struct InvalidEndpoint {
    problem: &'static str,
    url: String,
}

const BAD_SCHEME: &str = "URL scheme must be http, https, unix, or unixs";
const NOT_HOST_PORT: &str = "URL address does not have the form \"host:port\"";
const HAS_PATH: &str = "URL must not contain a path";
const NO_BRACKETS: &str = "an IPv6 address needs brackets, as in [fd00::1]:2380";
const BAD_PORT: &str = "URL port must be a number from 0 to 65535";
const BAD_ESCAPE: &str = "URL escapes must be % and two hex digits, and spell UTF-8";
const NO_SOCKET: &str = "URL must name a socket file";

impl Endpoint {
    pub fn at(is_tls: bool, address: std::net::SocketAddr) -> Self {
        let text = format!(
            "{}://{}",
            if is_tls { "https" } else { "http" },
            std::net::SocketAddr::new(address.ip(), address.port())
        );
        Self { text, host: address.ip().to_string(), port: Some(address.port()), socket_path: None, is_tls }
    }

    pub fn is_tls(&self) -> bool {
        self.is_tls
    }

    pub fn is_unix(&self) -> bool {
        self.socket_path.is_some()
    }

    /// The name or address, without brackets. Empty in `http://:2379` and `unix:///run/etcd.sock`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Only a unix URL can be without a port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// `unix://localhost:1234` names the file `localhost:1234` in the working directory.
    pub fn socket_path(&self) -> Option<&Path> {
        self.socket_path.as_deref().map(Path::new)
    }

    /// The same address, for bytes that are secured already or need not be.
    pub fn without_tls(&self) -> Self {
        let text = if self.is_tls { self.text.replacen("s://", "://", 1) } else { self.text.clone() };
        Self { text, is_tls: false, ..self.clone() }
    }

    fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").ok_or(BAD_SCHEME)?;
        let scheme = scheme.to_ascii_lowercase();
        let (is_unix, is_tls) = match scheme.as_str() {
            "http" => (false, false),
            "https" => (false, true),
            "unix" => (true, false),
            "unixs" => (true, true),
            _ => return Err(BAD_SCHEME),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = split_authority(authority)?;
        let socket_path = match is_unix {
            true if rest.is_empty() => return Err(NO_SOCKET),
            true => Some(unescape(rest).ok_or(BAD_ESCAPE)?),
            false if port.is_none() => return Err(NOT_HOST_PORT),
            false if !path.is_empty() => return Err(HAS_PATH),
            false => None,
        };
        let text = format!("{scheme}://{authority}{}", escape(path));
        Ok(Self { text, host, port, socket_path, is_tls })
    }
}

impl FromStr for Endpoint {
    type Err = InvalidEndpoint;

    fn from_str(url: &str) -> Result<Self, InvalidEndpoint> {
        let url = url.trim();
        Self::parse(url).map_err(|problem| InvalidEndpoint { problem, url: url.to_owned() })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

fn split_authority(authority: &str) -> Result<(String, Option<u16>), &'static str> {
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte));
    if !authority.contains('[') && authority.matches(':').count() > 1 {
        return Err(NO_BRACKETS);
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            let number = port.parse().ok().filter(|_| !port.starts_with('+'));
            (host, Some(number.ok_or(BAD_PORT)?))
        }
        _ => (authority, None),
    };
    let is_valid = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(literal) => {
            let (address, zone) = literal.split_once("%25").unwrap_or((literal, ""));
            address.parse::<Ipv6Addr>().is_ok() && is_name(zone)
        }
        None => is_name(host),
    };
    if !is_valid {
        return Err(NOT_HOST_PORT);
    }
    Ok((host.trim_matches(['[', ']']).replace("%25", "%"), port))
}

fn escape(path: &str) -> String {
    path.bytes()
        .map(|byte| match byte.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        })
        .collect()
}

/// The library lets a bad escape through as it is, where etcd refuses it.
fn unescape(path: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let decoded = percent_decode_str(path).decode_utf8().ok()?;
    path.split('%').skip(1).all(is_escape).then(|| decoded.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_prints_urls() {
        for (url, text, host, port, socket) in [
            (" HTTP://Node-1:2380 ", "http://Node-1:2380", "Node-1", Some(2380), None),
            ("http://:2379", "http://:2379", "", Some(2379), None),
            ("https://[::1]:0", "https://[::1]:0", "::1", Some(0), None),
            ("http://[fe80::1%25eth0]:1", "http://[fe80::1%25eth0]:1", "fe80::1%eth0", Some(1), None),
            (
                "unix://localhost:1234",
                "unix://localhost:1234",
                "localhost",
                Some(1234),
                Some("localhost:1234"),
            ),
            ("unix://m0", "unix://m0", "m0", None, Some("m0")),
            ("unix:///%c3%A9+%2541", "unix:///%c3%A9+%2541", "", None, Some("/é+%41")),
            ("unixs:///run/a b", "unixs:///run/a%20b", "", None, Some("/run/a b")),
        ] {
            let endpoint: Endpoint = url.parse().unwrap();
            assert_eq!(endpoint.to_string(), text);
            assert_eq!((endpoint.host(), endpoint.port()), (host, port));
            assert_eq!(endpoint.socket_path(), socket.map(Path::new));
            assert_eq!(text.parse(), Ok(endpoint));
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for (url, problem) in [
            ("127.0.0.1:2379", BAD_SCHEME),
            ("ftp://a:1", BAD_SCHEME),
            ("http://a", NOT_HOST_PORT),
            ("http://[::1]", NOT_HOST_PORT),
            ("http://::1:2379", NO_BRACKETS),
            ("http://a b:1", NOT_HOST_PORT),
            ("http://a:1/", HAS_PATH),
            ("http://a:65536", BAD_PORT),
            ("unix://", NO_SOCKET),
            ("unix:///a%", BAD_ESCAPE),
            ("unix:///a%4", BAD_ESCAPE),
            ("unix:///a%+1", BAD_ESCAPE),
            ("unix:///a%%41", BAD_ESCAPE),
            ("unix:///a%ff", BAD_ESCAPE),
        ] {
            assert_eq!(url.parse::<Endpoint>().unwrap_err().to_string(), format!("{problem}: {url}"));
        }
    }
}
