//! Runs real servers on loopback and talks to them as their users do.
//!
//! Start at [`Plan`], which lays out a [`Cluster`] of any program that takes etcd's flags. Trouble in the
//! harness panics, since it can only fail the test; what a server answers is returned.

mod api_server;
pub mod auth;
mod certificates;
mod cluster;
mod endpoint;
mod gateway;
mod grpc;
mod holdings;
mod http;
mod member;
mod ports;
mod process;
mod proxy;
pub mod request;
mod stranger;
mod tollgate;
mod tool;
mod v2;
mod variables;
mod wait;

pub use api_server::ApiServer;
pub use certificates::{Authority, Credentials};
pub use cluster::{Cluster, Plan};
pub use endpoint::Endpoint;
pub use gateway::Gateway;
pub use grpc::{Client, Rpc, Stream, Watch};
pub use holdings::Holdings;
pub use http::{Lines, Reply, Session};
pub use member::{Member, READY_LINE};
pub use ports::Ports;
pub use process::{Finished, Process};
pub use proxy::{Passage, Proxy};
pub use stranger::{Claim, Stranger};
pub use tollgate::{Hold, Tollgate};
pub use tonic::{Code, Status};
pub use tool::{Tool, Trace};
pub use v2::V2Reply;
pub use variables::{server_or, setting};
pub use wait::{PATIENCE, eventually, eventually_within, patiently};
