//! From each key to its newest record: a B+tree whose clones share their nodes until one is written.
//!
//! Inner nodes know how many live keys each child has and when it last changed. So counting a range, even
//! at a past revision, looks only at its edges and at what has changed since.

mod bulk;
mod packed;
mod tree;

pub(crate) use bulk::{Builder, Link};
pub(crate) use tree::{Head, Index, cost};
