//! A member's data folder: where its files are, and the small ones that say what state it is in.
//!
//! The tools around etcd take `DATA/member` for the data: they remove it to start afresh, and put a restored one in
//! its place. So all that a member stores is in there. etcd itself must never start on it, since it would find old
//! data or none, and a folder at the path of etcd's database sees to that. `docs/internals/formats.md` draws the tree.
//!
//! A [`DataFolder`] is locked, checked and migrated, and then gives the [`Places`] of the store and the log. The
//! [`Identity`] is written last when a folder is set up, so a folder without one holds no data. This crate only reads
//! and writes. What to do about what it finds is decided in `quorate-lifecycle`.

pub mod advertised;
mod data_folder;
mod error;
pub mod etcd_files;
mod identity;
mod initial_state;
pub mod layout;
mod markers;
mod notice;
mod occupant;
mod restoration;
mod small_file;
pub mod takeover_vote;
mod version_1;

pub use data_folder::DataFolder;
pub use error::Error;
pub use identity::Identity;
pub use initial_state::{EtcdLog, InitialState};
pub use layout::Places;
pub use markers::Marker;
pub use notice::Notice;
pub use occupant::Occupant;
pub use restoration::Restoration;
