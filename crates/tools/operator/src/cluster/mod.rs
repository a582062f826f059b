//! The resources `EtcdCluster` and `Cluster`. Begin at `pass`, which calls the other files in order.

mod acceptance;
mod act;
mod addresses;
mod certificates;
mod clocks;
mod context;
mod network_policy;
mod objects;
mod observe;
mod pass;
mod plan;
mod pod;
mod problems;
mod record;
mod replies;
mod restore;
mod snapshots;
mod status;
mod supporting;

pub(crate) use clocks::Clocks;
pub(crate) use pass::pass;
pub(crate) use restore::{note_missing_target, target as restore_target};
