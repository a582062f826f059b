//! From a backup or a snapshot file to a folder on which a member founds a new cluster.

use std::{fs::File, path::Path};

use quorate_etcd_files::Snapshot;
use quorate_folder::Restoration;
use quorate_machine::{Ancestor, Effects, Machine, revision_after_loss};
use quorate_store::Revision;

use crate::{Archive, Error, Meter, Recipient, Retrieved, Wanted};

/// Added to the last term that was backed up, to exceed any that clients may have seen in later elections.
const UNSEEN_TERMS: u64 = 1000;

pub struct Restored {
    /// The last revision that was restored.
    pub revision: i64,
    pub new_revision: i64,
    pub keys: u64,
    /// The time of the last thing that was restored, where that is known.
    pub unix_ms: Option<u64>,
}

struct NewStore<'a> {
    restoration: &'a Restoration,
    machine: Option<Machine>,
    meter: &'a dyn Meter,
}

impl NewStore<'_> {
    fn machine(&mut self) -> &mut Machine {
        self.machine.as_mut().expect("a snapshot has been begun")
    }
}

impl Recipient for NewStore<'_> {
    fn scratch_file(&self) -> Result<File, Error> {
        let path = self.restoration.download_path();
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        file.map_err(|error| Error::Other(format!("cannot write {path:?}: {error}")))
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.machine = None;
        self.machine = Some(self.restoration.new_machine()?);
        Ok(())
    }

    fn import(&mut self, part: Effects) -> Result<bool, Error> {
        Ok(self.machine().import(part)?.is_ok())
    }

    fn copy(&mut self, effects: Effects) -> Result<bool, Error> {
        let copied = self.machine().copy(effects)?;
        self.machine().store().take_touched();
        Ok(copied.is_ok())
    }

    fn revision(&self) -> Revision {
        self.machine.as_ref().map_or(Revision(0), |machine| machine.state().keys.revision())
    }

    fn note_tables(&self, moment: &str) {
        self.meter.note(format!("users, roles and v2 keys have no history, and are restored as of {moment}"));
    }
}

/// `data_dir` must be empty, or hold an unfinished restore. A failure leaves no data in it.
pub async fn restore(
    archive: &Archive,
    wanted: Wanted,
    keeps_revision: bool,
    data_dir: &Path,
    meter: &dyn Meter,
) -> Result<Restored, Error> {
    let restoration = Restoration::begin(data_dir).map_err(|error| Error::Other(error.to_string()))?;
    let mut store = NewStore { restoration: &restoration, machine: None, meter };
    let retrieved = archive.retrieve(wanted, &mut store, meter).await;
    let concluded = retrieved.and_then(|retrieved| conclude(store.machine(), retrieved, keeps_revision));
    match (concluded, store.machine) {
        (Ok((restored, checksum)), Some(machine)) => {
            Ok(restoration.finish(machine, checksum).map(|()| restored)?)
        }
        (concluded, machine) => {
            drop(machine);
            restoration.give_up().ok();
            concluded.map(|(restored, _)| restored)
        }
    }
}

/// Also returns a checksum of all the data, taken before the revision jumps.
fn conclude(
    machine: &mut Machine,
    Retrieved { ancestor, highest, unix_ms }: Retrieved,
    keeps_revision: bool,
) -> Result<(Restored, u32), Error> {
    let checksum =
        Snapshot::of(machine).checksum()? ^ crc32c::crc32c(&machine.state().v2.index().to_le_bytes());
    let (revision, term) = (machine.state().keys.revision().0, ancestor.term.saturating_add(UNSEEN_TERMS));
    machine.adopt_orphans();
    if keeps_revision {
        // The cluster gets a new id, since clients would otherwise see the revision fall under the old one.
        machine.descend_from(Ancestor { term, ..Ancestor::default() });
    } else {
        machine.descend_from(Ancestor { term, ..ancestor });
        machine.jump_to(revision_after_loss(highest, quorate_runtime::unix_ms()));
    }
    let keys = machine.state().keys;
    Ok((Restored { revision, new_revision: keys.revision().0, keys: keys.live_keys(), unix_ms }, checksum))
}
