//! Applying commands, and saving all state as of one instant.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_proto::etcdserverpb::AlarmType;
use quorate_store::{Checkpoint, Folder, LeaseId, Revision, Store, View};

use crate::{
    Alarms, Auth, Caller, Leases, Level, Lineage, Members, Operation, Origin, Outcome, Refusal, Reply, Role,
    auth::SavedAuth, kv::Writer, leases::SavedLeases, refusal::require, v2,
};

/// Spreads a mass expiry over many entries, with other writes between them.
const MOST_EXPIRIES_AT_ONCE: usize = 256;

pub struct Machine {
    pub(crate) store: Store,
    pub(crate) leases: Leases,
    members: Arc<Members>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) alarms: Arc<Alarms>,
    pub(crate) v2: Arc<v2::Store>,
    pub(crate) lineage: Arc<Lineage>,
    /// A standby's next copy of its source, while that is arriving.
    pub(crate) seed: Option<Box<Self>>,
    pub(crate) has_new_history: bool,
    /// The leader's time for the commands being applied.
    pub(crate) unix_ms: u64,
    written_unix_ms: u64,
    /// A rule for applying commands that has changed since the first level must look at this.
    pub(crate) level: Level,
    cluster_key: Bytes,
}

/// What readers see of a machine at one instant. Cheap to clone.
#[derive(Clone)]
pub struct State {
    pub keys: View,
    pub members: Arc<Members>,
    pub auth: Arc<Auth>,
    pub alarms: Arc<Alarms>,
    pub v2: Arc<v2::Store>,
    pub lineage: Arc<Lineage>,
    /// How far the lease clock has to move before a lease or a v2 key ends.
    pub next_expiry: Option<Duration>,
    /// The leader's time for the last command that was to change data, or 0. Release 0.1 goes by it after a recovery.
    pub written_unix_ms: u64,
    pub level: Level,
    /// A secret that only members' disks hold. Empty at the first level.
    pub cluster_key: Bytes,
}

/// The store's checkpoint attachment.
#[derive(Clone, PartialEq, Message)]
struct Saved {
    #[prost(bytes = "bytes", tag = 1)]
    attachment: Bytes,
    #[prost(message, required, tag = 2)]
    members: Members,
    #[prost(message, required, tag = 3)]
    leases: SavedLeases,
    #[prost(message, required, tag = 4)]
    alarms: Alarms,
    #[prost(message, required, tag = 6)]
    v2: v2::Saved,
    #[prost(message, required, tag = 5)]
    auth: SavedAuth,
    #[prost(message, required, tag = 7)]
    lineage: Lineage,
    #[prost(uint64, tag = 8)]
    written_unix_ms: u64,
    #[prost(uint32, tag = 9)]
    level: u32,
    #[prost(bytes = "bytes", tag = 10)]
    cluster_key: Bytes,
}

/// The part of [`Saved`] that says whether this release can read the rest.
#[derive(Clone, Copy, PartialEq, Message)]
struct SavedLevel {
    #[prost(uint32, tag = 9)]
    level: u32,
}

impl State {
    /// Whether clients have left anything in it.
    pub fn has_taken_writes(&self) -> bool {
        self.keys.revision().0 > 1
            || self.next_expiry.is_some()
            || self.auth.revision() > 1
            || self.v2.has_content()
    }

    /// Whether it is empty, and has never had to do with another cluster.
    pub fn is_unused(&self) -> bool {
        let Lineage { turn, has_standby, .. } = *self.lineage;
        *self.lineage == Lineage { turn, has_standby, ..Lineage::default() } && !self.has_taken_writes()
    }
}

impl Machine {
    /// A machine with nothing in it, on a new store in `folder`.
    pub fn empty(folder: &Folder) -> Result<Self, Fault> {
        Ok(Self::restore((Store::create(folder)?, Bytes::new()))?.0)
    }

