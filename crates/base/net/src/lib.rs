//! quorate's sockets and TLS.
//!
//! [`Listener::bind`] and [`Dialer::connect`] turn [`Endpoint`]s into [`Connection`]s, secured by what [`Tls::load`]
//! read. A listener hands out each socket as an [`Incoming`], before any handshake, so that the thread which will serve
//! it does that work.
//!
//! URLs, sockets and certificates are treated as Go treats them, so that what works with etcd works here. Certificate
//! files are read anew at each handshake, and renewing one needs no restart.
//!
//! Connections are plain byte streams. Only three parts look at what they carry: `opening` tells health probes from
//! other callers, [`AnyAuthority`] mends what some gRPC clients send, and [`BrowserPolicy`] keeps web pages out.

mod any_authority;
mod bind;
mod browsers;
mod connection;
mod dial_failure;
mod dialer;
mod endpoint;
mod incoming;
mod listener;
mod opening;
mod options;
mod port;
mod readiness;
pub mod srv;
#[cfg(test)]
mod tests;
mod tls;

pub use any_authority::AnyAuthority;
pub use browsers::BrowserPolicy;
pub use connection::Connection;
pub use dial_failure::DialFailure;
pub use dialer::Dialer;
pub use endpoint::{Endpoint, InvalidEndpoint};
pub use incoming::Incoming;
pub use listener::Listener;
pub use options::{SocketOptions, TlsOptions, TlsVersion};
pub use port::{Handshake, Port};
pub use tls::{ClientFiles, Role, Tls, server_verifier};

/// A setting that cannot work, as one sentence for the administrator: what, why, and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
