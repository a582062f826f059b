//! A progress bar on a terminal, and a line for each stage anywhere else.

use std::io::{IsTerminal, Write, stderr};

use indicatif::{ProgressBar, ProgressStyle};
use quorate_backup::Meter;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg:12} {wide_bar} {bytes}/{total_bytes} {eta:>4}");
        Self(ProgressBar::new(0).with_style(style.expect("the template is valid")))
    }
}

impl Meter for Bar {
    fn begin(&self, stage: &'static str, bytes: u64) {
        self.0.set_message(stage);
        self.0.set_length(bytes);
        self.0.reset();
        if !stderr().is_terminal() && bytes > 0 {
            self.note(format!("{stage} {bytes} bytes"));
        }
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }

    fn note(&self, text: String) {
        self.0.suspend(|| writeln!(stderr(), "{text}").ok());
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
