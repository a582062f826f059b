//! `quorate kubeadm`. [`master`] moves a whole master to another machine, and has its own design. The rest changes what runs
//! in kubeadm's etcd pod, which `docs/guides/kubeadm.md` describes for users. Both act through `host`.
//!
//! `plan` decides, from facts and without I/O. `drive` gathers those facts and takes the steps, each of which can be
//! taken again. A journal on the master says which step is next, so a command that is run again finishes the job.
//!
//! # Why there is a stand-in
//!
//! Before the kubelet starts a static pod that has changed, it replaces that pod's *mirror* in the API server. With
//! the store down, that call hangs for up to a minute. So the new store first runs in a pod of another name, the
//! *stand-in*, which is started while the API still answers and waits at a *gate* until the old store has stopped.
//! While the stand-in serves, the kubelet makes the real pod's mirror, and the stand-in then makes way.
//!
//! While the store is down no manifest is ever removed, because the kubelet would delete its mirror from its main loop,
//! and start no container until that call ended. The pod is *parked* instead: replaced by one that does nothing.
//!
//! # Several masters
//!
//! A plan holds all that its steps need, since neither the store nor the API may answer then. Masters agree through the
//! store, and each reads the agreement from its own member, so none needs a quorum to follow it. For a revert the
//! agreement is a standby's fence. Behind it all members hold the same data, and each master restores from its own.

mod drive;
mod error;
mod host;
pub mod master;
mod plan;
pub mod task;

pub use drive::{Options, run};
pub use error::Error;
pub use plan::{Goal, Image};
