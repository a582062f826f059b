//! The folder that `quorate restore` makes: a store that belongs to no cluster until a member starts on it.

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format, Lock};
use quorate_machine::Machine;
use quorate_runtime::random_id;
use quorate_store::{Folder, Store, Verify};

use crate::{
    Error, Seed, Settings,
    identity::{Identity, STORE},
};

const NAME: &str = "restored";
const FORMAT: Format = Format { magic: *b"QRT-RST\n", version: 1 };
/// A folder for downloads. While it exists, all else beside it is an unfinished restore's too.
const WORKSHOP: &str = "restoring";

/// Written once the store is whole.
#[derive(Clone, Copy, PartialEq, Message)]
struct Marker {
    /// Random, so that members which were each restored refuse each other.
    #[prost(fixed64, tag = 1)]
    digest: u64,
}

/// A restore in progress.
pub struct Restoration {
    dir: Dir,
    workshop: Dir,
    _lock: Lock,
}

impl Restoration {
    /// Takes a folder that is empty, or holds only an unfinished restore.
    pub fn begin(dir: Dir) -> Result<Self, Error> {
        let (_lock, names) = (dir.lock()?, dir.list()?);
        let is_unfinished = names.iter().any(|name| name == WORKSHOP);
        let is_ours = |name: &str| [WORKSHOP, STORE, NAME].contains(&name.trim_end_matches(".new"));
        // A member that has failed to start leaves empty folders.
        let is_empty =
            |name: &str| dir.child(name).and_then(|child| child.list()).is_ok_and(|all| all.is_empty());
        let is_data =
            |name: &&String| *name != "lost+found" && !(is_unfinished && is_ours(name)) && !is_empty(name);
        if let Some(name) = names.iter().find(is_data) {
            return Err(Error::new(format!(
                "the folder {:?} is not empty: it holds {name:?}; move it aside, or choose another --data-dir",
                dir.path()
            )));
        }
        let workshop = dir.child(WORKSHOP)?;
        dir.sync()?;
        Ok(Self { dir, workshop, _lock })
    }

    pub fn workshop(&self) -> &Dir {
        &self.workshop
    }

    /// In the place of any that was begun before.
    pub fn new_machine(&self) -> Result<Machine, Fault> {
        self.dir.remove_child(STORE)?;
        Machine::empty(&Folder::new(self.dir.child(STORE)?)?)
    }

    pub fn finish(self, mut machine: Machine) -> Result<(), Fault> {
        machine.checkpoint(Bytes::new())?.persist()?;
        self.dir.save(NAME, FORMAT, &Marker { digest: random_id() }.encode_to_vec())?;
        self.dir.remove_child(WORKSHOP)?;
        self.dir.sync()
    }

    /// Leaves the folder empty.
    pub fn give_up(self) -> Result<(), Fault> {
        self.dir.remove(NAME)?;
        self.dir.remove_child(STORE)?;
        self.dir.remove_child(WORKSHOP)
    }

    /// What to found a cluster on, if the data folder holds a restore that no member has started on.
    pub fn find_seed(settings: &Settings) -> Result<Option<Seed>, Error> {
        let dir = &settings.data_dir;
        let start_over = |problem: &dyn std::fmt::Display| {
            Error::new(format!("{problem}; run `quorate restore` again, into an empty folder"))
        };
        if dir.list()?.iter().any(|name| name == WORKSHOP) {
            return Err(start_over(&format!("the restore into {:?} did not finish", dir.path())));
        }
        let Some(body) = dir.load(NAME, FORMAT).map_err(|fault| start_over(&fault))? else { return Ok(None) };
        if Identity::read(settings)?.is_some() {
            return Ok(None);
        }
        let Marker { digest } = Marker::decode(&body[..]).map_err(|error| start_over(&error))?;
        let flags = settings.initial_cluster.as_ref().map_err(|problem| Error::new(problem.clone()))?;
        let members = flags.founders();
        let me = members.iter().find(|member| member.name == settings.name).ok_or_else(|| {
            Error::new(format!(
                "couldn't find local name {:?} in --initial-cluster; add it there",
                settings.name
            ))
        })?;
        let open = |files: &Folder| Ok(Machine::restore(Store::open(files, Verify::Everything)?)?.0);
        Ok(Some(Seed {
            cluster_id: flags.cluster_id(),
            member_id: me.id,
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
