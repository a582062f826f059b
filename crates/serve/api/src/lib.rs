//! Everything that a member says to its clients: etcd's v3 API over gRPC and as JSON, the v2 API, and plain pages.
//!
//! A program makes one [`Server`] for the member. [`Workers`] starts the client threads, and gives each new connection
//! to the [`Worker`] of one. A connection stays on that thread. Until the member can serve, a [`Lobby`] holds its ports.
//!
//! # The way of a request
//!
//! - `connection` speaks HTTP/1.1 or HTTP/2, and passes each request to the `router`.
//! - The router admits the request against the `limits`, and picks its protocol: `grpc`, `json`, `v2` or `pages`. They
//!   share the socket and the bodies in `http`.
//! - gRPC and JSON look the method up in the one table in `methods`, which says who may call it and names its handler.
//!   JSON is translated to protobuf and back around that handler.
//! - The handler is in `services`. It reads and writes through a `call`, which checks permissions and then asks the
//!   cluster. `watch` turns history into the responses of the Watch service.
//!
//! To add a method, write its handler in `services` and give it a line in `methods/table.rs`.
//!
//! Imports run one way, down that list. Beneath it lie `api`, the state that handlers use, and the parts of that state:
//! `watch`, `limits`, `activity` and `authenticator`.
//!
//! # Rules that hold throughout
//!
//! - A client cannot choose how much memory the member uses. Whatever a request or response holds is counted in
//!   `limits`.
//! - A large response is a `message` whose length is known while its values are still on disk. It is read a piece at a
//!   time, as its client takes it.
//! - Long scans, and reads that the page cache cannot answer, run on helper threads,
//!   so that one call does not delay the others on its thread.
//! - An error is a `status` with etcd's code and exact text, since etcd's clients compare both.
//!
//! # Choices
//!
//! gRPC's framing is done directly on hyper rather than through tonic. That lets a list go out in pieces, and lets many
//! small messages share a frame. All that one poll of a connection produces leaves in one system call.
//!
//! Any member answers questions about all, by asking the others over its peer links, since their client ports may be on
//! loopback. It applies its caller's permissions to what they send. A change's origin is stored in its record, so it is
//! replicated, backed up and compacted with it. Tracing is polled: a poll turns on a ring in each member for 5 s, so a
//! tracer that dies leaves nothing on, and while it is off a request reads one flag.

mod activity;
mod api;
mod authenticator;
mod call;
mod connection;
mod grpc;
mod http;
mod json;
mod limits;
mod lobby;
mod message;
mod methods;
mod metrics;
mod options;
mod pages;
mod router;
mod server;
mod services;
mod status;
mod surface;
mod tunnel;
mod v2;
mod version;
mod watch;
mod workers;

pub use activity::Spans;
pub use authenticator::Authenticator;
pub use limits::{EXTRA_CONNECTIONS, Limits, Slot};
pub use lobby::Lobby;
pub use options::Options;
pub use pages::serve_peer_pages;
pub use server::{Server, Worker};
pub use surface::Surface;
pub use tunnel::{Forwarder, TunnelExit};
#[cfg(feature = "fuzzing")]
pub use v2::fuzz;
pub use version::{ETCD_VERSION, QUORATE_VERSION};
pub use workers::Workers;
