//! The versions that a member reports.

/// What clients take this server for. They parse it, so it carries no suffix.
pub const ETCD_VERSION: &str = "3.7.0";
pub const QUORATE_VERSION: &str = env!("CARGO_PKG_VERSION");
