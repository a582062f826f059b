//! quorate's replication: Raft, the peer protocol and membership.
//!
//! A [`Node`] is a running member. Requests enter through a [`Client`], and watches follow its [`Feed`].
//! openraft stays inside this crate, and none of its types is ever stored or sent.

mod appends;
mod audit;
mod auto_compaction;
mod budget;
mod client;
mod confirmation;
mod discovery;
mod duties;
mod error;
mod feed;
mod fitness;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod hashing;
mod hold;
mod identity;
mod layout;
mod leadership;
mod level;
mod membership;
mod metrics;
mod node;
mod peer;
mod proposal;
mod raft;
mod reachability;
mod repair;
mod replica;
mod restoration;
mod seed;
mod sequencer;
mod settings;
mod small_file;
mod start;
mod stopped;
mod vitals;
mod waiting;

pub use appends::{AppendStats, Flow, RoundTrips};
pub use client::{Client, Queues, Unserved};
pub use discovery::{Discovery, FoundingRecord, Lookup, Route};
pub use error::Error;
pub use feed::{Feed, Laggard, Subscription, Woken};
pub use layout::{
    DataFolder, Places,
    etcd_files::{has_etcd_files, is_etcd_log},
};
pub use leadership::Leadership;
pub use membership::{Survival, check_peer_port, order_recovery};
pub use node::{Node, Progress};
pub use peer::{Visitor, sound_peer};
pub use quorate_machine::Level;
pub use restoration::Restoration;
pub use seed::{Estate, Occupant, Seed};
pub use settings::{AutoCompaction, BackupCheck, InitialCluster, Settings};
pub use stopped::Remains;
pub use waiting::Waiting;
