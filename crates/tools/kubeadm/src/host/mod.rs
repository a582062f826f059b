//! What all the commands act on: this machine's files and static pods, the API server and the store.

pub(crate) mod api;
pub(crate) mod data;
pub(crate) mod files;
pub(crate) mod manifests;
pub(crate) mod programs;
pub(crate) mod progress;
pub(crate) mod store;
