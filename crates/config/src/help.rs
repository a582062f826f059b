//! `--help`, written from the table of flags.

use crate::flags::{self, Disposition, Flag};
use crate::value::Kind;

const INTRODUCTION: &str = "\
Usage: quorate [FLAGS]

Runs one member of a cluster that serves etcd's API, with the flags of etcd 3.4 to 3.7.
--some-flag=VALUE can also be given as the variable ETCD_SOME_FLAG, but not as both.
Lists are separated by commas. A duration is written like 500ms, 5s or 1h30m.
";

const WIDTH: usize = 100;

pub fn help() -> String {
    let mut text = INTRODUCTION.to_owned();
    for (task, flags) in flags::GROUPS {
        let described: String = with(Disposition::Honoured, flags.iter()).map(describe).collect();
        if !described.is_empty() {
            text += &format!("\n{task}:\n{described}");
        }
    }
    text + "\nRefused when switched on, because they are not built yet:\n"
        + &wrapped_names(Disposition::Refused)
        + "\nAccepted with a notice, and without effect:\n"
        + &wrapped_names(Disposition::Ignored)
}

fn with(
    disposition: Disposition,
    flags: impl Iterator<Item = &'static Flag>,
) -> impl Iterator<Item = &'static Flag> {
    flags.filter(move |flag| flag.disposition == disposition)
}

fn written(spelling: &str) -> String {
    if flags::is_gate(spelling) {
        format!("--feature-gates={spelling}=true")
    } else {
        format!("--{spelling}")
    }
}

fn describe(flag: &Flag) -> String {
    let value = match flag.kind {
        Kind::Switch | Kind::Anything => String::new(),
        Kind::Count | Kind::Integer => " NUMBER".into(),
        Kind::Interval => " DURATION".into(),
        Kind::Text if flag.name().ends_with("-file") || flag.name().ends_with("-dir") => " PATH".into(),
        Kind::Text => " TEXT".into(),
        Kind::OneOf(choices) => format!(" {}", choices.join("|")),
        Kind::List => " LIST".into(),
        Kind::Urls => " URLS".into(),
    };
    let default = match flag.default {
        "" | "false" => String::new(),
        default => format!(" (default: {default})"),
    };
    let older: String =
        flag.spellings().skip(1).map(|older| format!("      Also {}\n", written(older))).collect();
    format!("  {}{value}{default}\n      {}\n{older}", written(flag.name()), flag.note)
}

fn wrapped_names(disposition: Disposition) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in with(disposition, flags::all()).flat_map(Flag::spellings).map(written) {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() < WIDTH => *line += &format!(" {name}"),
            _ => lines.push(format!("  {name}")),
        }
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_names_every_spelling() {
        let help = help();
        assert!(
            help.contains("  --max-txn-ops NUMBER (default: 128)\n      Most operations in a transaction\n")
        );
        for name in flags::all().flat_map(Flag::spellings).map(written) {
            assert!(help.split_whitespace().any(|word| word == name), "{name}");
        }
    }

    fn names(flag: &Flag) -> String {
        let quote = |spelling| match flags::is_gate(spelling) {
            true => format!("gate `{spelling}`"),
            false => format!("`--{spelling}`"),
        };
        flag.spellings().map(quote).collect::<Vec<_>>().join(", ")
    }

    fn row_with_default(flag: &Flag) -> String {
        let default = if flag.default.is_empty() { String::new() } else { format!("`{}`", flag.default) };
        format!("| {} | {default} | {} |\n", names(flag), flag.note)
    }

    fn manual_tables() -> String {
        let mut text = String::new();
        for (task, flags) in flags::GROUPS {
            let rows: String = with(Disposition::Honoured, flags.iter()).map(row_with_default).collect();
            if !rows.is_empty() {
                text += &format!("\n### {task}\n\n| Flag | Default | Effect |\n|---|---|---|\n{rows}");
            }
        }
        text += "\n## Refused flags\n\n| Flag | Accepted value | Remedy |\n|---|---|---|\n";
        text.extend(with(Disposition::Refused, flags::all()).map(row_with_default));
        text += "\n## Ignored flags\n\n| Flags | Reason |\n|---|---|\n";
        let ignored: Vec<_> = with(Disposition::Ignored, flags::all()).collect();
        for alike in ignored.chunk_by(|one, next| one.note == next.note) {
            let names: Vec<_> = alike.iter().copied().map(names).collect();
            text += &format!("| {} | {} |\n", names.join(", "), alike[0].note);
        }
        text
    }

    #[test]
    fn the_manual_matches_the_table() {
        const HEADING: &str = "## Honoured flags\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (prose, tables) = manual.split_once(HEADING).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, format!("{prose}{HEADING}{}", manual_tables())).unwrap();
        } else {
            assert!(tables == manual_tables(), "run `UPDATE_DOCS=1 cargo test -p quorate-config`");
        }
    }
}
