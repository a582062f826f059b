//! openraft, fitted to quorate's log, replica and links. The rest of the crate sees only [`Raft`] and [`Log`].

mod calls;
mod config;
mod convert;
mod error;
mod handle;
mod log;
mod network;
mod pacing;
mod runtime;
mod state_machine;
mod status;
mod trim;
mod types;

pub use handle::{Raft, SeatChange};
pub(crate) use log::Log;
pub(crate) use network::Network;
pub use status::{Follower, RaftStatus};
pub(crate) use trim::trim_log;
