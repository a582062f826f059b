//! What to log, how and where.

use std::path::PathBuf;

use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Console,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogOutput {
    Stderr,
    Stdout,
    File(PathBuf),
}

pub(crate) fn level(settings: &Settings) -> LogLevel {
    match settings.text("log-level").as_str() {
        _ if settings.is_on("debug") => LogLevel::Debug,
        "debug" => LogLevel::Debug,
        "info" => LogLevel::Info,
        "warn" | "warning" => LogLevel::Warn,
        _ => LogLevel::Error,
    }
}

pub(crate) fn format(settings: &Settings) -> LogFormat {
    if settings.text("log-format") == "console" { LogFormat::Console } else { LogFormat::Json }
}

pub(crate) fn outputs(settings: &Settings) -> Vec<LogOutput> {
    let mut outputs = Vec::new();
    for name in settings.list("log-outputs") {
        let output = match name.as_str() {
            // systemd sends a service's standard error to the journal.
            "default" | "stderr" | "systemd/journal" => LogOutput::Stderr,
            "stdout" => LogOutput::Stdout,
            _ => LogOutput::File(name.into()),
        };
        if !outputs.contains(&output) {
            outputs.push(output);
        }
    }
    outputs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn etcds_names_map_to_ours() {
        let config = config("--log-level=FATAL --log-outputs=default,systemd/journal,a.log,stderr");
        assert_eq!(config.log_level, LogLevel::Error);
        assert_eq!(config.log_outputs, [LogOutput::Stderr, LogOutput::File("a.log".into())]);
    }
}
