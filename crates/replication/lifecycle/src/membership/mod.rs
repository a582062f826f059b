//! How a running member gets its vote, and how the members change.
//!
//! The machine's list of members says who *should* take part. Each running member asks for a seat in Raft
//! under its disk's own Raft id, and the leader makes Raft's configuration follow. So a founder that starts
//! late and a member that lost its disk take the same path: in as a learner, then swapped for its old seat.

mod arrival;
mod enlisted;
mod level;
mod recovery;
mod seats;
mod stopping;

pub(crate) use arrival::Arrival;
pub(crate) use enlisted::{call_enlisted, promote_enlisted};
pub(crate) use level::LevelRaiser;
pub(crate) use recovery::Recoverer;
pub use recovery::{Survival, order_recovery};
pub(crate) use seats::{Applicants, Seats};
pub(crate) use stopping::await_turn_to_stop;
