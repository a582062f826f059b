//! Keeps a cluster in step with a source, and promotes it. `docs/guides/standby.md` describes both.
//!
//! The leader calls the source as any client would, so that may be etcd, and logs what it learns as effects. All
//! that must outlast a leader is in the machine's lineage.
//!
//! `decide` holds the decisions, as pure functions with scripted scenarios. `joining`, `relatives` and `promotion`
//! gather the facts for them, and carry out what they return.
//!
//! A standby is a Raft group of its own. Each step that its leader logs names its term, so a deposed leader's are void.
//! Clients remember the cluster id and the term, so the lineage holds the source's id and an offset for the term. Raft and
//! the peer protocol use the cluster's own.
//!
//! A *seed*, which is a whole snapshot of the source, goes through the log in parts into a second store, and one entry
//! swaps that in. No checkpoint is taken meanwhile, so a crash replays the seed from its start and the old data stays whole.
//!
//! A promotion is an *attempt* with a random token, logged before the fence and then either promoted or abandoned. A fence
//! carries the token, and is lifted only for an attempt that is known to be abandoned. So no delayed call can open the
//! source beside a promoted standby. The price is that the source waits while the standby has no quorum.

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
