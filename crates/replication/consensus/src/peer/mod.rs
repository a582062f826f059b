//! Connections between members. `docs/internals/formats.md` gives the bytes.
//!
//! Each member keeps one connection to each other, and makes all its calls over it. A snapshot gets a
//! connection of its own, so that heartbeats do not wait behind it.

mod awaited;
mod failure;
mod framing;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod handshake;
mod link;
mod snapshot;

pub(crate) use awaited::Awaited;
pub use framing::Channel;
pub use handshake::{GREETING_LIMIT, SILENT, answers_http, greet, greet_back, speaks_the_protocol};
pub(crate) use link::Origin;
pub use link::{Greeter, Link, Links};
pub(crate) use snapshot::{receive_snapshot, send_snapshot};
