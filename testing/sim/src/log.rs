//! The members' logs as one, by simulated time.

use std::{cell::Cell, fmt};

use quorate_runtime::Process;
use tokio::time::Instant;
use tracing_subscriber::{
    filter::Targets,
    fmt::{format::Writer, time::FormatTime},
    prelude::*,
};

thread_local! {
    pub static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct TimeAndPlace;

impl FormatTime for TimeAndPlace {
    fn format_time(&self, out: &mut Writer) -> fmt::Result {
        let name = Process::current().map_or("--".into(), |process| process.name());
        write!(out, "{:7.3} {name}", BEGAN.get().map_or(0.0, |began| began.elapsed().as_secs_f64()))
    }
}

pub fn print(targets: Targets) {
    let lines =
        tracing_subscriber::fmt::layer().with_timer(TimeAndPlace).with_target(false).with_test_writer();
    tracing_subscriber::registry().with(lines).with(targets).init();
}
