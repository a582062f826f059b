//! Turning the store's history into watch responses. A watch is a cursor, and nothing here keeps a queue for it.

mod cache;
mod events;
mod interest;
mod replay;

pub(crate) use cache::ResponseCache;
pub(crate) use events::read_events;
pub(crate) use interest::{Delivery, Interest};
