//! quorate's Raft log on disk. `docs/internals/formats.md` gives the bytes.
//!
//! The log is a series of numbered files, each a header followed by *frames*. A frame holds the [`Record`]s of one
//! write: entries, votes, truncations and purges. Nothing is changed in place, so a truncation is a record too.
//!
//! One [`Wal`] writes: each call is one checksummed frame and one sync. Any number of [`Reader`]s fetch entries that
//! have been written, through a catalog in memory of where each lies.
//!
//! A start replays all frames. A last frame that a crash has torn is cut off. Any other bad frame may have been
//! acknowledged, so it is reported as damage.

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
pub use file::Preallocated;
pub use record::{Entry, Position, Record, Vote};
pub use torn::forget_torn_frame;
pub use writer::Wal;
