//! When a running member gives up its cluster for another with the same id: a recovered one, a restored one, or the one
//! that it had before it was wiped. It halts, and `repair` has it take a place in the other as an empty member would.

mod driver;
mod lone_founder;
mod recoveries;
mod restores;
mod situation;

pub(crate) use driver::GivingWay;
pub(crate) use lone_founder::place_in;
pub(crate) use recoveries::check_not_left_behind;
pub(crate) use restores::{awaits, comes_after};
