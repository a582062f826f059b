//! How a member comes to belong to a cluster.
//!
//! The machine's list of members says who *should* take part. Each running member asks for a seat in Raft
//! under its disk's own Raft id, and the leader makes Raft's membership follow. So a founder that starts
//! late and a member that lost its disk take the same path: in as a learner, then swapped for its old seat.

mod arrival;
mod birth;
mod census;
mod changes;
mod enlisted;
mod force;
mod founding;
mod ids;
mod outlived;
mod recovery;
mod restores;
mod seats;
mod stopping;
mod takeover;

pub(crate) use arrival::arrive;
pub(crate) use birth::track_logged_birth;
pub(crate) use census::Census;
pub use census::check_peer_port;
pub(crate) use enlisted::{call_enlisted, promote_enlisted};
pub(crate) use force::{ForceMark, force_new_cluster};
pub(crate) use founding::{
    COMPLAINT_INTERVAL, check_folder, found_or_join, founder, founder_by_flags, hello_while_starting,
};
pub(crate) use ids::hash;
pub(crate) use outlived::{Recovery, check_not_outlived, yield_to_recovered};
pub(crate) use recovery::{Recoverer, RecoveryOrder};
pub use recovery::{Survival, order_recovery};
pub(crate) use restores::{YOUTH, digest, yield_to_restored};
pub(crate) use seats::{Applicants, manage_seats};
pub(crate) use takeover::Heir;
