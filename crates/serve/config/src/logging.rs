//! What to log, how and where.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::error::Error;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogRotation {
    pub max_bytes: u64,
    pub max_age: Option<Duration>,
    pub max_files: Option<usize>,
    pub compress: bool,
}

pub(crate) fn rotation(settings: &Settings, notices: &mut Vec<String>) -> Result<Option<LogRotation>, Error> {
    let json = settings.text("log-rotation-config-json");
    if !settings.is_on("enable-log-rotation") {
        return Ok(None);
    }
    if !outputs(settings).iter().any(|output| matches!(output, LogOutput::File(_))) {
        return Err(Error::new("--enable-log-rotation needs a file to rotate; name one in --log-outputs"));
    }
    let invalid = |problem: String| {
        Error::new(format!("invalid log rotation config in --log-rotation-config-json: {problem}"))
    };
    let fields: Map<String, Value> =
        serde_json::from_str(&json).map_err(|error| invalid(error.to_string()))?;
    // Go matches JSON names without regard to case.
    let field =
        |name: &str| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let positive = |name: &str| match field(name).map(Value::as_u64) {
        Some(None) => Err(invalid(format!("{name} must be a whole number"))),
        number => Ok(number.flatten().filter(|number| *number > 0)),
    };
    if field("localtime") == Some(&Value::Bool(true)) {
        notices.push("ignoring localtime in --log-rotation-config-json: old logs are named in UTC".into());
    }
    Ok(Some(LogRotation {
        max_bytes: positive("maxsize")?.unwrap_or(100).saturating_mul(1 << 20),
        max_age: positive("maxage")?.map(|days| Duration::from_secs(days.saturating_mul(24 * 60 * 60))),
        max_files: positive("maxbackups")?.map(|files| files as usize),
        compress: field("compress")
            .map_or(Some(false), Value::as_bool)
            .ok_or_else(|| invalid("compress must be true or false".into()))?,
    }))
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
    fn rotation_takes_etcds_json() {
        let config = config(
            r#"--log-outputs=a.log --enable-log-rotation --log-rotation-config-json={"MaxSize":2,"maxage":0,"maxbackups":3}"#,
        );
        assert_eq!(
            config.log_rotation,
            Some(LogRotation { max_bytes: 2 << 20, max_age: None, max_files: Some(3), compress: false })
        );
    }

    #[test]
    fn etcds_names_map_to_ours() {
        let config = config("--log-level=FATAL --log-outputs=default,systemd/journal,a.log,stderr");
        assert_eq!(config.log_level, LogLevel::Error);
        assert_eq!(config.log_outputs, [LogOutput::Stderr, LogOutput::File("a.log".into())]);
    }
}
