//! Moving etcd's files out of the way once a member has data of its own, and keeping etcd out from then on.

use std::path::Path;

use quorate_disk::{Dir, Fault, Kind};
use tracing::info;

use crate::{
    error::Error,
    layout::{MEMBER, WAL},
};

/// What was in `member` before, laid out as it was, so that it can be put back in that place.
pub(crate) const ASIDE: &str = "before-quorate";
/// The same, until it is complete.
const PARTIAL: &str = "before-quorate.partial";
const SNAP: &str = "snap";
const DATABASE: &str = "snap/db";
const NOTE: &str = "README";
pub(crate) const NOTE_PATH: &str = "snap/db/README";
const NOTE_TEXT: &str = "\
This member's data is quorate's, which has no single database file. A folder stands in the place of etcd's, so that
etcd cannot start here on old data or none, and a job that copies the file fails instead of saving nothing.

To back up:  etcdctl snapshot save FILE, or quorate snapshot save FILE --data-dir=DIR while the member is stopped.
To restore:  replace the whole folder \"member\" with a restored one. Copy nothing in here.
";

/// Whether this is the name of a file of etcd's log. quorate's have no dash.
pub fn is_etcd_log(name: &str) -> bool {
    let numbers = name.strip_suffix(".wal").and_then(|stem| stem.split_once('-'));
    numbers.is_some_and(|(file, index)| [file, index].iter().all(|hex| u64::from_str_radix(hex, 16).is_ok()))
}

/// Whether any of etcd's data is where etcd looks for it.
pub fn has_etcd_files(member: &Dir) -> Result<bool, Fault> {
    Ok(has_database(member)?
        || member.list_child(SNAP)?.iter().any(|name| name.ends_with(".snap"))
        || member.list_child(WAL)?.iter().any(|name| is_etcd_log(name)))
}

pub(crate) fn is_kept_out(dir: &Dir) -> Result<bool, Fault> {
    Ok(dir.kind(DATABASE)? == Some(Kind::Folder))
}

fn has_database(dir: &Dir) -> Result<bool, Fault> {
    Ok(dir.kind(DATABASE)? == Some(Kind::File))
}

fn has_begun_to_move(member: &Dir) -> Result<bool, Fault> {
    Ok(member.kind(&format!("{PARTIAL}/{DATABASE}"))?.is_some())
}

/// Whether there are files of etcd's that are not already on their way aside.
pub(crate) fn await_a_decision(member: &Dir) -> Result<bool, Fault> {
    Ok(has_etcd_files(member)? && !has_begun_to_move(member)?)
}

/// Refuses what `cp` and `mv` leave where their target has turned out to be a folder.
pub(crate) fn check_for_strays(member: &Dir) -> Result<(), Error> {
    let path = member.path();
    if let Some(name) = member.list_child(DATABASE)?.iter().find(|name| *name != NOTE) {
        return Err(Error::Unfit(format!(
            "{:?} has been copied into a folder that only stands in for etcd's database; to restore it, move it out, \
             move {path:?} aside and run `quorate restore` or `etcdutl snapshot restore`; to go on with this \
             member's own data, just move it out",
            path.join(DATABASE).join(name)
        )));
    }
    if member.kind(MEMBER)?.is_some() {
        return Err(Error::Unfit(format!(
            "{:?} has been moved into {path:?} rather than into its place; keep one of the two at that path, and \
             move the other away",
            path.join(MEMBER)
        )));
    }
    // etcd has been started in the instant when there was nothing at that path.
    if has_begun_to_move(member)? && has_database(member)? {
        return Err(beside_own_data(path));
    }
    Ok(())
}

pub(crate) fn beside_own_data(member: &Path) -> Error {
    Error::Unfit(format!(
        "the folder {member:?} holds both quorate's data and other data of etcd's; to restore, replace that whole folder \
         with a restored one; to keep quorate's, move \"snap\" out of it, and the files in \"wal\" that have a dash \
         in their names"
    ))
}

/// Puts a folder at the path of etcd's database, on which every etcd exits. Not while etcd's files are still the data.
pub(crate) fn keep_etcd_out(member: &Dir) -> Result<(), Fault> {
    if has_etcd_files(member)? { Ok(()) } else { stand_in_for_database(member) }
}

fn stand_in_for_database(member: &Dir) -> Result<(), Fault> {
    let folder = member.child(DATABASE)?;
    if folder.kind(NOTE)?.is_none() {
        // The folder does the job alone, and a member must start on a full disk.
        let write = || folder.create(NOTE)?.write_at(0, NOTE_TEXT.as_bytes());
        quorate_disk::unless_full(write())?;
    }
    Ok(())
}

/// For a member that has its own data, before it serves any. After a crash at any step, calling it again finishes.
pub fn set_aside(member: &Dir, wal: &Dir) -> Result<(), Fault> {
    if !has_etcd_files(member)? && member.kind(PARTIAL)?.is_none() {
        return Ok(());
    }
    // The database goes first and alone. With all else in place, an etcd that starts before the folder stands in for
    // it either exits or replays its whole log. Without its `.snap` files it could start empty.
    let (snap, partial) = (member.child(SNAP)?, member.child(PARTIAL)?);
    let snap_aside = partial.child(SNAP)?;
    if has_database(member)? {
        snap.move_all_to(&["db"], &snap_aside)?;
    }
    stand_in_for_database(member)?;
    snap.move_all_to(&Vec::from_iter(snap.list()?.into_iter().filter(|name| name != "db")), &snap_aside)?;

    let own_wal = member.child(WAL)?;
    match own_wal.move_all_to(&log_files(&own_wal)?, &partial.child(WAL)?) {
        Err(fault) if fault.is_across_mounts() => set_log_aside_in_place(&own_wal)?,
        moved => moved?,
    }
    set_log_aside_in_place(wal)?;
    let name = complete(member)?;
    info!(folder = ?member.path().join(name), "set etcd's files aside; they are no longer read, and can be removed");
    Ok(())
}

/// With the files that etcd makes ahead of use, and the copies that it keeps when it repairs one.
fn log_files(dir: &Dir) -> Result<Vec<String>, Fault> {
    let is_etcds =
        |name: &String| is_etcd_log(name.trim_end_matches(".broken")) || name == "0.tmp" || name == "1.tmp";
    Ok(dir.list()?.into_iter().filter(is_etcds).collect())
}

/// For a log that may be on a disk of its own.
fn set_log_aside_in_place(dir: &Dir) -> Result<(), Fault> {
    let files = log_files(dir)?;
    if !files.is_empty() || dir.kind(PARTIAL)?.is_some() {
        dir.move_all_to(&files, &dir.child(PARTIAL)?)?;
        complete(dir)?;
    }
    Ok(())
}

/// Returns the folder's name, which has a number where an earlier takeover has left one too.
fn complete(dir: &Dir) -> Result<String, Fault> {
    let (taken, mut name) = (dir.list()?, ASIDE.to_owned());
    for number in 2.. {
        if !taken.contains(&name) {
            break;
        }
        name = format!("{ASIDE}-{number}");
    }
    dir.rename_child(PARTIAL, &name)?;
    dir.sync().map(|()| name)
}
