//! What every handler works with: a [`Call`], whose methods check permissions on the way to each read and write.

mod context;
mod guard;
mod messages;
mod quota;
mod stream_auth;
mod trace;

pub(crate) use context::Call;
pub(crate) use guard::Access;
pub(crate) use messages::{Requests, Responses, decode};
pub(crate) use stream_auth::StreamAuth;
pub(crate) use trace::{CallTrace, MOST_KEYS};