    /// Takes a store with its checkpoint's attachment, which is empty for a new store. Returns the machine
    /// and what was passed to [`Machine::checkpoint`].
    pub fn restore((store, saved): (Store, Bytes)) -> Result<(Self, Bytes), Fault> {
        let (folder, supported) = (store.folder(), Level::HIGHEST.number());
        let found = SavedLevel::decode(saved.clone()).map_err(|error| folder.damaged(error))?.level;
        if found > supported {
            return Err(Fault::TooNew { path: folder.path().into(), found, supported });
        }
        let saved = Saved::decode(saved).map_err(|error| folder.damaged(error))?;
        let mut leases = Leases::restore(saved.leases);
        // Even with no leases: a key from etcd may name one that is gone, and all members must attach alike.
        store.view().for_each_leased(|key, version| leases.move_key(key, None, version.lease));
        let v2 = Arc::new(v2::Store::restore(saved.v2));
        Ok((
            Self {
                store,
                leases,
                members: Arc::new(saved.members),
                auth: Arc::new(Auth::restore(saved.auth)),
                alarms: Arc::new(saved.alarms),
                v2,
                lineage: Arc::new(saved.lineage),
                seed: None,
                has_new_history: false,
                unix_ms: 0,
                written_unix_ms: saved.written_unix_ms,
                level: Level::from_number(saved.level),
                cluster_key: Bytes::copy_from_slice(&saved.cluster_key),
            },
            saved.attachment,
        ))
    }

    /// A checkpoint cannot hold a seed that is half there, so the log must, from the seed's beginning.
    pub fn can_checkpoint(&self) -> bool {
        self.seed.is_none()
    }

    pub fn checkpoint(&mut self, attachment: Bytes) -> Result<Checkpoint, Fault> {
        assert!(self.can_checkpoint(), "checked by the caller");
        let State { members, auth, alarms, v2, lineage, written_unix_ms, level, cluster_key, .. } =
            self.state();
        let leases = self.leases.clone();
        // Many leases or a large v2 tree take long to encode, and writes must not wait for that.
        self.store.checkpoint_with(move || {
            let saved = Saved {
                attachment,
                members: Members::clone(&members),
                leases: leases.save(),
                auth: auth.save(),
                alarms: Alarms::clone(&alarms),
                v2: v2.save(),
                lineage: Lineage::clone(&lineage),
                written_unix_ms,
                level: level.to_field(),
                cluster_key,
            };
            saved.encode_to_vec().into()
        })
    }

