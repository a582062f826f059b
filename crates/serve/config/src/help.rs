//! `--help` and what shells complete, written from the table of flags.

use crate::flags::{self, Disposition, Flag};
use crate::value::Kind;

const INTRODUCTION: &str = "\
A member takes the flags of etcd 3.4 to 3.7, which follow by task.
--some-flag=VALUE can also be given as the variable ETCD_SOME_FLAG, but not as both.
Lists are separated by commas. A duration is written like 500ms, 5s or 1h30m.
";

const WIDTH: usize = 100;

/// An honoured flag under its current name.
pub struct Suggestion {
    pub name: &'static str,
    pub effect: &'static str,
    pub operand: Option<Operand>,
}

/// What follows a flag.
pub enum Operand {
    Path,
    OneOf(&'static [&'static str]),
    /// With the word that stands for it.
    Other(&'static str),
}

/// The flags that a shell should offer.
pub fn suggestions() -> impl Iterator<Item = Suggestion> {
    with(Disposition::Honoured, flags::all())
        .filter(|flag| !flags::is_gate(flag.name()))
        .map(|flag| Suggestion { name: flag.name(), effect: flag.note, operand: operand(flag) })
}

fn operand(flag: &Flag) -> Option<Operand> {
    const PATH_ENDINGS: [&str; 5] = ["-file", "-dir", "-cert", "-cacert", "-key"];
    Some(match flag.kind {
        Kind::Switch | Kind::Anything => return None,
        Kind::Count | Kind::Integer => Operand::Other("NUMBER"),
        Kind::Interval => Operand::Other("DURATION"),
        Kind::Text if PATH_ENDINGS.iter().any(|ending| flag.name().ends_with(ending)) => Operand::Path,
        Kind::Text => Operand::Other("TEXT"),
        Kind::OneOf(choices) => Operand::OneOf(choices),
        Kind::List => Operand::Other("LIST"),
        Kind::Urls => Operand::Other("URLS"),
    })
}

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
    let value = match operand(flag) {
        None => String::new(),
        Some(Operand::Path) => " PATH".into(),
        Some(Operand::OneOf(choices)) => format!(" {}", choices.join("|")),
        Some(Operand::Other(word)) => format!(" {word}"),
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
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/reference/configuration.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (prose, tables) = manual.split_once(HEADING).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, format!("{prose}{HEADING}{}", manual_tables())).unwrap();
        } else {
            assert!(tables == manual_tables(), "run `UPDATE_DOCS=1 cargo test -p quorate-config`");
        }
    }
}
