//! The file that says that a folder's data must not be served, and moving that data out of the way.

use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::Member;
use quorate_wal::Wal;

use crate::{
    error::Error,
    identity::Identity,
    initial_state::InitialState,
    layout::{DAMAGED, IDENTITY, NOTICE, Places, STORE, UNFINISHED},
    small_file,
};

const FORMAT: Format = Format { magic: *b"QRT-REP\n", version: 1 };

#[derive(Clone, PartialEq, Message)]
pub struct Notice {
    #[prost(string, tag = 1)]
    pub problem: String,
    /// The identity of the disk in question, unless that is what cannot be read.
    #[prost(message, optional, tag = 2)]
    pub identity: Option<Identity>,
    /// The files hold writes that no other member has.
    #[prost(bool, tag = 3)]
    pub needs_operator: bool,
    /// Some files may have been set aside already.
    #[prost(bool, tag = 4)]
    pub is_moving: bool,
    /// The problem is damage, which a wrong flag or a passing fault can also look like.
    #[prost(bool, tag = 5)]
    pub may_pass: bool,
    /// The cluster has gone on without this disk.
    #[prost(bool, tag = 6)]
    pub is_left_behind: bool,
    /// A replica that has lost its place, and looks for another as a new one would.
    #[prost(bool, tag = 7)]
    pub seeks_anew: bool,
}

impl Notice {
    /// The folder's identity if it can be read, and the notice that stands against its data, if any.
    pub fn inspect(
        places: &Places,
        initial: Option<&InitialState>,
    ) -> Result<(Option<Identity>, Option<Self>), Error> {
        let of = |problem: &dyn ToString| Self { problem: problem.to_string(), ..Self::default() };
        let (notice, is_legible) = match Self::load(&places.member) {
            Err(fault @ Fault::Damaged { .. }) => (Some(of(&fault)), false),
            loaded => (loaded?, true),
        };
        let identity = match Identity::load(places, initial) {
            Ok(identity) => identity,
            Err(_) if notice.is_some() => None,
            Err(Error::Fault(fault @ Fault::Damaged { .. })) => return Ok((None, Some(of(&fault)))),
            Err(error) => return Err(error),
        };
        let disk = |identity: &Option<Identity>| identity.as_ref().map(|identity| identity.disk_id);
        Ok(match notice {
            Some(notice) if !is_legible => (identity.clone(), Some(Self { identity, ..notice })),
            // The process died between setting up the new disk and removing the notice.
            Some(notice) if identity.is_some() && disk(&identity) != disk(&notice.identity) => {
                Self::remove(&places.member)?;
                (identity, None)
            }
            notice => (identity, notice),
        })
    }

    pub fn load(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, NOTICE, FORMAT)
    }

    pub fn save(&self, member: &Dir) -> Result<(), Fault> {
        member.save(NOTICE, FORMAT, &self.encode_to_vec())
    }

    pub fn remove(member: &Dir) -> Result<(), Fault> {
        member.remove(NOTICE)?;
        member.sync()
    }

    /// Whether no other voter has ever run beside this disk, as far as it knows.
    pub fn is_alone(&self) -> bool {
        let has_heard_of_others = self.is_left_behind || self.seeks_anew;
        self.identity.as_ref().filter(|_| !has_heard_of_others).is_some_and(|me| {
            let has_a_copy =
                |other: &Member| other.id != me.member.0 && !other.is_learner && other.has_started();
            !me.known_members().iter().any(has_a_copy)
        })
    }

    /// Replaces the files of any earlier repair, and returns their folder. A crash may cut it short anywhere.
    pub fn set_files_aside(mut self, places: &Places) -> Result<Dir, Fault> {
        let Places { member: data_dir, wal: wal_dir } = places;
        if !self.is_moving {
            data_dir.remove_child(DAMAGED)?;
            wal_dir.remove_child(DAMAGED)?;
            self.is_moving = true;
            self.save(data_dir)?;
        }
        let aside = data_dir.child(DAMAGED)?;
        // The new disk is being set up already, so the old files are gone and these must stay.
        if data_dir.open_if_present(UNFINISHED)?.is_some() {
            return Ok(aside);
        }
        move_files(data_dir, &aside, |name| name == IDENTITY)?;
        move_files(&data_dir.child(STORE)?, &aside.child(STORE)?, |_| true)?;
        // Within its own folder, which may be on another disk.
        move_files(wal_dir, &wal_dir.child(DAMAGED)?, Wal::owns)?;
        Ok(aside)
    }

    /// Deletes the files that the last repair set aside. Returns whether there were any.
    pub fn discard_old_files(places: &Places) -> bool {
        let discard = |dir: &Dir| {
            let is_there = dir.list().is_ok_and(|names| names.iter().any(|name| name == DAMAGED));
            is_there && dir.remove_child(DAMAGED).is_ok()
        };
        [&places.member, &places.wal].map(discard).contains(&true)
    }
}

fn move_files(from: &Dir, to: &Dir, is_wanted: impl Fn(&str) -> bool) -> Result<(), Fault> {
    from.list()?.iter().filter(|name| is_wanted(name)).try_for_each(|name| from.move_to(name, to))?;
    to.sync()?;
    from.sync()
}
