//! How far the log is known to be committed.

use quorate_disk::{Dir, Fault, File, Format, unless_full};

use crate::Position;

pub(crate) const NAME: &str = "committed";
const FORMAT: Format = Format { magic: *b"QRT-CMT\n", version: 1 };

/// Lets a restarted member show what it showed before, without waiting for a leader.
///
/// It is never synced, so it costs no disk time. That makes it exact after the process dies, and possibly
/// old or unreadable after the machine does, which only postpones those entries until a leader is heard.
pub struct CommitHint {
    file: File,
    owner: u64,
    /// The position that the file held at the start. No lower one is written, so that replaying a shorter log does not
    /// erase it.
    floor: Option<Position>,
}

impl CommitHint {
    /// Also returns the position that was last written, if it can be read.
    pub fn open(dir: &Dir, owner: u64) -> Result<(Self, Option<Position>), Fault> {
        let file = match dir.open_if_present(NAME)? {
            Some(file) => file,
            None => dir.create(NAME)?,
        };
        let hint = Self { file, owner, floor: None };
        let bytes = hint.file.read_all()?;
        let position = bytes.get(Format::HEADER_BYTES..).and_then(|mut body| Position::decode(&mut body));
        let position = position.filter(|position| hint.encode(*position) == bytes);
        Ok((Self { floor: position, ..hint }, position))
    }

    /// Allows lower positions to be written, for a member that is meant to go on without the entries that it has lost.
    pub fn give_up_floor(&mut self) {
        self.floor = None;
    }

    pub fn write(&self, committed: Position) -> Result<(), Fault> {
        if self.floor.is_some_and(|floor| committed.index < floor.index) {
            return Ok(());
        }
        unless_full(self.file.write_at(0, &self.encode(committed))).map(drop)
    }

    fn encode(&self, position: Position) -> Vec<u8> {
        let mut out = FORMAT.header().to_vec();
        position.encode(&mut out);
        out.extend(self.owner.to_le_bytes());
        out.extend(crc32c::crc32c(&out).to_le_bytes());
        out
    }
}
