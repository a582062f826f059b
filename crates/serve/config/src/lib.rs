//! etcd's command line, as quorate takes it.
//!
//! `flags` is the one table of what can be set. `command_line`, `environment` and `file` each fill a `Settings` from
//! their source, which remembers where each value came from, so that an error can point there. [`parse`] chooses among
//! those sources. [`Config`] is then read out of the `Settings`, with its defaults, and checked as a whole.
//!
//! Syntax and defaults are etcd's, and so are the first words of the errors that people search for. Files that flags
//! name, such as certificates, are checked where they are loaded.

mod advertising;
mod auth;
mod backup;
mod command_line;
mod compaction;
mod config;
mod entry;
mod environment;
mod error;
mod file;
mod flags;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod go_syntax;
mod help;
mod initial_cluster;
mod invocation;
mod limits;
mod logging;
mod settings;
mod standby;
mod telemetry;
#[cfg(test)]
mod testing;
mod tls;
mod v2;
mod value;
mod yaml;

pub use auth::AuthToken;
pub use backup::Backup;
pub use compaction::AutoCompaction;
pub use config::Config;
pub use entry::{Entry, Registry};
pub use error::Error;
pub use go_syntax::{boolean as parse_boolean, parse_duration};
pub use help::{Operand, Suggestion, help, suggestions};
pub use initial_cluster::parse_members;
pub use invocation::{Invocation, parse};
pub use limits::{LimitFlags, Limits};
pub use logging::{LogFormat, LogLevel, LogOutput, LogRotation};
pub use standby::Standby;
pub use telemetry::Tracing;
pub use v2::V2;
