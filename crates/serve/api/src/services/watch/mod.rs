//! The Watch service. [`crate::watch`] reads the events; this keeps the state of a client's stream.

mod permission;
mod stream;

pub(crate) use stream::watch;
