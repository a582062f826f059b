//! The folder that `quorate restore` makes: a store that belongs to no cluster until a member starts on it.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format, Kind, Syncs};
use quorate_machine::Machine;
use quorate_runtime::random_id;
use quorate_store::{Folder, Store, Verify};

use crate::{
    DataFolder, Error, Seed, Settings,
    identity::{Identity, STORE},
    layout::{MEMBER, etcd_files},
    membership::{digest, founder_by_flags},
    small_file,
};

pub(crate) const NAME: &str = "restored";
const FORMAT: Format = Format { magic: *b"QRT-RST\n", version: 1 };
const DOWNLOAD: &str = "download";

#[derive(Clone, Copy, PartialEq, Message)]
struct Marker {
    /// 0 until the store is whole.
    #[prost(fixed64, tag = 1)]
    digest: u64,
}

impl Marker {
    fn load(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, NAME, FORMAT)
    }
}

/// A restore in progress.
pub struct Restoration {
    dir: Dir,
    folder: DataFolder,
    /// One that was there may be a mount or a link.
    has_made_member: bool,
}

impl Restoration {
    /// Takes a folder that is empty, or holds only an unfinished restore.
    pub fn begin(data_dir: &Path) -> Result<Self, Error> {
        let mut folder = DataFolder::lock(data_dir, None, Syncs::On)?;
        let unfinished = folder
            .holder_of(NAME)?
            .filter(|holder| matches!(Marker::load(holder), Ok(Some(Marker { digest: 0 }))));
        let is_leftover = |path: &Path| {
            let path = path.strip_prefix(MEMBER).unwrap_or(path);
            let is_among = |names: &[&str]| names.iter().any(|name| path == Path::new(name));
            // A member that has waited for others, or failed to start, leaves its certificates and the note.
            is_among(&["lost+found", "restored.new", "fixtures", etcd_files::NOTE_PATH])
                || (unfinished.is_some() && is_among(&[DOWNLOAD, STORE, NAME]))
        };
        if let Some(file) = first_file(folder.root(), Path::new(""), &is_leftover)? {
            return Err(Error::new(format!(
                "the folder {data_dir:?} is not empty: it holds {file:?}; move its contents aside, or choose another --data-dir"
            )));
        }
        let (has_made_member, dir) = (folder.member()?.is_none(), folder.prepare()?.member);
        dir.save(NAME, FORMAT, &Marker::default().encode_to_vec())?;
        Ok(Self { dir, folder, has_made_member })
    }

    /// For a file that is removed at the end.
    pub fn download_path(&self) -> PathBuf {
        self.dir.path().join(DOWNLOAD)
    }

    /// In the place of any that was begun before.
    pub fn new_machine(&self) -> Result<Machine, Fault> {
        self.dir.remove_child(STORE)?;
        Machine::empty(&Folder::new(self.dir.child(STORE)?)?)
    }

    /// `checksum` is equal for restores of the same data.
    pub fn finish(self, machine: Machine, checksum: u32) -> Result<(), Fault> {
        self.dir.remove(DOWNLOAD)?;
        Self::seal(&self.dir, machine, checksum)
    }

    /// Makes a machine whose store is in the member folder `dir` a finished restore.
    pub fn seal(dir: &Dir, mut machine: Machine, checksum: u32) -> Result<(), Fault> {
        machine.checkpoint(Bytes::new())?.persist()?;
        dir.save(NAME, FORMAT, &Marker { digest: digest(checksum, random_id()) }.encode_to_vec())
    }

    /// Leaves no data in the folder.
    pub fn give_up(self) -> Result<(), Fault> {
        // The marker goes last, so that a crash leaves nothing that could pass for data.
        self.dir.remove(DOWNLOAD)?;
        self.dir.remove_child(STORE)?;
        self.dir.sync()?;
        self.dir.remove(NAME)?;
        if self.has_made_member { self.folder.root().remove_child(MEMBER) } else { Ok(()) }
    }

    /// Whether the folder holds a whole restore that no member has started on.
    pub(crate) fn is_finished(folder: &DataFolder) -> Result<bool, Fault> {
        let marker = folder.holder_of(NAME)?.map(|dir| Marker::load(&dir)).transpose()?.flatten();
        Ok(marker.is_some_and(|marker| marker.digest != 0))
    }

    /// What to found a cluster on, if the data folder holds a restore that no member has started on.
    pub fn find_seed(settings: &Settings) -> Result<Option<Seed>, Error> {
        let dir = &settings.data_dir;
        let start_over = |problem: &dyn std::fmt::Display| {
            Error::new(format!("{problem}; run `quorate restore` again, into an empty folder"))
        };
        let Some(Marker { digest }) = Marker::load(dir).map_err(|fault| start_over(&fault))? else {
            return Ok(None);
        };
        if digest == 0 {
            return Err(start_over(&format!("the restore into {:?} did not finish", dir.path())));
        }
        if Identity::read(dir)?.is_some() {
            return Ok(None);
        }
        let (Identity { cluster_id, member_id, members, .. }, _) = founder_by_flags(settings)?;
        let open = |files: &Folder| Ok(Machine::restore(Store::open(files, Verify::Everything)?)?.0);
        Ok(Some(Seed {
            cluster_id,
            member_id,
            members,
            digest,
            // What clients are shown is raised by the state itself.
            term: 0,
            import: Box::new(move |files| open(files).map_err(|fault: Fault| start_over(&fault).to_string())),
            estate: None,
            is_sole: true,
        }))
    }

    /// For a member that has an identity, so that the loss of that cannot make it found a second cluster.
    pub(crate) fn spend(settings: &Settings) -> Result<(), Fault> {
        if settings.data_dir.open_if_present(NAME)?.is_some() {
            settings.data_dir.remove(NAME)?;
            settings.data_dir.sync()?;
        }
        Ok(())
    }
}

/// Refuses a restore that has been copied over a member's files. The old log would be replayed onto the restored store.
pub(crate) fn check_not_merged(member: &Dir) -> Result<(), Error> {
    // A member removes its own marker before it serves.
    let has_served = || Identity::read(member).ok().flatten().is_some_and(|identity| identity.has_served);
    if member.kind(NAME)?.is_some() && has_served() {
        return Err(Error::new(format!(
            "a restore has been copied over a member's files in {:?}; remove that whole folder, and then put the \
             restored one in its place",
            member.path()
        )));
    }
    Ok(())
}

/// Searches the subfolder `below`, and gives the path from `dir` on. Empty folders do not count.
fn first_file(
    dir: &Dir,
    below: &Path,
    is_skipped: &impl Fn(&Path) -> bool,
) -> Result<Option<PathBuf>, Fault> {
    for name in dir.list_child(&below.to_string_lossy())? {
        let path = below.join(name);
        let found = match is_skipped(&path) {
            true => None,
            false if dir.kind(&path.to_string_lossy())? != Some(Kind::Folder) => Some(path),
            false => first_file(dir, &path, is_skipped)?,
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}
