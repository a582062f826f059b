//! Making a new disk's store and log.

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_folder::{Identity, InitialState, Places};
use quorate_machine::{Machine, Members};
use quorate_protocol::{Configuration, Entry, Position, Vote};
use quorate_replica::AppliedState;
use quorate_runtime::random_id;
use quorate_wal::{Record, Wal};
use tracing::info;

use crate::{error::Error, settings::Settings};

/// Where the log of a founder on an initial state begins. Like an empty founding it is in term 0, since no leader has
/// written it.
const INITIAL: Position = Position::new(0, 1);

/// Only a founder starts from the `initial` state. The others get it from the leader.
pub(super) fn set_up(
    identity: &Identity,
    settings: &Settings,
    initial: Option<&InitialState>,
) -> Result<(), Error> {
    let places = &settings.places;
    identity.create(&places.member, || match initial.filter(|_| identity.is_founder()) {
        Some(initial) => set_up_on(initial, identity, settings),
        None => Ok(set_up_empty(identity, places)?),
    })
}

fn set_up_empty(identity: &Identity, places: &Places) -> Result<(), Fault> {
    Machine::empty(&places.store()?)?.checkpoint(Bytes::new())?.persist()?;
    let mut wal = Wal::create(&places.wal, identity.disk_id.0)?;
    if identity.is_founder() {
        wal.write(&[Record::Entry(Entry::of_founding(&identity.members).into_stored())])?;
    }
    Ok(())
}

/// The state goes into the first checkpoint, and the log starts *after* it. So the log alone can never bring up a
/// member with no data, and the leader sends such a member a snapshot.
fn set_up_on(initial: &InitialState, identity: &Identity, settings: &Settings) -> Result<(), Error> {
    let mut machine = (initial.import)(&settings.places.store()?).map_err(Error::new)?;
    // The others start empty, and can take their seats only once this member's greeting names the birth and the list.
    if initial.is_sole || initial.etcd_log.is_some() {
        let removed = initial.etcd_log.as_ref().map(|log| log.removed.clone()).unwrap_or_default();
        machine.set_members(Members {
            birth: random_id(),
            list: initial.members.clone(),
            removed,
            ..Members::default()
        });
    }
    let revision = machine.state().keys.revision();
    AppliedState::persist_first(machine, INITIAL, Configuration::of_founders(&identity.members))?;
    // This vote only raises the term. The member never asks others for theirs in it, so it elects nobody.
    let vote = Vote { term: initial.term, candidate: identity.raft_id, elected: false };
    Wal::create(&settings.places.wal, identity.disk_id.0)?
        .write(&[Record::Vote(vote.into()), Record::PurgeThrough(INITIAL.into())])?;
    if settings.initial_state.is_some() {
        let source = if initial.etcd_log.is_some() { "etcd's data" } else { "a restored snapshot" };
        info!(revision = revision.0, "took in {source}");
    }
    Ok(())
}
