//! Seeded clients that record all they see of a new cluster, and the checks of that record.
//!
//! Start a [`Workload`], do harm to the cluster, heal it, and [`History::check`] what [`Workload::finish`]
//! returns. On a single-threaded runtime with a paused clock, a seed always gives the same history.

mod check;
mod history;
mod keys;
mod model;
mod summary;
mod wire;
mod workload;

pub use check::{Kind, Violation};
pub use history::History;
pub use summary::Summary;
pub use workload::{Connect, Options, Workload};
