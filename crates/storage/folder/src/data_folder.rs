//! Locking a data folder, refusing one whose contents conflict, and bringing it into today's layout.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
};

use quorate_disk::{Dir, Fault, Lock, Syncs};

use crate::{
    error::Error,
    etcd_files,
    identity::Identity,
    layout::{MEMBER, Places, RESTORED, WAL, has_own_data, holder_in, holds, member_in, real_path},
    occupant::Occupant,
    version_1,
};

/// A folder of `--data-dir` that no other process uses, for as long as this is kept.
pub struct DataFolder {
    root: Dir,
    /// That of `--wal-dir`.
    wal: Option<Dir>,
    /// By folder, since two paths can lead to one.
    locks: BTreeMap<PathBuf, Lock>,
}

impl DataFolder {
    /// Creates the two folders where they are missing, and changes nothing in them.
    pub fn lock(data_dir: &Path, wal_dir: Option<&Path>, syncs: Syncs) -> Result<Self, Error> {
        let root = Dir::real(data_dir, syncs)?;
        // The files in a `member` folder would pass for a data folder of version 1.
        if etcd_files::is_kept_out(&root)? {
            let problem = format!(
                "{data_dir:?} is the \"member\" folder of a data folder; give its parent as --data-dir"
            );
            return Err(Error::Unfit(problem));
        }
        let wal = wal_dir.map(|path| Dir::real(path, syncs)).transpose()?;
        let mut folder = Self { root: root.clone(), wal: wal.clone(), locks: BTreeMap::new() };
        // `member` may be a mount or a link, which another data folder has too.
        for dir in [Some(root), wal, folder.member()?].iter().flatten() {
            folder.hold(dir)?;
        }
        Ok(folder)
    }

    fn hold(&mut self, dir: &Dir) -> Result<(), Fault> {
        if let Entry::Vacant(vacant) = self.locks.entry(real_path(dir)) {
            vacant.insert(dir.lock()?);
        }
        Ok(())
    }

    /// For a command that works on a stopped member, and has no use for a folder that is not there.
    pub fn lock_existing(data_dir: &Path, wal_dir: Option<&Path>) -> Result<Self, Error> {
        for (flag, path) in [("--data-dir", Some(data_dir)), ("--wal-dir", wal_dir)] {
            if let Some(path) = path.filter(|path| !path.is_dir()) {
                return Err(Error::Unfit(format!("there is no folder {path:?}; correct {flag}")));
            }
        }
        Self::lock(data_dir, wal_dir, Syncs::On)
    }

    pub fn path(&self) -> &Path {
        self.root.path()
    }

    pub fn wal_path(&self) -> Option<&Path> {
        self.wal.as_ref().map(Dir::path)
    }

    pub(crate) fn root(&self) -> &Dir {
        &self.root
    }

    /// The folder that has this file or subfolder of a member's, in either version of the layout. It changes nothing.
    pub fn holder_of(&self, name: &str) -> Result<Option<Dir>, Fault> {
        holder_in(&self.root, name)
    }

    pub fn member(&self) -> Result<Option<Dir>, Fault> {
        member_in(&self.root)
    }

    /// The folder of the log, if there is one. It changes nothing.
    pub fn find_wal(&self) -> Result<Option<Dir>, Fault> {
        match &self.wal {
            Some(wal) => Ok(Some(wal.clone())),
            None => self.holder_of(WAL)?.map(|holder| holder.child(WAL)).transpose(),
        }
    }

    /// The member whose data lies beside etcd's files, where it may have begun on those. The caller must make sure of
    /// that, since [`DataFolder::prepare`] and the start then set them aside.
    ///
    /// Files that it cannot have begun on are an error: somebody means to restore, and must not think it has worked.
    pub fn occupant_beside_etcd(&self) -> Result<Option<Occupant>, Error> {
        let Some(member) = self.member()? else { return Ok(None) };
        etcd_files::check_for_strays(&member)?;
        version_1::check_for_two_members(&self.root, &member)?;
        check_not_merged(&member)?;
        if !etcd_files::await_a_decision(&member)? || !has_own_data(&self.root)? {
            return Ok(None);
        }
        // Version 1 left etcd's files in place for good. Now they stay only until just after the identity is written.
        let is_version_1 = version_1::is_in(&self.root)?;
        match Occupant::of(if is_version_1 { &self.root } else { &member }) {
            Ok(Some(occupant)) if is_version_1 || (occupant.founded_on.is_some() && !occupant.has_served) => {
                Ok(Some(occupant))
            }
            // The member sees to its own damage, and must not fall back on these older files.
            Ok(None) | Err(Fault::Damaged { .. }) if is_version_1 && !holds(&self.root, RESTORED)? => {
                Ok(None)
            }
            Ok(_) | Err(Fault::Damaged { .. }) => Err(self.two_histories()),
            Err(fault) => Err(fault.into()),
        }
    }

    /// For a folder in which etcd's files are not those that quorate's data began on.
    pub fn two_histories(&self) -> Error {
        if !version_1::is_in(&self.root).unwrap_or(false) {
            return etcd_files::beside_own_data(&self.path().join(MEMBER));
        }
        Error::Unfit(format!(
            "the folder {:?} holds both the data of quorate 0.1.0 and, in \"member\", what etcd has written or been \
             restored to since; to keep quorate's, move \"member\" aside, and to keep etcd's, move all else aside",
            self.path()
        ))
    }

    /// Brings the folder into today's layout. A crash may cut it short anywhere, and the next start goes on.
    pub fn prepare(&mut self) -> Result<Places, Error> {
        // A runbook may move `member` aside, and put another in its place, before it stops this process.
        let member = self.root.child(MEMBER)?.pinned()?;
        self.hold(&member)?;
        let own_wal = member.child(WAL)?;
        let places = Places { wal: self.wal.clone().unwrap_or(own_wal), member };
        version_1::migrate(&self.root, self.wal.is_some(), &places)?;
        etcd_files::keep_etcd_out(&places.member)?;
        Ok(places)
    }
}

/// Refuses a restore that has been copied over a member's files. The old log would be replayed onto the restored store.
fn check_not_merged(member: &Dir) -> Result<(), Error> {
    // A member removes its own marker before it serves.
    let has_served = || Identity::read(member).ok().flatten().is_some_and(|identity| identity.has_served);
    if member.kind(RESTORED)?.is_some() && has_served() {
        return Err(Error::Unfit(format!(
            "a restore has been copied over a member's files in {:?}; move that whole folder aside, and then put the \
             restored one in its place",
            member.path()
        )));
    }
    Ok(())
}
