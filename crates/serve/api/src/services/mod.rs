//! What each method does, in terms of protobuf messages. Nothing here knows whether a call came as gRPC or as JSON.

pub(crate) mod archive;
pub(crate) mod auth;
pub(crate) mod cluster;
pub(crate) mod concurrency;
pub(crate) mod health;
pub(crate) mod insight;
pub(crate) mod kv;
pub(crate) mod lease;
pub(crate) mod maintenance;
pub(crate) mod roster;
pub(crate) mod succession;
pub(crate) mod txn_weight;
pub(crate) mod watch;
