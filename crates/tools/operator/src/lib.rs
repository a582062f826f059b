//! quorate in Kubernetes: the operator that `docs/guides/operator.md` describes, and `--discover=kubernetes:`.
//!
//! `controllers` watches four custom resources and runs a *pass* over one whenever it or its pods change, and on a
//! timer, which `watchdog` cuts short. A pass over a cluster reads the resource, its pods and its volume claims, and asks
//! the members. The pure function in `cluster/plan` turns those facts into steps, and the pass takes them and writes
//! the status.
//!
//! `resources` has the spec and status of each custom resource as types, from which their schemas are derived.
//! Kubernetes' own objects stay JSON, so that what users write into a pod's spec passes through whatever their version.
//!
//! The operator may die after any step. So what it must not forget is in the cluster's *record*, a ConfigMap, and its
//! memory holds only how long things have been wrong. Of several operators one acts, which `leadership` elects.
//!
//! Work on data, which is taking a snapshot or restoring one, is a *task*. It runs in a pod of the resource's own
//! namespace, and never in the operator.
//!
//! `service` is apart from all that: members use it to find each other through the Kubernetes API.
//!
//! A pass changes the membership by one step at most. Pods are bare, each with a claim of its name, and no name is used
//! twice: a StatefulSet cannot remove any but its last member, start a replacement before the old one goes, or keep the
//! leader for last. The record is no part of the status, since tools that copy resources drop that. It is written by
//! compare-and-swap, which also stops an operator that has been deposed. Once a cluster has had a leader, the record gives
//! each pod `--initial-cluster-state=existing`, so that wiped members found nothing.

mod api;
mod backup;
mod cluster;
mod controllers;
mod error;
mod leadership;
mod manifests;
mod owner;
mod pod;
mod probes;
mod resources;
mod schema;
mod scope;
mod service;
mod task;
mod watchdog;

pub use controllers::{Options, run};
pub use error::Error;
pub use manifests::Installation;
pub use service::Service;
pub use task::perform_task;

/// Of the operator's Deployment, account, roles and lease.
const OPERATOR_NAME: &str = "quorate-operator";
/// The name and tag that the Dockerfile's image is built under.
pub const DEFAULT_IMAGE: &str = concat!("quorate:", env!("CARGO_PKG_VERSION"));
