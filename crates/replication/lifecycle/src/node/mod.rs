//! A running member as the API sees it, and the wiring that starts one.

mod duties;
mod handle;
mod members;
mod start;
mod tasks;
mod vitals;

pub use handle::{Node, Progress};
