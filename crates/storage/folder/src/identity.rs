//! Whose data a folder holds.

use prost::Message;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Member, MemberId};
use quorate_protocol::{Birth, ClusterId, Nonce, RaftId, Recovery, StateDigest, message};

use crate::{
    error::Error,
    etcd_files,
    initial_state::InitialState,
    layout::{IDENTITY, Places, STORE, UNFINISHED},
    small_file,
};

const FORMAT: Format = Format { magic: *b"QRT-IDN\n", version: 1 };

message! {
    /// Written when the folder is set up, when the member first becomes ready, when the members change, and by
    /// `--force-new-cluster`.
    pub struct Identity {
        1 => cluster_id: ClusterId,
        2 => member: MemberId,
        /// A founder's equals its member id. Any later disk draws its own, so that it cannot repeat a lost vote.
        3 => raft_id: RaftId,
        /// Repeated in the log's files, so that another disk's log is refused.
        4 => disk_id: Nonce,
        /// `None` for a founder that has not been ready yet.
        5 => birth: Option<Birth>,
        /// The members when the folder was set up: whom to call until the log says better.
        6 => members: Vec<Member>,
        /// The cluster that the `--initial-*` flags described then.
        7 => flags_cluster_id: Option<ClusterId>,
        8 => token: String,
        /// The member has caught up with its cluster at least once.
        9 => has_served: bool,
        /// The state that the cluster was founded on, unless that was the empty one.
        10 => founded_on: Option<StateDigest>,
        /// Whom to ask for a new copy if the rest of the folder is damaged.
        11 => latest_members: Vec<Member>,
        /// The member began empty on flags that named nobody else, as a wiped first member would too.
        12 => founded_alone: bool,
        /// The recoveries that its cluster has been through.
        13 => recoveries: Vec<Recovery>,
    }
}

impl Identity {
    pub fn is_founder(&self) -> bool {
        self.birth.is_none()
    }

    pub fn known_members(&self) -> &[Member] {
        if self.latest_members.is_empty() { &self.members } else { &self.latest_members }
    }

    /// Unlike [`Identity::load`], it changes nothing.
    pub fn read(dir: &Dir) -> Result<Option<Self>, Fault> {
        small_file::load(dir, IDENTITY, FORMAT)
    }

    /// `None` where the folder holds no data.
    pub fn load(places: &Places, initial: Option<&InitialState>) -> Result<Option<Self>, Error> {
        let dir = &places.member;
        let path = dir.path().join(IDENTITY);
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
        let is_restored = initial.is_some_and(|initial| initial.is_sole);
        let has_taken_over = initial.is_none() && dir.kind(etcd_files::ASIDE)?.is_some();
        if has_taken_over || (!is_restored && has(&dir.child(STORE)?, |_| true)?) {
            return Err(Fault::damaged(&path, "it is missing").into());
        }
        // etcd's log, which came with the initial state, may be here too.
        let is_foreign: fn(&str) -> bool = match initial {
            Some(_) => |name| name.ends_with(".wal") && !etcd_files::is_etcd_log(name),
            None => |name| name.ends_with(".wal"),
        };
        if has(&places.wal, is_foreign)? {
            return Err(Error::Unfit(format!(
                "the folder {:?} holds a log but {:?} holds no member; correct --data-dir, or move that log aside",
                places.wal.path(),
                dir.path()
            )));
        }
        Ok(None)
    }

    pub fn save(&self, member: &Dir) -> Result<(), Fault> {
        member.save(IDENTITY, FORMAT, &self.encode_to_vec())
    }

    /// Sets up a new member, whose store and log `fill` makes. The identity is written last, so that a crash leaves a
    /// folder with no data.
    pub fn create<E: From<Fault>>(
        &self,
        member: &Dir,
        fill: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        member.create(UNFINISHED)?;
        member.sync()?;
        fill()?;
        self.save(member)?;
        member.remove(UNFINISHED)?;
        Ok(member.sync()?)
    }
}
