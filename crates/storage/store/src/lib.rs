//! quorate's keys by revision. `docs/internals/formats.md` gives the bytes.
//!
//! History is a log: every change is a record, appended in revision order to segment files. An index in
//! memory leads from each key to its newest record, and each record to the one it replaced.
//!
//! One [`Store`] writes. Readers take a [`View`], which never changes and blocks nobody. Nothing is durable until a
//! [`Checkpoint`] is persisted; the Raft log covers the time between.
//!
//! Space comes back in four steps. *Compacting* closes old revisions to new readers. *Releasing*, a moment later, gives
//! them up. A *sweep* marks their records as dead, and a [`Chore`] rewrites the segments that hold many of those.

mod bits;
mod bookkeeping;
mod checkpoint;
mod digest;
mod folder;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod hash;
mod hint;
mod history;
mod import;
mod index;
mod load;
mod manifest;
mod pulse;
mod record;
mod rows;
mod scrub;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod transfer;
mod types;
mod upkeep;
mod view;

pub use checkpoint::{Checkpoint, WriteBack};
pub use folder::Folder;
pub use history::Change;
pub use load::Verify;
pub use pulse::Pulse;
pub use rows::Rows;
pub use scrub::Scrubbed;
pub use store::{Store, Touched};
pub use transfer::{Incoming, Outgoing};
pub use types::{HistoryHash, KeyRange, LeaseId, Revision, RowKey};
pub use upkeep::{Chore, ChoreDone};
pub use view::{Location, Size, Version, View};
