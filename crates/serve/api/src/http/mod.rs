//! What all protocols share: a bounded socket, reading a request's body, and response bodies.

mod accounted;
mod body;
mod body_reader;
mod coalescer;
mod executor;
mod socket;

pub(crate) use accounted::Accounted;
pub(crate) use body::{Body, Request, Response, json_line, method_not_allowed, not_found, only_get, text};
pub(crate) use body_reader::{BodyReader, PendingMessage};
pub(crate) use executor::Executor;
pub(crate) use socket::Socket;
