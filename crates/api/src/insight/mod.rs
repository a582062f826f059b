//! What a member notes of its clients, for the Insight service to show.

mod clients;
mod tap;
mod trail;

pub(crate) use clients::{Clients, Visit};
pub(crate) use tap::Tap;
pub(crate) use trail::Trail;
