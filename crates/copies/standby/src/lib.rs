//! Keeps a cluster in step with a source, and promotes it. `docs/standby.md` describes both.
//!
//! The leader calls the source as any client would, so that may be etcd, and logs what it learns as effects. All
//! that must outlast a leader is in the machine's lineage.
//!
//! `decide` holds the decisions, as pure functions with scripted scenarios. `joining`, `relatives` and `promotion`
//! gather the facts for them, and carry out what they return.

mod comparison;
mod decide;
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
