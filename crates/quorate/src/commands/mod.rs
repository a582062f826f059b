//! The subcommands, one to a file, and what several of them share.

pub mod backup;
pub mod completions;
mod connection;
pub mod dev;
pub mod doctor;
pub mod etcdctl;
pub mod gateway;
pub mod grpc_proxy;
pub mod insight;
pub mod kubeadm;
pub mod members;
mod meter;
pub mod operator;
mod past;
pub mod promote;
pub mod recover;
pub mod restore;
pub mod rewind;
mod seeds;
pub mod snapshot;
mod text;

use std::path::Path;

use quorate_folder::DataFolder;

use crate::output::{Output, WriteOut};

/// Refuses what a start would: a folder that holds two histories, of which a command could only guess one.
fn stopped_member(data_dir: &Path, wal_dir: Option<&Path>) -> Result<DataFolder, quorate_folder::Error> {
    let folder = DataFolder::lock_existing(data_dir, wal_dir)?;
    quorate_etcd_files::check_leftovers(&folder).map(|()| folder)
}
