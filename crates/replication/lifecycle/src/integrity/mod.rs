//! Finding damaged files, and members whose data differs, while the other copies are still sound.

mod audit;
mod comparison;
mod hashing;
mod scrub;

pub(crate) use audit::{Evidence, audit};
pub(crate) use comparison::Comparison;
pub(crate) use hashing::{check_at_start, check_regularly, digest_compactions};
pub(crate) use scrub::scrub;
