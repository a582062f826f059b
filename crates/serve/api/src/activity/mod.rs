//! What a member notes of its clients, for the Insight service to show and for OpenTelemetry.

mod clients;
mod spans;
mod trace_buffer;

pub(crate) use clients::{Clients, ConnectionActivity};
pub(crate) use spans::Sampled;
pub use spans::Spans;
pub(crate) use trace_buffer::TraceBuffer;
