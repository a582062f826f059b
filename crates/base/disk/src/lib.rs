//! quorate's only door to the file system.
//!
//! Everything stored goes through a [`Dir`], which is backed by the real disk or, in tests, by one that tears and loses
//! whatever was not synced.
//!
//! Every error is a [`Fault`], which names its path and tells a full disk, which can be outlasted, from damage and
//! other failures, which cannot. Every file begins with a [`Format`] header, so that a file from a newer release is not
//! taken for a damaged one.

mod backend;
mod cached;
mod dir;
mod fault;
mod format;
mod real;
#[cfg(feature = "simulated")]
mod simulated;

pub use backend::{Kind, Space};
pub use cached::if_cached;
pub use dir::{Dir, File, Lock};
pub use fault::{Fault, unless_full};
pub use format::Format;
pub use real::Syncs;
#[cfg(feature = "simulated")]
pub use simulated::SimulatedDisk;
