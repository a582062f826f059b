//! etcd's command line, as quorate takes it.
//!
//! `flags` is the one table of what can be set. `command_line`, `environment` and `file` each fill a
//! `Settings` from their source, and [`Config`] is read out of that and checked as a whole.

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
pub use limits::{LimitFlags, Limits};
pub use logging::{LogFormat, LogLevel, LogOutput, LogRotation};
pub use standby::Standby;
pub use telemetry::Tracing;
pub use v2::V2;

use settings::Settings;

/// The flags whose loss would let strangers in, or at the data.
const GUARDS: [&str; 11] = [
    "trusted-ca-file",
    "client-cert-auth",
    "client-crl-file",
    "client-cert-allowed-hostname",
    "client-cert-allowed-cn",
    "peer-trusted-ca-file",
    "peer-client-cert-auth",
    "peer-crl-file",
    "peer-cert-allowed-hostname",
    "peer-cert-allowed-cn",
    "backup-key-file",
];

/// What the operator asked for.
#[derive(Debug)]
pub enum Invocation {
    Serve(Box<Config>),
    Version,
    Help,
}

/// Reads the arguments (without the program's name), the environment and the file that either names.
pub fn parse(args: &[String], env: &[(String, String)]) -> Result<Invocation, Error> {
    let Some(mut settings) = command_line::read(args)? else {
        return Ok(Invocation::Help);
    };
    if settings.is_on("version") {
        return Ok(Invocation::Version);
    }
    match settings.path("config-file").or_else(|| environment::config_file(env)) {
        Some(path) => settings = file_instead_of(&settings, env, &path)?,
        None => environment::read(env, &mut settings)?,
    }
    Ok(Invocation::Serve(Box::new(Config::from_settings(settings)?)))
}

fn file_instead_of(
    flags: &Settings,
    env: &[(String, String)],
    path: &std::path::Path,
) -> Result<Settings, Error> {
    let mut settings = file::read(path)?;
    let mut variables = Settings::default();
    for variable in env {
        // One that is not valid sets nothing.
        environment::read(std::slice::from_ref(variable), &mut variables).ok();
    }
    for name in GUARDS.into_iter().filter(|name| !settings.is_changed(name)) {
        if let Some(origin) =
            [flags, &variables].iter().find(|it| it.is_changed(name)).and_then(|it| it.origin(name))
        {
            return Err(Error::new(format!(
                "{origin} would not protect this member, since only the file {path:?} counts; move it there, or remove it"
            )));
        }
    }
    let mut unused = flags.origins_except("config-file");
    unused.extend(environment::recognised_except("config-file", env));
    if !unused.is_empty() {
        settings.notice(format!("ignoring {}: only the file {path:?} counts", unused.join(", ")));
    }
    Ok(settings)
}
