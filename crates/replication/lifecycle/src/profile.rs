//! What a running member says of itself.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use quorate_consensus::Births;
use quorate_folder::Identity;
use quorate_machine::MemberId;
use quorate_protocol::{Birth, ClusterId, DiskKey, Hello, Passes, Position, Stray};
use quorate_replica::Replica;
use quorate_wal::Reader;
use tokio::time::Instant;

use crate::settings::Settings;

pub(crate) struct Profile {
    /// As it was read at the start.
    pub(crate) identity: Identity,
    /// The part of its greeting that never changes.
    fixed: Hello,
    replica: Replica,
    log: Reader,
    births: Births,
    passes: Passes,
    pub(crate) disk_key: DiskKey,
    /// Its signature of the peer URLs in its flags, if it is there, and whether it has just moved there.
    signed: OnceLock<(Bytes, bool)>,
    /// The cluster that its flags describe, if that has several members.
    described: Option<ClusterId>,
    has_arrived: AtomicBool,
    /// Where a member that its flags name has last been found running a cluster of its own.
    pub(crate) rival: parking_lot::Mutex<Option<String>>,
    started: Instant,
    is_stopping: AtomicBool,
}

impl Profile {
    pub(crate) fn new(
        settings: &Settings,
        identity: Identity,
        replica: Replica,
        log: Reader,
        births: Births,
        passes: Passes,
    ) -> Self {
        let flags = settings.initial_cluster.as_ref().ok();
        let fixed = Hello {
            cluster_id: Some(identity.cluster_id),
            member: Some(identity.member),
            founded_on: identity.founded_on,
            peer_urls: settings.advertised_peer_urls(),
            replica_set: settings.replica_set(),
            recoveries: identity.recoveries.clone(),
            highest_level: settings.highest_level,
            ..Hello::default()
        };
        Self {
            disk_key: DiskKey::of(identity.disk_id),
            signed: OnceLock::new(),
            described: flags
                .filter(|_| !settings.others_urls().is_empty())
                .map(|flags| ClusterId(flags.cluster_id())),
            has_arrived: false.into(),
            rival: None.into(),
            identity,
            fixed,
            replica,
            log,
            births,
            passes,
            started: Instant::now(),
            is_stopping: false.into(),
        }
    }

    pub(crate) fn birth(&self) -> Option<Birth> {
        self.births.known()
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether its own log holds an entry of a leader.
    pub(crate) fn has_been_led(&self) -> bool {
        self.log.last().is_some_and(|last| Position::from(last).is_from_a_leader())
    }

    pub(crate) fn vouch_for_peer_urls(&self, has_moved: bool) {
        self.signed.get_or_init(|| (self.disk_key.sign(&self.fixed.peer_urls), has_moved));
    }

    pub(crate) fn has_moved(&self) -> bool {
        self.signed.get().is_some_and(|(_, has_moved)| *has_moved)
    }

    pub(crate) fn note_arrival(&self) {
        self.has_arrived.store(true, Ordering::Relaxed);
    }

    /// Whether it has been ready since this start.
    pub(crate) fn has_arrived(&self) -> bool {
        self.has_arrived.load(Ordering::Relaxed)
    }

    pub(crate) fn note_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub(crate) fn hello(&self) -> Hello {
        let published = self.replica.published();
        Hello {
            birth: self.birth(),
            founded: !self.identity.is_founder() || self.has_been_led(),
            members: published.state.members.list.clone(),
            applied: published.applied.unwrap_or_default().index,
            level: published.state.level,
            stray: self.described.filter(|_| matches!(&published.state.members.list[..], [only] if only.id == self.identity.member.0)).map(
                |flags_cluster_id| Stray {
                    flags_cluster_id,
                    revision: published.state.keys.revision().0 as u64,
                },
            ),
            signature: self.signed.get().map(|(signature, _)| signature.clone()).unwrap_or_default(),
            has_moved: self.has_moved(),
            is_stopping: self.is_stopping.load(Ordering::Relaxed),
            ..self.fixed.clone()
        }
    }

    /// For a connection on which it is going to make calls.
    pub(crate) fn hello_to(&self, callee: MemberId) -> Hello {
        let key = self.replica.published().state.cluster_key.clone();
        let cluster_pass = (!key.is_empty()).then(|| Passes::of_key(&key).pass_for(callee));
        Hello {
            pass: self.passes.pass_for(callee),
            cluster_pass: cluster_pass.unwrap_or_default(),
            ..self.hello()
        }
    }
}
