//! Continuous backup to a store of objects, and restoring from it. `docs/guides/backup.md` describes both.
//!
//! A backup holds two kinds of object: snapshots, and the changes between them. No object is ever changed, and their
//! names say how they fit together. So there is no index to keep in step, and a deposed leader can do no harm. The
//! objects that one cluster has written are a *history*, and one URL may hold several.
//!
//! Only the leader writes. For as long as it leads, which is one *tenure*, `shipper` reads what has changed from the
//! member's own store once a second, and `tenure` uploads snapshots and removes what is outdated.
//!
//! A [`Vault`] is the place at a URL, and reads and writes objects, which `envelope` checksums or encrypts. `catalog`
//! tells from names alone what can be restored. `retrieve` reads a snapshot and the changes after it,
//! and `restore` makes a data folder of them.
//!
//! The shipper's queue is the store's history, so a slow backup costs disk for a while, and no memory.

mod backup;
mod catalog;
mod control_plane;
mod envelope;
mod error;
mod founding;
mod location;
mod meter;
mod object;
mod pins;
mod restore;
mod retrieve;
mod shipper;
mod tenure;
mod vault;
mod verify;

pub use backup::Backup;
pub use catalog::{History, Span};
pub use control_plane::ControlPlaneObject;
pub use envelope::Key;
pub use error::Error;
pub use meter::Meter;
pub use object::{Object, format_time};
pub use restore::{Restored, restore};
pub use retrieve::{Archive, Recipient, Retrieved, Target, Wanted};
pub use tenure::Policy;
pub use vault::Vault;
pub use verify::{Verdict, verify};
