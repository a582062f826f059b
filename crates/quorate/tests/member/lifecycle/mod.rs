//! Founding, joining, leaving, repair and recovery.

mod addresses;
mod corruption;
mod joining;
mod membership;
mod mishaps;
mod recovery;
mod registration;
mod repair;
mod start_failures;
mod stopping;
mod strangers;
mod wiped;
