//! The data folder, snapshots, backups and standbys.

mod backup;
mod data_folder;
mod old_formats;
mod restore;
mod rewind;
mod snapshot_save;
mod standby;
