//! Log lines in the shape of etcd's, so that existing pipelines read them.

mod file;

use std::{
    fmt,
    io::{self, Write},
    sync::OnceLock,
};

use file::LogFile;
use parking_lot::Mutex;
use quorate_config::{Config, LogFormat, LogLevel, LogOutput};
use serde_json::{Map, Value};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{
        format::Writer,
        time::{FormatTime, SystemTime},
    },
    layer::{Context, SubscriberExt},
};

use crate::Failure;

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    format: LogFormat,
    outputs: Vec<Output>,
}

enum Output {
    Stderr,
    Stdout,
    File(Mutex<LogFile>),
}

pub fn start(config: &Config) -> Result<(), Failure> {
    let open = |output: &LogOutput| match output {
        LogOutput::Stderr => Ok(Output::Stderr),
        LogOutput::Stdout => Ok(Output::Stdout),
        LogOutput::File(path) => LogFile::open(path, config.log_rotation)
            .map(|file| Output::File(Mutex::new(file)))
            .map_err(|error| format!("cannot open {path:?} for --log-outputs: {error}")),
    };
    let outputs = config.log_outputs.iter().map(open).collect::<Result<_, _>>()?;
    install(Log { format: config.log_format, outputs }, config.log_level)
}

/// As a member logs by default.
pub fn start_plain() -> Result<(), Failure> {
    install(Log { format: LogFormat::Json, outputs: vec![Output::Stderr] }, LogLevel::Info)
}

fn install(log: Log, level: LogLevel) -> Result<(), Failure> {
    let log = LOG.get_or_init(|| log);
    let (ours, libraries) = match level {
        LogLevel::Debug => (LevelFilter::DEBUG, LevelFilter::WARN),
        // Raft's own lines report every retry, and what matters in them is logged by quorate.
        LogLevel::Info => (LevelFilter::INFO, LevelFilter::OFF),
        LogLevel::Warn => (LevelFilter::WARN, LevelFilter::OFF),
        LogLevel::Error => (LevelFilter::ERROR, LevelFilter::OFF),
    };
    let filter = Targets::new().with_target("quorate", ours).with_default(libraries);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(log))?)
}

/// Says why the process ends: in the log if there is one, and always on standard error.
pub fn last_words(reason: &str) {
    let log = LOG.get();
    if let Some(log) = log {
        log.write("fatal", "quorate", Map::from_iter([("msg".into(), reason.into())]));
    }
    if !log.is_some_and(|log| log.outputs.iter().any(|output| matches!(output, Output::Stderr))) {
        writeln!(io::stderr(), "quorate: {reason}").ok();
    }
}

impl Log {
    fn write(&self, level: &str, caller: &str, mut fields: Map<String, Value>) {
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time)).ok();
        let message = fields.shift_remove("msg").unwrap_or_default();
        let line = match self.format {
            LogFormat::Json => {
                let head = [
                    ("level", level.into()),
                    ("ts", time.clone().into()),
                    ("caller", caller.into()),
                    ("msg", message),
                ];
                let head = head.into_iter().map(|(name, value)| (name.to_owned(), value));
                format!("{}\n", Value::Object(head.chain(fields).collect()))
            }
            LogFormat::Console => {
                let message = message.as_str().unwrap_or_default().replace(char::is_control, " ");
                let fields =
                    if fields.is_empty() { String::new() } else { format!("\t{}", Value::Object(fields)) };
                format!("{time}\t{level}\t{caller}\t{message}{fields}\n")
            }
        };
        for output in &self.outputs {
            // A log that cannot be written must not stop the member.
            match output {
                Output::Stderr => io::stderr().write_all(line.as_bytes()).ok(),
                Output::Stdout => io::stdout().write_all(line.as_bytes()).ok(),
                Output::File(file) => file.lock().write(&line, &time).ok(),
            };
        }
    }
}

impl<S: Subscriber> Layer<S> for &'static Log {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warn",
            Level::INFO => "info",
            _ => "debug",
        };
        let mut fields = Fields(Map::new());
        event.record(&mut fields);
        self.write(level, event.metadata().target(), fields.0);
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        let name = match field.name() {
            "message" => "msg".into(),
            // It would take the place of the line's own, which collectors parse.
            name @ ("level" | "ts" | "caller" | "msg") => format!("field.{name}"),
            name => name.into(),
        };
        self.0.insert(name, value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}
