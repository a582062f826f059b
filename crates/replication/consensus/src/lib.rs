//! Agreement among running members: the path of a write and of a linearizable read.
//!
//! A [`Client`] gathers one thread's writes into numbered batches, and sends them to the leader. There the
//! [`Sequencer`] puts all waiting batches into one entry. [`Raft`] replicates it over the [`Links`], and hands what is
//! committed to the replica, which tells the client. A read first has the leader confirm that it still leads.
//!
//! [`open`] replays the log, and [`Opened::run`] starts the tasks and gives out the handles. Each task holds only the
//! handles that it uses.
//!
//! This crate does not know how a member came to be in its cluster. From above it takes a way to greet, and
//! connections whose callers are already believed, together with the answers to calls that are not its own.
//!
//! openraft is named only in the folder `raft`, and none of its types is ever stored, sent or exported.

mod births;
mod budget;
mod client;
mod doubt;
mod elections;
mod fitness;
mod hold;
mod leadership;
mod metrics;
mod peer;
mod raft;
mod reachability;
mod read_index;
mod sequencer;
mod server;
mod settings;
mod sharing;
mod stall;
mod start;
mod stats;
mod unserved;

pub use births::Births;
pub use client::{Client, Clients, Queues};
pub use elections::Elections;
pub use fitness::Fitness;
pub use hold::Hold;
pub use leadership::{Leadership, LeadershipWatch};
pub use metrics::register_metrics;
#[cfg(feature = "fuzzing")]
pub use peer::fuzz::PEER_FRAMES;
pub use peer::{
    Channel, GREETING_LIMIT, Greeter, Link, Links, SILENT, answers_http, greet, greet_back,
    speaks_the_protocol,
};
pub use raft::{Follower, Raft, RaftStatus, SeatChange};
pub use reachability::can_be_called;
pub use sequencer::Sequencer;
pub use server::Server;
pub use settings::{Ids, Settings, Timing};
pub use start::{Consensus, OpenLog, Opened, open};
pub use stats::{AppendStats, Flow, RoundTrips, Stats};
pub use unserved::Unserved;
