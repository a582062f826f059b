//! A member's life: how it comes to be in a cluster, stays in it, and is repaired.
//!
//! [`Node::start`] looks at the data folder. A member without usable data goes through `bootstrap`, where it greets the
//! others until it can found a cluster or take a place in one, and writes its identity. Then the replica and consensus
//! start, and beside them the tasks of `membership`, `addresses`, `discovery`, `integrity` and `capacity`. `peers` decides which
//! callers reach consensus at all.
//!
//! A member never changes clusters while it runs. One that must give up its data, whether it is damaged or is
//! `giving_way` to another cluster, leaves a notice through `repair` and starts afresh.
//!
//! Each decision is a function of facts, with scenarios in its file's tests. A driver beside it gathers the facts and
//! takes the step. A task is given the handles that it uses, and only [`Node`], which the API holds, has them all.
//!
//! **To add a way of founding**, give [`Settings`] a field, and `bootstrap` a file whose driver returns an identity made
//! by `identities.rs`. Choose it in `choice.rs`, and in `rejoining.rs` if a repaired member must use it too. `starting.rs`
//! has the greeting that it shows meanwhile. If only the state is new, supply an `InitialState`, whose fields choose
//! among the ways that exist.

mod addresses;
mod auto_compaction;
mod bootstrap;
mod capacity;
mod discovery;
mod duties;
mod error;
mod giving_way;
mod integrity;
mod membership;
mod node;
mod peers;
mod profile;
mod repair;
#[cfg(test)]
mod samples;
mod settings;
mod stopped;
mod survey;
mod waiting;

pub use bootstrap::{check_peer_port, restored_state, sound_peer};
pub use error::Error;
pub use membership::{Survival, order_recovery};
pub use node::{Node, Progress};
pub use peers::Visitor;
pub use quorate_machine::Level;
pub use settings::{
    AutoCompaction, BackupCheck, Discovery, FoundingRecord, InitialCluster, Lookup, Route, Settings,
};
pub use stopped::{StoppedState, read_stopped};
pub use waiting::Waiting;
