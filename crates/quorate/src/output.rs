//! What commands print, and in which form.

use std::io::{ErrorKind, Write, stdout};

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    // etcdctl's other forms for people, and its variable where that is empty.
    #[value(aliases = ["table", "fields", ""])]
    Simple,
    Json,
}

#[derive(clap::Args)]
pub struct WriteOut {
    /// For people, or for programs
    #[arg(long = "write-out", short = 'w', env = "ETCDCTL_WRITE_OUT", value_enum, default_value = "simple")]
    pub output: Output,
}

/// A closed pipe, as in `quorate --help | head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    print_while_read(text).map(drop)
}

/// Returns whether anybody still reads.
pub fn print_while_read(text: &str) -> Result<bool, Failure> {
    print_bytes(escape_c1(text).as_bytes())
}

/// As they are. Returns whether anybody still reads.
pub fn print_bytes(bytes: &[u8]) -> Result<bool, Failure> {
    match stdout().write_all(bytes).and_then(|()| stdout().flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write the output: {error}").into()),
    }
}

/// JSON allows these controls in a string, and some terminals obey them.
pub fn escape_c1(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped
}
