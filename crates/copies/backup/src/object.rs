//! What an object's name says, and what an object of changes holds. Both are part of the format.

use chrono::{DateTime, SecondsFormat};
use prost::Message;
use quorate_machine::{Ancestor, Effects};

pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const CHANGES: &str = "changes";

/// A place in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) revision: i64,
    /// Orders changes that make no revision, such as those to users. It follows the log's index, which all leaders
    /// share.
    pub(crate) sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub(crate) end: Position,
    /// Where changes begin. A snapshot has none.
    pub(crate) after: Option<Position>,
    /// A time that nothing in the object is later than.
    pub(crate) unix_ms: u64,
    /// When the object's last revision was made, or 0 if that is not known. A cluster that has been rolled back makes
    /// revisions with the same numbers again, and this tells them apart.
    pub(crate) witness: u64,
    /// 0 where it is not encrypted.
    pub(crate) key_id: u64,
    /// The birth id of the cluster that wrote it, plus one for each time that its data has been rolled back.
    pub(crate) history: u64,
    pub bytes: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Changes {
    #[prost(message, required, tag = 1)]
    pub(crate) effects: Effects,
    #[prost(message, required, tag = 2)]
    pub(crate) ancestor: Ancestor,
}

impl Object {
    /// The object's path below the backup's URL. Names sort in the order of their `end`.
    pub(crate) fn name(&self) -> String {
        let Self { end: Position { revision, sequence }, unix_ms, witness, key_id, history, .. } = self;
        let stem = format!("{revision:020}-{sequence:020}-{unix_ms}-{witness}-{key_id}");
        match self.after {
            None => format!("{history:016x}/{SNAPSHOTS}/{stem}"),
            Some(after) => format!("{history:016x}/{CHANGES}/{stem}-{}-{}", after.revision, after.sequence),
        }
    }

    /// `None` for a name that is not ours, such as that of an unfinished upload.
    pub(crate) fn parse(history: u64, file_name: &str, bytes: u64) -> Option<Self> {
        let numbers: Vec<u64> =
            file_name.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let position = |revision: u64, sequence: u64| {
            (revision.max(sequence) < i64::MAX as u64 / 4 * 3)
                .then_some(Position { revision: revision as i64, sequence })
        };
        let (&[revision, sequence, unix_ms, witness, key_id], rest) = numbers.split_first_chunk()?;
        let after = match *rest {
            [] => None,
            [revision, sequence] => Some(position(revision, sequence)?),
            _ => return None,
        };
        Some(Self { end: position(revision, sequence)?, after, unix_ms, witness, key_id, history, bytes })
    }
}

/// Writes a time in the form that `quorate restore --time` takes.
pub fn format_time(unix_ms: u64) -> String {
    let time = DateTime::from_timestamp_millis(unix_ms as i64).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
