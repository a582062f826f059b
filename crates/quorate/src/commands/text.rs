//! Keys, names and figures for a terminal.

use std::io::Write;

use tabwriter::TabWriter;

/// Nothing in it can move the cursor, or pass for a new line or column.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for letter in chunk.valid().chars() {
            if matches!(letter, '"' | '\'') { text.push(letter) } else { text.extend(letter.escape_debug()) }
        }
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// Cells are separated by tabs. It is empty where there are no rows.
pub fn table(heading: &str, rows: impl IntoIterator<Item = String>) -> String {
    let (mut writer, rows) = (TabWriter::new(Vec::new()), Vec::from_iter(rows));
    if !rows.is_empty() {
        writeln!(writer, "{heading}\n{}", rows.join("\n")).ok();
    }
    let text = String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned();
    text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn bytes(count: u64) -> String {
    indicatif::HumanBytes(count).to_string()
}

pub fn millis(micros: u64) -> String {
    format!("{:.1} ms", micros as f64 / 1000.0)
}

pub fn or_dash(text: &str) -> String {
    if text.is_empty() { "-".into() } else { printable(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_terminal_would_obey_is_escaped() {
        assert_eq!(printable("/é \"a\"\t\n\x1b[2J\u{202e}"), "/é \"a\"\\t\\n\\u{1b}[2J\\u{202e}");
        assert_eq!(printable(b"a\xff\\"), "a\\xff\\\\");
    }
}
