//! The cluster level.
//!
//! Members of two releases share a cluster during an upgrade. The level says what the log, checkpoints and peers'
//! messages may hold, and it rises only once every member knows the next one. `docs/internals/formats.md` has the rules.

use std::fmt;

/// Never falls in a cluster. A release knows every level up to its highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(u32);

impl Level {
    /// Release 0.1, which knows nothing of levels. Every cluster begins here.
    pub const ONE: Self = Self(1);
    /// Release 0.2.
    pub const TWO: Self = Self(2);
    /// The highest that this release knows.
    pub const HIGHEST: Self = Self::TWO;

    /// 0, which is what an absent field reads as, means the first level.
    pub fn from_number(number: u32) -> Self {
        Self(number.max(1))
    }

    pub fn number(self) -> u32 {
        self.0
    }

    /// For a field that release 0.1 lacks, and that is therefore left out at the first level.
    pub fn to_field(self) -> u32 {
        if self == Self::ONE { 0 } else { self.0 }
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
