//! Keeps a cluster in step with a source, and promotes it. `docs/standby.md` describes both.
//!
//! The leader calls the source as any client would, so that may be etcd, and logs what it learns as effects. All
//! that must outlast a leader is in the machine's lineage.

mod comparison;
mod fence;
mod following;
mod joining;
mod leader;
mod problem;
mod promotion;
mod relatives;
mod seeding;
mod source;
mod tables;

pub use leader::Standby;
pub use source::Source;
