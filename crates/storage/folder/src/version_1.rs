//! Migrating version 1 of the data folder, in which a member's files lay beside `member` rather than in it.
//!
//! It only renames, and keeps no record of its progress: whatever is at an old place is moved. The order keeps release
//! 0.1.0 from serving old or empty data at any step. That release takes a folder with `member` and without `identity`
//! or `restored` for etcd's, and exits where etcd's files are not there. So those go first, then these two, then the rest.

use std::{
    fmt::Display,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use quorate_disk::{Dir, Fault, Kind};
use quorate_wal::Wal;
use tracing::info;

use crate::{
    error::Error,
    etcd_files,
    layout::{DAMAGED, IDENTITY, Places, STORE, WAL, has_own_data, holds, real_path},
};

/// Each shows that a folder is of version 1. They are moved in this order.
const NAMES: [&str; 7] = ["restored", "identity", "repair", "recover", "takeover", "unfinished", STORE];

/// Whether there are such files in this data folder, the log apart.
pub(crate) fn is_in(root: &Dir) -> Result<bool, Fault> {
    NAMES.iter().try_fold(false, |found, name| Ok(found || holds(root, name)?))
}

pub(crate) fn check_for_two_members(root: &Dir, member: &Dir) -> Result<(), Error> {
    for name in [IDENTITY, STORE] {
        if holds(root, name)? && holds(member, name)? {
            return Err(Error::Unfit(format!(
                "the folder {:?} holds two members' data, one in \"member\" and one of quorate 0.1.0 beside it; move \
                 one of them away",
                root.path()
            )));
        }
    }
    Ok(())
}

pub(crate) fn migrate(root: &Dir, has_wal_dir: bool, places: &Places) -> Result<(), Error> {
    let member = &places.member;
    let refuse = |problem: &dyn Display| {
        Error::Unfit(format!(
            "{problem}; this release keeps all of a member's files in {:?}, so mount or link that in there, or, for a \
             log that has a disk of its own, pass --wal-dir={:?}",
            member.path(),
            root.path().join(WAL)
        ))
    };
    // Before anything is moved, so that release 0.1.0 can still be put back.
    if let Some(path) = immovable(root, has_wal_dir, member)? {
        return Err(refuse(&format!("{path:?} is a link or is on another file system")));
    }
    let moved = move_files(root, has_wal_dir, places)
        .map_err(|fault| if fault.is_across_mounts() { refuse(&fault) } else { fault.into() })?;
    if moved {
        info!(folder = ?member.path(), "moved this member's files to where this release keeps them");
    }
    Ok(())
}

/// A relative link would dangle once it is moved, and nothing can be renamed into another file system.
fn immovable(root: &Dir, has_wal_dir: bool, member: &Dir) -> Result<Option<PathBuf>, Fault> {
    let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
    for name in [Some(STORE), (!has_wal_dir).then_some(WAL)].into_iter().flatten() {
        let path = root.path().join(name);
        if holds(root, name)? && (path.is_symlink() || device(&path) != device(member.path())) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Returns whether there were any.
fn move_files(root: &Dir, has_wal_dir: bool, Places { member, wal }: &Places) -> Result<bool, Fault> {
    let has_files = is_in(root)?;
    if has_files {
        if has_own_data(root)? {
            etcd_files::set_aside(member, wal)?;
        }
        let is_incidental = |name: &String| {
            name == "download"
                || (name.starts_with("replaced-") && (name.ends_with(".db") || name.ends_with(".new")))
                || name.strip_suffix(".new").is_some_and(|replaced| NAMES.contains(&replaced))
                // A log's folder has one of its own.
                || (name == DAMAGED && real_path(wal) != real_path(root))
        };
        root.move_all_to(&Vec::from_iter(root.list()?.into_iter().filter(is_incidental)), member)?;
        for name in NAMES {
            if holds(root, name)? {
                root.move_all_to(&[name], member)?;
            }
        }
    }
    let mut log = if has_wal_dir { Vec::new() } else { root.list_child(WAL)? };
    log.retain(|name| Wal::owns(name) || name == DAMAGED);
    if !log.is_empty() {
        root.child(WAL)?.move_all_to(&log, wal)?;
    }
    // Release 0.1.0 makes these two even where it then exits.
    for name in [STORE, WAL] {
        if root.kind(name)? == Some(Kind::Folder)
            && root.list_child(name)?.is_empty()
            && real_path(wal) != real_path(&root.child(name)?)
        {
            match root.remove_child(name) {
                Err(fault) if fault.is_across_mounts() => {}
                removed => removed?,
            }
        }
    }
    Ok(has_files || !log.is_empty())
}
