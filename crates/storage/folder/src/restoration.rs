//! The folder that `quorate restore` makes: a store that belongs to no cluster until a member starts on it.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format, Kind, Syncs};
use quorate_machine::Machine;
use quorate_protocol::{StateDigest, message};
use quorate_runtime::random_id;
use quorate_store::{Folder, Store, Verify};

use crate::{
    data_folder::DataFolder,
    error::Error,
    etcd_files,
    identity::Identity,
    layout::{MEMBER, RESTORED, STORE},
    small_file,
};

const FORMAT: Format = Format { magic: *b"QRT-RST\n", version: 1 };
const DOWNLOAD: &str = "download";

message! {
    pub struct Progress {
        /// `None` until the store is whole.
        1 => digest: Option<StateDigest>,
    }
}

impl Progress {
    fn load(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, RESTORED, FORMAT)
    }
}

/// A restore in progress.
pub struct Restoration {
    dir: Dir,
    folder: DataFolder,
    /// Otherwise `member` was there already, and may be a mount or a link that must stay.
    has_made_member: bool,
}

impl Restoration {
    /// Takes a folder that is empty, or holds only an unfinished restore.
    pub fn begin(data_dir: &Path) -> Result<Self, Error> {
        let mut folder = DataFolder::lock(data_dir, None, Syncs::On)?;
        let unfinished = folder
            .holder_of(RESTORED)?
            .filter(|holder| matches!(Progress::load(holder), Ok(Some(Progress { digest: None }))));
        let is_leftover = |path: &Path| {
            let path = path.strip_prefix(MEMBER).unwrap_or(path);
            let is_among = |names: &[&str]| names.iter().any(|name| path == Path::new(name));
            // A member that has waited for others, or failed to start, leaves its certificates and the note.
            is_among(&["lost+found", "restored.new", "fixtures", etcd_files::NOTE_PATH])
                || (unfinished.is_some() && is_among(&[DOWNLOAD, STORE, RESTORED]))
        };
        if let Some(file) = first_file(folder.root(), Path::new(""), &is_leftover)? {
            return Err(Error::Unfit(format!(
                "the folder {data_dir:?} is not empty: it holds {file:?}; move its contents aside, or choose another --data-dir"
            )));
        }
        let (has_made_member, dir) = (folder.member()?.is_none(), folder.prepare()?.member);
        dir.save(RESTORED, FORMAT, &Progress::default().encode_to_vec())?;
        Ok(Self { dir, folder, has_made_member })
    }

    /// For a file that is removed at the end.
    pub fn download_path(&self) -> PathBuf {
        self.dir.path().join(DOWNLOAD)
    }

    /// An empty one, in the place of any that was begun before.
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
        dir.save(
            RESTORED,
            FORMAT,
            &Progress { digest: Some(StateDigest::of_restore(checksum, random_id())) }.encode_to_vec(),
        )
    }

    /// Leaves no data in the folder.
    pub fn give_up(self) -> Result<(), Fault> {
        // The marker goes last, so that a crash leaves nothing that could pass for data.
        self.dir.remove(DOWNLOAD)?;
        self.dir.remove_child(STORE)?;
        self.dir.sync()?;
        self.dir.remove(RESTORED)?;
        if self.has_made_member { self.folder.root().remove_child(MEMBER) } else { Ok(()) }
    }

    /// Whether the folder holds a whole restore that no member has started on.
    pub fn is_finished(folder: &DataFolder) -> Result<bool, Fault> {
        let marker = folder.holder_of(RESTORED)?.map(|dir| Progress::load(&dir)).transpose()?.flatten();
        Ok(marker.is_some_and(|marker| marker.digest.is_some()))
    }

    /// The digest of the restore in this member folder, if no member has started on it.
    pub fn unstarted(member: &Dir) -> Result<Option<StateDigest>, Error> {
        let Some(Progress { digest }) = Progress::load(member).map_err(start_over)? else { return Ok(None) };
        let digest = digest
            .ok_or_else(|| start_over(format!("the restore into {:?} did not finish", member.path())))?;
        Ok(Identity::read(member)?.is_none().then_some(digest))
    }

    /// Reads and checks all of a restored store.
    pub fn open(store: &Folder) -> Result<Machine, Error> {
        Ok(Store::open(store, Verify::Everything).and_then(Machine::restore).map_err(start_over)?.0)
    }

    /// Removes the marker once the member has an identity. If it lost that later, it would found a second cluster.
    pub fn spend(member: &Dir) -> Result<(), Fault> {
        if member.open_if_present(RESTORED)?.is_some() {
            member.remove(RESTORED)?;
            member.sync()?;
        }
        Ok(())
    }
}

fn start_over(problem: impl std::fmt::Display) -> Error {
    Error::Unfit(format!("{problem}; run `quorate restore` again, into an empty folder"))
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
