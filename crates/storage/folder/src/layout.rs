//! The names of a member's files, and finding them in either version of the layout.

use std::path::PathBuf;

use quorate_disk::{Dir, Fault, Kind};
use quorate_store::Folder;
use quorate_wal::Wal;

pub(crate) const MEMBER: &str = "member";
pub const WAL: &str = "wal";
pub const STORE: &str = "store";
pub const IDENTITY: &str = "identity";
/// Exists while a folder is being set up. Without it, files with no identity are somebody's data.
pub(crate) const UNFINISHED: &str = "unfinished";
pub const NOTICE: &str = "repair";
pub(crate) const RESTORED: &str = "restored";
pub const TAKEOVER: &str = "takeover";
/// Holds the files that the last repair set aside.
pub(crate) const DAMAGED: &str = "damaged";

/// The folders that hold a member's files.
#[derive(Clone)]
pub struct Places {
    pub member: Dir,
    pub wal: Dir,
}

impl Places {
    pub fn store(&self) -> Result<Folder, Fault> {
        Folder::new(self.member.child(STORE)?)
    }
}

/// The folder `member` in a data folder, if there is one.
pub(crate) fn member_in(root: &Dir) -> Result<Option<Dir>, Fault> {
    root.kind(MEMBER)?.map(|_| root.child(MEMBER)).transpose()
}

pub(crate) fn holder_in(root: &Dir, name: &str) -> Result<Option<Dir>, Fault> {
    if holds(root, name)? {
        return Ok(Some(root.clone()));
    }
    let member = member_in(root)?;
    Ok(if member.as_ref().map_or(Ok(false), |member| holds(member, name))? { member } else { None })
}

/// Whether quorate has come further in this data folder than to begin setting it up.
pub(crate) fn has_own_data(root: &Dir) -> Result<bool, Fault> {
    let has = |name| holder_in(root, name).map(|holder| holder.is_some());
    Ok(has(IDENTITY)? || has(RESTORED)? || has(NOTICE)? || (has(STORE)? && !has(UNFINISHED)?))
}

/// Whether the folder has a member's file of this name, or a subfolder with a member's files in it. A failed start
/// leaves empty ones, and a data folder may have others of its owner's.
pub(crate) fn holds(dir: &Dir, name: &str) -> Result<bool, Fault> {
    let is_own: fn(&str) -> bool = match name {
        STORE => |name| name == "manifest" || name.ends_with(".seg"),
        WAL => Wal::owns,
        _ => return Ok(dir.kind(name)? == Some(Kind::File)),
    };
    Ok(dir.list_child(name)?.iter().any(|name| is_own(name)))
}

pub(crate) fn real_path(dir: &Dir) -> PathBuf {
    dir.path().canonicalize().unwrap_or_else(|_| dir.path().into())
}
