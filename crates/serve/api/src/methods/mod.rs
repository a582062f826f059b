//! The table of all methods, and the way from a method and its encoded request to the handler's answer.

mod invoke;
mod meter;
mod method;
mod stopwatch;
mod table;

pub(crate) use invoke::{Answer, Metadata, invoke};
pub(crate) use meter::export_all_outcomes;
pub(crate) use method::{Handler, INSIGHT, Method};
pub(crate) use table::METHODS;
