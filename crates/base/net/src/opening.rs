//! Telling probes from other callers by their first bytes, without consuming those.

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustls::server::Acceptor;

use crate::Incoming;
use crate::incoming::TLS_HANDSHAKE_RECORD;

const PROBES: [&[u8]; 3] = [b"GET /livez", b"GET /readyz", b"GET /health"];
/// Room for a TLS greeting with post-quantum keys.
const PEEKED_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    /// Too little has arrived.
    Unknown,
    Probe,
    Other,
    Closed,
}

impl Incoming {
    pub(crate) fn opening(&self) -> Opening {
        let mut buffer = [0; PEEKED_BYTES];
        match recv(&self.socket, &mut buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN | Errno::INTR) => Opening::Unknown,
            Err(_) | Ok((0, _)) => Opening::Closed,
            Ok((length, _)) if buffer[0] == TLS_HANDSHAKE_RECORD => of_tls(&buffer[..length]),
            Ok((length, _)) => of_plain(&buffer[..length]),
        }
    }
}

fn of_plain(start: &[u8]) -> Opening {
    match PROBES.iter().find(|probe| start.starts_with(probe) || probe.starts_with(start)) {
        Some(probe) if start.len() < probe.len() => Opening::Unknown,
        Some(_) => Opening::Probe,
        None => Opening::Other,
    }
}

/// Under TLS the path is encrypted. So every caller counts as a probe, except gRPC clients, which offer HTTP/2 and not
/// HTTP/1.1.
fn of_tls(mut start: &[u8]) -> Opening {
    let mut acceptor = Acceptor::default();
    while !start.is_empty() && acceptor.read_tls(&mut start).is_ok() {}
    match acceptor.accept() {
        Ok(None) => Opening::Unknown,
        Ok(Some(accepted)) => {
            let offered = Vec::from_iter(accepted.client_hello().alpn().into_iter().flatten());
            let is_grpc = offered.contains(&&b"h2"[..]) && !offered.contains(&&b"http/1.1"[..]);
            if is_grpc { Opening::Other } else { Opening::Probe }
        }
        Err(_) => Opening::Other,
    }
}
