//! quorate's state leaving and entering in etcd's formats. `docs/guides/snapshots.md` describes both ways.
//!
//! A [`Snapshot`] streams a member's state as etcd's database file. [`find_initial_state`] turns a folder that etcd has
//! run on, or one made by `etcdutl snapshot restore`, into the state that a new cluster starts from. A
//! [`SnapshotFile`] reads a snapshot of either product as effects for a machine.

mod bbolt;
mod database;
mod error;
mod folder;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod snapshot;
mod snapshot_file;
mod tables;
mod term;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use folder::{check_leftovers, find_initial_state};
pub use snapshot::{Blob, Blobs, Snapshot};
pub use snapshot_file::SnapshotFile;

/// Restores a snapshot that is in memory, without its trailing digest.
#[cfg(feature = "simulated")]
pub fn import(file: &[u8], store: quorate_store::Store) -> Result<quorate_machine::Machine, Error> {
    database::Database::open(file)
        .and_then(|database| database.import(store))
        .map_err(|problem| problem.in_file("memory"))
}
