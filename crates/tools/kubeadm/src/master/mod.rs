//! A standby master, the switch to it, and a lost master's restore. `docs/guides/moving-a-master.md` describes them for users.
//!
//! All that a master has beside its store is its `kit`: keys, configuration and manifests. A standby is a machine on
//! which `kubeadm init` has been taken as far as the store, from that kit. Its kubelet calls the machine's own API server,
//! which is not there yet. So the cluster does not see it, and it starts a new static pod without waiting for anybody.
//!
//! | Helper pod | Runs on | Job |
//! |---|---|---|
//! | `courier` | The master | Prints the kit, encrypted for one reader, and ends when that changes |
//! | `keeper` | The standby | Reads the courier, and so keeps a current kit |
//! | `sentinel` | The master | Retires its control plane once the standby has been promoted, also after a reboot |
//! | `guard` | A master that was forced or restored | Fences the old store, should that come back |
//! | `backup` | The master | A standby of the store that ships the backup, beside a task that ships the kit |
//!
//! Which store takes writes is settled by the promotion alone. Every other step looks at what is there and can be taken
//! again, so the `record` holds no step, and is removed last.

mod backup;
mod checks;
mod control_plane;
mod courier;
mod fencing;
mod file;
mod helpers;
mod install;
mod keeper;
mod kit;
mod nodes;
mod readiness;
mod record;
mod restore;
mod standby;
mod succession;
mod switch;
pub mod task;
#[cfg(test)]
mod tests;

pub use backup::{BackupOptions, back_up};
pub use checks::Obstacle;
pub use readiness::{Readiness, readiness};
pub use record::Identity;
pub use restore::{RestoreOptions, restore};
pub use standby::{StandbyOptions, stand_by};
pub use switch::{SwitchOptions, switch};
