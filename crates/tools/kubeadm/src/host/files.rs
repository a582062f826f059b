//! Changes to files that a power cut leaves either done or not done.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use chrono::Utc;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::error::{Context, Result};

pub(crate) fn timestamp() -> String {
    Utc::now().format("%Y%m%dT%H%M%SZ").to_string()
}

/// `None` where there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    if_found(fs::read_to_string(path)).cannot_at("read", path)
}

pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    write_by_way_of(&path.with_extension("unfinished"), path, text.as_bytes())
}

/// `None` where there is no such file.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?.map(|text| serde_json::from_str(&text).cannot_at("read", path)).transpose()
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, &serde_json::to_string_pretty(value).cannot_at("write", path)?)
}

/// With the folders that lead to it, which anybody may enter.
pub(crate) fn install(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    fs::create_dir_all(parent(path)).cannot_at("create", parent(path))?;
    let mut file = draft(&path.with_added_extension("unfinished"))?;
    file.write_all(bytes).cannot_at("write", path)?;
    file.as_file().set_permissions(Permissions::from_mode(mode & 0o777)).cannot_at("write", path)?;
    persist(file, path)
}

pub(crate) fn write_by_way_of(unfinished: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = draft(unfinished)?;
    file.write_all(bytes).cannot_at("write", path)?;
    persist(file, path)
}

/// A file that only its owner can read. Its name is fixed, so that the next run replaces one that a crash has left.
pub(crate) fn draft(path: &Path) -> Result<NamedTempFile> {
    remove(path)?;
    let name = path.file_name().unwrap_or_default();
    tempfile::Builder::new().prefix(name).rand_bytes(0).tempfile_in(parent(path)).cannot_at("write", path)
}

pub(crate) fn persist(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all().cannot_at("write", path)?;
    file.persist(path).cannot_at("write", path)?;
    sync(parent(path))
}

pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).cannot(&format!("move {from:?} to {to:?}"))?;
    sync(parent(to)).and_then(|()| sync(parent(from)))
}

/// A file or a whole folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if_found(removed).cannot_at("remove", path)?.map_or(Ok(()), |()| sync(parent(path)))
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot_at("create", path)?;
    sync(parent(path))
}

/// Sorted.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.cannot_at("list", folder)?;
    paths.sort();
    Ok(paths)
}

/// A folder and all that is in it.
pub(crate) fn sync_tree(path: &Path) -> Result<()> {
    if path.is_dir() {
        list(path)?.iter().try_for_each(|path| sync_tree(path))?;
    }
    sync(path)
}

pub(crate) fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).cannot_at("sync", path)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
