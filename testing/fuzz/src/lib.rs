//! What quorate's fuzz targets and seeded tests are made of.
//!
//! Each parser's [`Target`] is in a `fuzz` module of its own crate, behind the feature `fuzzing`.
//! `tests/seeded` drives them all from a seed, and `scripts/fuzz` under libFuzzer.
//!
//! Random bytes never get past a checksum. So a binary format's target reads its input as [`Choices`]: which
//! valid sample to take, how to [`damage`] it, and whether to *forge* it, which is to make the checksums
//! match again. Damage must give an error or the original. A forgery may give other data, but no panic.

mod choices;
mod damage;
mod files;
mod message;
mod seeds;

pub use choices::Choices;
pub use damage::damage;
pub use files::{Files, empty_dir};
pub use message::damage_message;
pub use seeds::{for_each_seed, setting};

pub struct Target {
    pub name: &'static str,
    /// Panics where the parser misbehaves.
    pub run: fn(&[u8]) -> Outcome,
    /// What even a short run must reach, to show that it gets past the parser's first check.
    pub outcomes: &'static [Outcome],
    /// Inputs to start from. A target that reads [`Choices`] needs none.
    pub starts: fn() -> Vec<Vec<u8>>,
    /// The most that one run may hold, beyond a share for each byte of input.
    pub memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Refused,
    /// The sample's own data came back.
    Original,
    /// The sample's data came back without an end that looked unwritten.
    Shortened,
    /// The input was valid, and held other data than any sample.
    Accepted,
}

impl Target {
    /// For a target that reads [`Choices`].
    pub const fn of_samples(name: &'static str, run: fn(&[u8]) -> Outcome) -> Self {
        let outcomes = &[Outcome::Refused, Outcome::Original, Outcome::Accepted];
        Self { name, run, outcomes, starts: Vec::new, memory_bytes: 1 << 20 }
    }

    /// For a target that hands its input to the parser as it is.
    pub const fn of_text(
        name: &'static str,
        run: fn(&[u8]) -> Outcome,
        starts: fn() -> Vec<Vec<u8>>,
    ) -> Self {
        Self { outcomes: &[Outcome::Refused, Outcome::Accepted], starts, ..Self::of_samples(name, run) }
    }
}

impl Outcome {
    /// Judges what a parser made of a sample that was damaged or, if `is_forged`, forged.
    #[track_caller]
    pub fn of<T: PartialEq>(found: &T, original: &T, is_forged: bool) -> Self {
        if found == original {
            return Self::Original;
        }
        assert!(is_forged, "damage gave other data instead of an error");
        Self::Accepted
    }
}