    pub fn state(&self) -> State {
        State {
            keys: self.store.view().clone(),
            members: self.members.clone(),
            auth: self.auth.clone(),
            alarms: self.alarms.clone(),
            v2: self.v2.clone(),
            lineage: self.lineage.clone(),
            written_unix_ms: self.written_unix_ms,
            level: self.level,
            cluster_key: self.cluster_key.clone(),
            next_expiry: self
                .next_expiry()
                .map(|(_, wait)| wait)
                .into_iter()
                .chain(self.v2.next_expiry())
                .min()
                .filter(|_| self.is_primary()),
        }
    }

    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// For upkeep, which changes nothing that clients can see.
    pub fn store(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Takes the place of `old` on disk, as of the next checkpoint.
    pub fn supersede(&mut self, mut old: Self) {
        old.drop_seed();
        self.store.supersede(old.store);
    }

    /// Whether, since the last call, keys have changed in ways that the store's touched keys do not show.
    pub fn take_new_history(&mut self) -> bool {
        std::mem::take(&mut self.has_new_history)
    }

    /// Folds into `fingerprint` every record written since the last call, and an outline of all else. It takes
    /// constant time. Members compare the result, so how it is made may change only with the level.
    pub fn extend_fingerprint(&mut self, fingerprint: u32) -> u32 {
        let (changes, keys) = (self.store.take_changes_checksum(), self.store.view());
        let numbers = [
            changes.into(),
            keys.revision().0 as u64,
            keys.compacted().0 as u64,
            keys.live_keys(),
            self.members.list.len() as u64,
            self.members.voters().count() as u64,
            self.alarms.raised.len() as u64,
            self.auth.is_enabled().into(),
            self.auth.revision(),
            self.v2.index(),
        ];
        let level = (self.level > Level::ONE).then_some(self.level.number().into());
        let numbers = numbers.into_iter().chain(self.leases.outline()).chain(level);
        numbers.fold(fingerprint, |sum, number| crc32c::crc32c_append(sum, &number.to_le_bytes()))
    }

    /// Sets the origin of the commands that follow.
    pub fn set_origin(&mut self, origin: &Origin) {
        self.unix_ms = origin.unix_ms;
        self.store.set_note(origin.encode_to_vec());
    }

    /// Ends no lease by itself, so that a renewal logged together with the step still counts.
    ///
    /// `commit_ms` is how long one of the last steps took to commit, if that was slow.
    pub fn advance_lease_clock(&mut self, step_ms: u64, commit_ms: u64) {
        if self.is_primary() {
            self.leases.advance_clock(step_ms, commit_ms);
            self.v2.advance_clock(step_ms, commit_ms);
        }
    }

    pub fn expire_leases(&mut self, origin: Origin) -> Result<(), Fault> {
        if !self.is_primary() {
            return Ok(());
        }
        self.v2.expire(MOST_EXPIRIES_AT_ONCE);
        for _ in 0..MOST_EXPIRIES_AT_ONCE {
            let Some((id, Duration::ZERO)) = self.next_expiry() else { break };
            self.set_origin(&origin);
            self.revoke(id)?;
        }
        Ok(())
    }

    /// Takes the users and roles of a restored snapshot.
    pub fn set_auth(&mut self, auth: Auth) {
        self.auth = Arc::new(auth);
    }

    /// Takes the members of a cluster that etcd has run.
    pub fn set_members(&mut self, members: Members) {
        self.members = Arc::new(members);
    }

    /// Applies a client's operation, if the client may still do it.
    pub fn apply_for(&mut self, caller: Option<&Caller>, operation: Operation) -> Result<Outcome, Fault> {
        self.store.folder().pulse().beat();
        match caller.map(|caller| self.auth.check_operation(caller, &operation, Some(&self.leases))) {
            Some(Err(refusal)) => {
                Ok(Outcome { revision: self.store.view().revision(), result: Err(refusal.into()) })
            }
            _ => self.apply(operation),
        }
    }

    pub fn apply(&mut self, operation: Operation) -> Result<Outcome, Fault> {
        let done = |()| Reply::Done;
        if let Err(refusal) = self.admit(&operation) {
            return Ok(Outcome { revision: self.store.view().revision(), result: Err(refusal) });
        }
        if operation.changes_data() {
            self.written_unix_ms = self.unix_ms;
        }
        let result = match operation {
            Operation::Put(request) => self.writer().put(request)?.map(Reply::Kv),
            Operation::Delete(request) => Ok(Reply::Kv(self.writer().delete(request)?)),
            Operation::Txn(request) => {
                let level = self.level;
                self.writer().txn(request, level)?.map(Reply::Kv)
            }
            Operation::Compact(revision) => self.compact(Revision(revision)).map(done),
            Operation::GrantLease(grant) => self.leases.grant(grant.id, grant.ttl_seconds).map(done),
            Operation::RevokeLease(id) => match self.leases.find(id) {
                Ok(id) => Ok(self.revoke(id).map(done)?),
                Err(refusal) => Err(refusal),
            },
            Operation::RenewLease(id) => self.leases.renew(id).map(|seconds| Reply::LeaseTtl { seconds }),
            Operation::Auth(command) => {
                let change = command.change.ok_or(Fault::Unknown("an auth change"))?;
                Arc::make_mut(&mut self.auth).apply(change).map(done).map_err(Refusal::Auth)
            }
            Operation::Found(found) => {
                Arc::make_mut(&mut self.members).found(found);
                Ok(Reply::Done)
            }
            Operation::Refound(found) => {
                Arc::make_mut(&mut self.members).refound(found);
                Ok(Reply::Done)
            }
            Operation::Publish(publish) => Arc::make_mut(&mut self.members).publish(publish).map(done),
            Operation::AddMember(admission) => Arc::make_mut(&mut self.members).add(admission).map(done),
            Operation::Enlist(enlistment) => Arc::make_mut(&mut self.members).enlist(enlistment).map(done),
            Operation::RemoveMember(change) => Arc::make_mut(&mut self.members).remove(change).map(done),
            Operation::MoveMember(moved) => {
                Arc::make_mut(&mut self.members).change_peer_urls(moved).map(done)
            }
            Operation::PromoteMember(change) => Arc::make_mut(&mut self.members).promote(change).map(done),
            Operation::RaiseAlarm(alarm) => {
                Arc::make_mut(&mut self.alarms).raise(alarm);
                Ok(Reply::Done)
            }
            Operation::DisarmAlarm(alarm) => {
                Ok(if Arc::make_mut(&mut self.alarms).disarm(alarm) { Reply::Disarmed } else { Reply::Done })
            }
            Operation::ReportDisk(report) => {
                Arc::make_mut(&mut self.alarms).report_disk(report);
                Ok(Reply::Done)
            }
            Operation::V2(request) => {
                let change = request.change.ok_or(Fault::Unknown("a v2 change"))?;
                Ok(Reply::V2(Box::new(Arc::make_mut(&mut self.v2).apply(change, self.unix_ms))))
            }
            Operation::Succession(step) => self.take_step(*step)?.map(done),
            Operation::RaiseLevel(number) => {
                self.level = self.level.max(Level::from_number(number));
                Ok(Reply::Done)
            }
            Operation::SetClusterKey(key) => {
                if self.cluster_key.is_empty() {
                    // A copy, which does not keep the log's buffer alive.
                    self.cluster_key = Bytes::copy_from_slice(&key);
                }
                Ok(Reply::Done)
            }
        };
        self.store.close_revision();
        Ok(Outcome { revision: self.store.view().revision(), result })
    }

    fn admit(&self, operation: &Operation) -> Result<(), Refusal> {
        // A rise has no conditions. Refused, it would stay in the log of a cluster whose older members stop at it.
        if matches!(operation, Operation::RaiseLevel(_)) {
            return Ok(());
        }
        require(operation.level() <= self.level, Refusal::LevelTooLow)?;
        if operation.changes_data() {
            self.lineage.check_writable()?;
        }
        self.alarms.admit(operation)
    }

    fn is_primary(&self) -> bool {
        self.lineage.role() == Role::Primary
    }

    /// While the data is in doubt no key changes, by expiry either.
    fn next_expiry(&self) -> Option<(LeaseId, Duration)> {
        self.leases.next_expiry().filter(|_| !self.alarms.has(AlarmType::Corrupt))
    }

    fn writer(&mut self) -> Writer<'_> {
        Writer { store: &mut self.store, leases: &mut self.leases }
    }

    pub(crate) fn compact(&mut self, revision: Revision) -> Result<(), Refusal> {
        if revision <= self.store.view().compacted() {
            return Err(Refusal::Compacted);
        }
        if revision > self.store.view().revision() {
            return Err(Refusal::FutureRevision);
        }
        self.store.compact(revision);
        Ok(())
    }

    /// Deletes the lease's keys in one revision.
    fn revoke(&mut self, id: LeaseId) -> Result<(), Fault> {
        for key in self.leases.keys(id) {
            self.writer().delete_key(key, Some(id))?;
        }
        self.store.close_revision();
        self.leases.remove(id);
        Ok(())
    }
}
