//! One member's copy of the state.
//!
//! Consensus hands committed entries to a [`Replica`]. One thread, the applier, runs them through the machine, and
//! publishes an immutable state after each run of entries. Readers take that state and block nobody. A second thread
//! makes checkpoints and returns disk space.
//!
//! After publishing, the applier tells this member's [`Sessions`] what became of their batches, and wakes watchers
//! through the [`Feed`]. A fault in either thread goes to [`Halt`], and ends the process.

mod applied;
mod applier;
mod feed;
mod fingerprints;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod halt;
mod metrics;
mod replica;
mod sessions;
mod slow_log;
mod space;
mod upkeep;

pub use applied::{AppliedState, Coverage, Durable, Published};
pub use feed::{Feed, Laggard, Subscription, Woken};
pub use fingerprints::Fingerprints;
pub use halt::{Halt, Reason};
pub use metrics::{count_slow_apply, register_metrics};
pub use replica::{Replica, Tuning};
pub use sessions::{Fate, Sessions};
pub use slow_log::SlowLog;
pub use space::Space;
