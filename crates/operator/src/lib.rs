//! quorate in Kubernetes: the operator that `docs/operator.md` describes, and `--discover=kubernetes:`.
//!
//! The operator remembers nothing but how long things have been wrong. Each pass reads a resource and all that
//! belongs to it, and takes steps of which any can be the last.

mod api;
mod backup;
mod cluster;
mod controllers;
mod error;
mod leadership;
mod manifests;
mod owner;
mod pod;
mod service;
mod task;

pub use controllers::{Options, run};
pub use error::Error;
pub use manifests::manifests;
pub use service::Service;
pub use task::perform_task;

/// As the Dockerfile's is tagged.
pub const DEFAULT_IMAGE: &str = concat!("quorate:", env!("CARGO_PKG_VERSION"));
