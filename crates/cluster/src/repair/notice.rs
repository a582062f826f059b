//! The file that says that a folder's data must not be served, and moving that data out of the way.

use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::Member;
use quorate_wal::Wal;

use crate::{
    Error, Settings,
    error::Kind,
    identity::{self, Identity},
    small_file,
};

pub(crate) const NAME: &str = "repair";
const FORMAT: Format = Format { magic: *b"QRT-REP\n", version: 1 };
pub(crate) const ASIDE: &str = "damaged";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Notice {
    #[prost(string, tag = 1)]
    pub(crate) problem: String,
    /// Of the disk in question, unless that is what cannot be read.
    #[prost(message, optional, tag = 2)]
    pub(crate) identity: Option<Identity>,
    /// The files hold writes that no other member has.
    #[prost(bool, tag = 3)]
    pub(crate) needs_operator: bool,
    /// Some files may have been set aside already.
    #[prost(bool, tag = 4)]
    pub(crate) is_moving: bool,
    /// It is damage, which a wrong flag or a passing fault can also look like.
    #[prost(bool, tag = 5)]
    pub(crate) may_pass: bool,
    /// The cluster has gone on without this disk.
    #[prost(bool, tag = 6)]
    pub(crate) is_outlived: bool,
    /// A replica that has lost its place, and looks for another as a new one would.
    #[prost(bool, tag = 7)]
    pub(crate) seeks_anew: bool,
}

impl Notice {
    /// The folder's identity if it can be read, and the notice that stands against its data, if any.
    pub(crate) fn inspect(settings: &Settings) -> Result<(Option<Identity>, Option<Self>), Error> {
        let of = |problem: &dyn ToString| Self { problem: problem.to_string(), ..Self::default() };
        let (notice, is_legible) = match Self::load(&settings.data_dir) {
            Err(fault @ Fault::Damaged { .. }) => (Some(of(&fault)), false),
            loaded => (loaded?, true),
        };
        let identity = match Identity::load(settings) {
            Ok(identity) => identity,
            Err(_) if notice.is_some() => None,
            Err(error) if error.kind == Kind::Damage => return Ok((None, Some(of(&error)))),
            Err(error) => return Err(error),
        };
        let disk = |identity: &Option<Identity>| identity.as_ref().map(|identity| identity.disk_id);
        Ok(match notice {
            Some(notice) if !is_legible => (identity.clone(), Some(Self { identity, ..notice })),
            // The process died between setting up the new disk and removing the notice.
            Some(notice) if identity.is_some() && disk(&identity) != disk(&notice.identity) => {
                Self::remove(settings)?;
                (identity, None)
            }
            notice => (identity, notice),
        })
    }

    pub(crate) fn load(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, NAME, FORMAT)
    }

    pub(crate) fn save(&self, settings: &Settings) -> Result<(), Fault> {
        settings.data_dir.save(NAME, FORMAT, &self.encode_to_vec())
    }

    pub(crate) fn remove(settings: &Settings) -> Result<(), Fault> {
        settings.data_dir.remove(NAME)?;
        settings.data_dir.sync()
    }

    /// Whether no other voter has ever run beside this disk, as far as it knows.
    pub(crate) fn is_alone(&self) -> bool {
        let has_heard_of_others = self.is_outlived || self.seeks_anew;
        self.identity.as_ref().filter(|_| !has_heard_of_others).is_some_and(|me| {
            let has_a_copy =
                |other: &Member| other.id != me.member_id && !other.is_learner && other.has_started();
            !me.known_members().iter().any(has_a_copy)
        })
    }

    pub(crate) fn verdict(&self, settings: &Settings) -> Error {
        let (problem, folder) = (&self.problem, settings.data_dir.path());
        if self.needs_operator {
            return Error::new(format!(
                "{problem}, and has taken writes since; to give those up and rejoin, move the folder {folder:?} \
                 aside, and to keep them instead, start once with --force-new-cluster"
            ));
        }
        match self.is_alone() {
            true => self.without_peers(settings),
            // A fresh start would force a new cluster on this very data.
            false if settings.force_new_cluster => Error::new(format!(
                "{problem}; take off --force-new-cluster to have this member repaired, and use it on a sound one if need be"
            )),
            false => Error::of_kind(
                Kind::Restart,
                format!("{problem}; starting afresh, to take a new copy from the other members"),
            ),
        }
    }

    pub(super) fn without_peers(&self, settings: &Settings) -> Error {
        let others = match self.identity {
            Some(_) => "no other member has a copy;",
            None => "no other member has called; if there are any, start them first, and otherwise",
        };
        Error::new(format!(
            "{}, and {others} move the folder {:?} aside and restore a backup in its place with `quorate restore`",
            self.problem,
            settings.data_dir.path()
        ))
    }

    /// Replaces the files of any earlier repair, and returns their folder. A crash may cut it short anywhere.
    pub(super) fn set_files_aside(mut self, settings: &Settings) -> Result<Dir, Fault> {
        let Settings { data_dir, wal_dir, .. } = settings;
        if !self.is_moving {
            data_dir.remove_child(ASIDE)?;
            wal_dir.remove_child(ASIDE)?;
            self.is_moving = true;
            self.save(settings)?;
        }
        let aside = data_dir.child(ASIDE)?;
        // Then the old files are gone, and these are the first of the new ones.
        if data_dir.open_if_present(identity::UNFINISHED)?.is_some() {
            return Ok(aside);
        }
        move_files(data_dir, &aside, |name| name == identity::NAME)?;
        move_files(&data_dir.child(identity::STORE)?, &aside.child(identity::STORE)?, |_| true)?;
        // Within its own folder, which may be on another disk.
        move_files(wal_dir, &wal_dir.child(ASIDE)?, Wal::owns)?;
        Ok(aside)
    }
}

fn move_files(from: &Dir, to: &Dir, is_wanted: impl Fn(&str) -> bool) -> Result<(), Fault> {
    from.list()?.iter().filter(|name| is_wanted(name)).try_for_each(|name| from.move_to(name, to))?;
    to.sync()?;
    from.sync()
}
