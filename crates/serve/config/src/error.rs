//! Why a member will not start.

/// One line that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    exit_code: u8,
}

impl Error {
    /// As in etcd: 2 if the command line cannot be parsed, otherwise 1.
    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }

    pub(crate) fn new(message: impl AsRef<str>) -> Self {
        // Our own messages quote the user's text, but those of libraries may not.
        let mut line = String::new();
        for character in message.as_ref().chars() {
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                line.extend(character.escape_default());
            } else {
                line.push(character);
            }
        }
        Self { message: line, exit_code: 1 }
    }

    pub(crate) fn usage(message: impl AsRef<str>) -> Self {
        Self { exit_code: 2, ..Self::new(message) }
    }
}
