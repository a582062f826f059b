//! Files that say something by being there.

use std::path::PathBuf;

use quorate_disk::{Dir, Fault, Format};

#[derive(Clone, Copy)]
pub struct Marker {
    name: &'static str,
    format: Format,
}

impl Marker {
    /// The next start is a recovery.
    pub const RECOVER: Self = Self { name: "recover", format: Format { magic: *b"QRT-RCV\n", version: 1 } };
    /// The last start had `--force-new-cluster`.
    pub const FORCED: Self = Self { name: "forced", format: Format { magic: *b"QRT-FRC\n", version: 1 } };
    /// This member has met another one-member cluster under the same flags, and has left the field to it.
    pub const STRAY: Self = Self { name: "stray", format: Format { magic: *b"QRT-STR\n", version: 1 } };

    pub fn path(self, member: &Dir) -> PathBuf {
        member.path().join(self.name)
    }

    /// Fails if the file is there and damaged.
    pub fn is_set(self, member: &Dir) -> Result<bool, Fault> {
        Ok(member.load(self.name, self.format)?.is_some())
    }

    /// Unlike [`Marker::is_set`], it does not read the file.
    pub fn exists(self, member: &Dir) -> Result<bool, Fault> {
        Ok(member.kind(self.name)?.is_some())
    }

    pub fn set(self, member: &Dir) -> Result<(), Fault> {
        member.save(self.name, self.format, &[])
    }

    pub fn clear(self, member: &Dir) -> Result<(), Fault> {
        member.remove(self.name)?;
        member.sync()
    }
}
