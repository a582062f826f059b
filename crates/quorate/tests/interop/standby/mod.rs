//! Standbys of real etcd, and promotions that are interrupted.

mod interruptions;
mod of_etcd;

use quorate_harness::{Cluster, Plan};

use crate::programs::{self, plan};

fn standby_of(source: &Cluster, size: u16) -> Plan {
    plan(programs::quorate(), size).token("standby").flag("standby-of", source.urls().join(","))
}
