//! Whose data a folder holds, and creating and opening what is in it.

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Machine, Member, MemberId};
use quorate_store::Folder;
use quorate_wal::{Record, Wal};

use crate::{Error, Seed, Settings, layout::etcd_files, membership::Recovery, raft, small_file};

pub(crate) const NAME: &str = "identity";
pub(crate) const STORE: &str = "store";
const FORMAT: Format = Format { magic: *b"QRT-IDN\n", version: 1 };
/// Exists while a folder is being set up. Without it, files with no identity are somebody's data.
pub(crate) const UNFINISHED: &str = "unfinished";

/// Written when the folder is set up, when the member first becomes ready, when the members change, and by
/// `--force-new-cluster`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Identity {
    #[prost(fixed64, tag = 1)]
    pub(crate) cluster_id: u64,
    #[prost(fixed64, tag = 2)]
    pub(crate) member_id: u64,
    /// A founder's is its member id. Any later disk draws its own, so that it cannot repeat a lost vote.
    #[prost(fixed64, tag = 3)]
    pub(crate) raft_id: u64,
    /// Random, and repeated in the log's files.
    #[prost(fixed64, tag = 4)]
    pub(crate) disk_id: u64,
    /// 0 for a founder until it has learned it from the log.
    #[prost(fixed64, tag = 5)]
    pub(crate) birth: u64,
    /// The members at the time: whom to call until the log says better.
    #[prost(message, repeated, tag = 6)]
    pub(crate) members: Vec<Member>,
    /// The cluster id that the `--initial-*` flags described at the time.
    #[prost(fixed64, tag = 7)]
    pub(crate) flags_cluster_id: u64,
    #[prost(string, tag = 8)]
    pub(crate) token: String,
    /// It has caught up with the cluster at least once.
    #[prost(bool, tag = 9)]
    pub(crate) has_served: bool,
    /// The digest of the seed that the cluster was founded on, or 0.
    #[prost(fixed64, tag = 10)]
    pub(crate) restored_from: u64,
    /// Whom to ask for a new copy if the rest of the folder is damaged.
    #[prost(message, repeated, tag = 11)]
    pub(crate) latest_members: Vec<Member>,
    /// It began empty on flags that named nobody else, as a wiped first member would too.
    #[prost(bool, tag = 12)]
    pub(crate) founded_alone: bool,
    /// Those that its cluster has been through.
    #[prost(message, repeated, tag = 13)]
    pub(crate) recoveries: Vec<Recovery>,
}

pub(crate) fn store_folder(settings: &Settings) -> Result<Folder, Fault> {
    Folder::new(settings.data_dir.child(STORE)?)
}

impl Identity {
    pub(crate) fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }

    pub(crate) fn is_founder(&self) -> bool {
        self.birth == 0
    }

    pub(crate) fn known_members(&self) -> &[Member] {
        if self.latest_members.is_empty() { &self.members } else { &self.latest_members }
    }

    /// Unlike [`Identity::load`], it changes nothing.
    pub(crate) fn read(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, NAME, FORMAT)
    }

    /// `None` where the folder holds no data.
    pub(crate) fn load(settings: &Settings) -> Result<Option<Self>, Error> {
        let dir = &settings.data_dir;
        let path = dir.path().join(NAME);
        if let Some(identity) = Self::read(dir)? {
            dir.remove(UNFINISHED)?;
            dir.sync()?;
            return Ok(Some(identity));
        }
        let has =
            |dir: &Dir, test: fn(&str) -> bool| Ok::<_, Fault>(dir.list()?.iter().any(|name| test(name)));
        if has(dir, |name| name == UNFINISHED)? {
            return Ok(None);
        }
        let is_restored = settings.seed.as_ref().is_some_and(|seed| seed.is_sole);
        let has_taken_over = settings.seed.is_none() && dir.kind(etcd_files::ASIDE)?.is_some();
        if has_taken_over || (!is_restored && has(&dir.child(STORE)?, |_| true)?) {
            return Err(Fault::damaged(&path, "it is missing").into());
        }
        // The log that came with a seed may be here too.
        let is_foreign: fn(&str) -> bool = match settings.seed {
            Some(_) => |name| name.ends_with(".wal") && !etcd_files::is_etcd_log(name),
            None => |name| name.ends_with(".wal"),
        };
        if has(&settings.wal_dir, is_foreign)? {
            return Err(Error::new(format!(
                "the folder {:?} holds a log but {:?} holds no member; correct --data-dir, or move that log aside",
                settings.wal_dir.path(),
                dir.path()
            )));
        }
        Ok(None)
    }

    pub(crate) fn save(&self, settings: &Settings) -> Result<(), Fault> {
        settings.data_dir.save(NAME, FORMAT, &self.encode_to_vec())
    }

    /// Sets up a new member. The identity is written last, so that a crash leaves a folder with no data.
    pub(crate) fn create(&self, settings: &Settings, seed: Option<&Seed>) -> Result<(), Error> {
        let dir = &settings.data_dir;
        dir.create(UNFINISHED)?;
        dir.sync()?;
        match seed.filter(|_| self.is_founder()) {
            Some(seed) => seed.plant(self, settings)?,
            None => self.create_empty(settings)?,
        }
        self.save(settings)?;
        dir.remove(UNFINISHED)?;
        Ok(dir.sync()?)
    }

    fn create_empty(&self, settings: &Settings) -> Result<(), Fault> {
        Machine::empty(&store_folder(settings)?)?.checkpoint(Bytes::new())?.persist()?;
        let mut wal = Wal::create(&settings.wal_dir, self.disk_id)?;
        if self.is_founder() {
            wal.write(&[Record::Entry(raft::founding_entry(&self.members))])?;
        }
        Ok(())
    }
}
