//! quorate's client APIs: gRPC, JSON and health.
//!
//! `services` holds what each call does, in terms of protobuf messages. `transport` carries those over gRPC
//! or as JSON. `pages` are the plain HTTP routes, and `v2` is the older API. `limits` bounds what clients take,
//! and `insight` notes what they do.

mod api;
mod authenticator;
mod insight;
mod limits;
mod message;
mod metrics;
mod pages;
mod services;
mod status;
mod transport;
mod v2;

pub use api::{Api, Options, Shared};
pub use authenticator::Authenticator;
pub use insight::Spans;
pub use limits::{Claim, Limits};
pub use pages::{serve_peer_pages, serve_while_waiting};
pub use transport::{Surface, serve, turn_away};
#[cfg(feature = "fuzzing")]
pub use v2::fuzz;

/// What clients take this server for. They parse it, so it carries no suffix.
pub const ETCD_VERSION: &str = "3.7.0";
pub const QUORATE_VERSION: &str = env!("CARGO_PKG_VERSION");
