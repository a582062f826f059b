//! Whose data a folder holds, and creating and opening what is in it.

use bytes::Bytes;
use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Machine, Member, MemberId};
use quorate_store::{Folder, Store};
use quorate_wal::{Record, Wal};

use crate::{Error, Settings, raft};

const NAME: &str = "identity";
const FORMAT: Format = Format { magic: *b"QRT-IDN\n", version: 1 };
/// Exists while a folder is being set up. Without it, files with no identity are somebody's data.
const UNFINISHED: &str = "unfinished";

/// Written when the folder is set up, when the member first becomes ready, and by `--force-new-cluster`.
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
}

pub(crate) fn store_folder(settings: &Settings) -> Result<Folder, Fault> {
    Folder::new(settings.data_dir.child("store")?)
}

impl Identity {
    pub(crate) fn member(&self) -> MemberId {
        MemberId(self.member_id)
    }

    pub(crate) fn is_founder(&self) -> bool {
        self.birth == 0
    }

    /// `None` where the folder holds no data.
    pub(crate) fn load(settings: &Settings) -> Result<Option<Self>, Error> {
        let dir = &settings.data_dir;
        let path = dir.path().join(NAME);
        if let Some(body) = dir.load(NAME, FORMAT)? {
            dir.remove(UNFINISHED)?;
            dir.sync()?;
            return Ok(Some(Self::decode(&body[..]).map_err(|error| Fault::damaged(&path, error))?));
        }
        let has =
            |dir: &Dir, test: fn(&str) -> bool| Ok::<_, Fault>(dir.list()?.iter().any(|name| test(name)));
        if has(dir, |name| name == "member")? {
            return Err(Error(format!(
                "the folder {:?} holds etcd's data, which quorate cannot read; choose another --data-dir",
                dir.path()
            )));
        }
        if has(dir, |name| name == UNFINISHED)? {
            return Ok(None);
        }
        if has(&dir.child("store")?, |_| true)? {
            return Err(Fault::damaged(&path, "it is missing").into());
        }
        if has(&settings.wal_dir, |name| name.ends_with(".wal"))? {
            return Err(Error(format!(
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

    /// Sets up an empty member. The identity is written last, so that a crash leaves a folder with no data.
    pub(crate) fn create(&self, settings: &Settings) -> Result<(), Fault> {
        let dir = &settings.data_dir;
        dir.create(UNFINISHED)?;
        dir.sync()?;
        let (mut machine, _) = Machine::restore((Store::create(&store_folder(settings)?)?, Bytes::new()))?;
        machine.checkpoint(Bytes::new())?.persist()?;
        let mut wal = Wal::create(&settings.wal_dir, self.disk_id)?;
        if self.is_founder() {
            wal.write(&[Record::Entry(raft::founding_entry(&self.members))])?;
        }
        self.save(settings)?;
        dir.remove(UNFINISHED)?;
        dir.sync()
    }
}
