//! The Lock and Election services.
//!
//! Both are recipes over ordinary keys, which clients also run by themselves. The keys must stay exactly
//! as those clients make them, since the two kinds of caller contend with each other.

pub(crate) mod election;
pub(crate) mod lock;
mod observer;
mod place;
mod queue;
mod relay;
