//! quorate's Raft log on disk. `docs/formats.md` gives the bytes.
//!
//! One [`Wal`] writes: each call is one checksummed frame and one sync. Any number of [`Reader`]s fetch
//! entries that have been written.

mod catalog;
mod commit_hint;
mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod record;
mod recovery;
#[cfg(test)]
mod tests;
mod torn;
mod writer;

pub use catalog::Reader;
pub use commit_hint::CommitHint;
pub use file::Spare;
pub use record::{Entry, Position, Record, Vote};
pub use torn::forget_torn_frame;
pub use writer::Wal;
