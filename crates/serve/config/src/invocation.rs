//! Choosing among the command line, the environment and the configuration file.

use crate::config::Config;
use crate::error::Error;
use crate::settings::Settings;
use crate::{command_line, environment, file};

/// The flags that protect a member or its data. A configuration file replaces all flags, and must not drop one of these
/// in silence.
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

/// What the administrator asked for.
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
        // A variable that is not valid sets nothing, and is no error here, since only the file counts.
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
