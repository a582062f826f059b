//! The protocol between members. `docs/formats.md` gives the bytes.
//!
//! Each member keeps one connection to each other, and makes all its calls over it. A snapshot gets a
//! connection of its own, so that heartbeats do not wait behind it.

mod admission;
mod answer;
mod calls;
mod framing;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;
mod handshake;
mod hashes;
mod host;
mod level;
mod link;
pub(crate) mod pass;
mod server;
mod snapshot;
pub(crate) mod wire;

pub(crate) use admission::Admission;
pub use handshake::sound_peer;
pub(crate) use handshake::{Mismatch, SILENT, answers_http, greet};
pub(crate) use host::{Callers, Host};
pub(crate) use link::{Link, Links};
pub use server::Visitor;
pub(crate) use server::serve;
pub(crate) use snapshot::send_snapshot;
