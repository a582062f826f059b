//! What a member does before it runs: find a place in a cluster, and set up a disk for it.
//!
//! | Its folder holds | Its flags | Decided in |
//! |---|---|---|
//! | Nothing, or a restore | `--initial-cluster` | `founding` |
//! | Nothing | `--discover` | `seeking` |
//! | The files of an etcd that has run | Any | `takeover` |
//! | A notice against its data | Any | `rejoining` |
//! | Its own data | `--force-new-cluster`, or after `quorate recover` | `force`, once the log is open |
//!
//! Nothing here can use Raft. Members learn of each other only from greetings.

mod census;
mod checks;
mod choice;
mod force;
mod founding;
mod identities;
mod rejoining;
mod seeking;
mod setup;
mod starting;
mod takeover;

pub use census::{check_peer_port, sound_peer};
pub(crate) use checks::{check_folder, of_another_cluster};
pub(crate) use choice::{Prepared, prepare_folder};
pub(crate) use force::{force_is_due, force_new_cluster};
pub use identities::restored_state;
pub(crate) use starting::{Starting, hello_while_starting};
