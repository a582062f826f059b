//! The folder that `quorate restore` makes: a store that belongs to no cluster until a member starts on it.

use std::path::PathBuf;

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format, Lock};
use quorate_machine::Machine;
use quorate_runtime::random_id;
use quorate_store::{Folder, Store, Verify};

use crate::{
    Error, Seed, Settings,
    identity::{Identity, STORE},
    membership::founder_by_flags,
    small_file,
};

const NAME: &str = "restored";
const FORMAT: Format = Format { magic: *b"QRT-RST\n", version: 1 };
const DOWNLOAD: &str = "download";

#[derive(Clone, Copy, PartialEq, Message)]
struct Marker {
    /// 0 until the store is whole. Then random, so that members which were each restored refuse each other.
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
    _lock: Lock,
}

impl Restoration {
    /// Takes a folder that is empty, or holds only an unfinished restore.
    pub fn begin(dir: Dir) -> Result<Self, Error> {
        let (_lock, names) = (dir.lock()?, dir.list()?);
        let is_unfinished = matches!(Marker::load(&dir), Ok(Some(Marker { digest: 0 })));
        let is_leftover = |name: &str| {
            ["lost+found", "restored.new"].contains(&name)
                || (is_unfinished && [DOWNLOAD, STORE, NAME].contains(&name))
        };
        // A member that has failed to start leaves empty folders.
        let is_empty =
            |name: &str| dir.child(name).and_then(|child| child.list()).is_ok_and(|all| all.is_empty());
        if let Some(name) = names.iter().find(|name| !is_leftover(name) && !is_empty(name)) {
            return Err(Error::new(format!(
                "the folder {:?} is not empty: it holds {name:?}; move it aside, or choose another --data-dir",
                dir.path()
            )));
        }
        dir.save(NAME, FORMAT, &Marker::default().encode_to_vec())?;
        Ok(Self { dir, _lock })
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

    pub fn finish(self, mut machine: Machine) -> Result<(), Fault> {
        self.dir.remove(DOWNLOAD)?;
        machine.checkpoint(Bytes::new())?.persist()?;
        self.dir.save(NAME, FORMAT, &Marker { digest: random_id() }.encode_to_vec())
    }

    /// Leaves the folder empty.
    pub fn give_up(self) -> Result<(), Fault> {
        self.dir.remove(DOWNLOAD)?;
        self.dir.remove_child(STORE)?;
        self.dir.remove(NAME)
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
        if Identity::read(settings)?.is_some() {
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
