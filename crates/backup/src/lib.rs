//! Continuous backup to a store of objects, and restoring from it. `docs/backup.md` describes both.
//!
//! The leader ships snapshots, and the effects between them. No object is ever changed, and their names say how they
//! fit together, so there is no index to keep in step and a deposed leader can do no harm.

mod backup;
mod catalog;
mod envelope;
mod error;
mod founding;
mod location;
mod meter;
mod object;
mod pins;
mod restore;
mod shipper;
mod tenure;
mod vault;
mod verify;

pub use backup::Backup;
pub use catalog::{History, Span};
pub use envelope::Key;
pub use error::Error;
pub use meter::Meter;
pub use object::{Object, format_time};
pub use restore::{Options, Restored, Target, restore_backup, restore_file};
pub use tenure::Policy;
pub use vault::Vault;
pub use verify::{Verdict, verify};
