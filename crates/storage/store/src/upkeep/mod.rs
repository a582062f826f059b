//! Returning the space of compacted history.
//!
//! The writer first sweeps: in short steps it marks the records that a compaction has killed. Chores, which
//! run on another thread, then copy the live records out of mostly dead segments. The old files go once a
//! checkpoint that does without them is durable.

mod chore;
mod sweep;

pub use chore::{Chore, ChoreDone};
