//! What a member notes of its clients, for the Insight service to show and for OpenTelemetry.

mod clients;
mod spans;
mod tap;
mod trail;

pub(crate) use clients::{Clients, Visit};
pub use spans::Spans;
pub(crate) use tap::Tap;
pub(crate) use trail::{MOST_KEYS, Trail};
