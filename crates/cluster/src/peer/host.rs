//! What stands behind the peer port, from before the member runs.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use quorate_machine::Member;
use tokio::time::Instant;

use super::{pass::Passes, wire::Hello};
use crate::{discovery::Seeker, membership::Heir, node::Core, settings::to_strings};

const MOST_CALLERS: usize = 64;

/// A member answers greetings before it is running, since that is how founders find each other.
pub(crate) struct Host {
    hello_while_starting: Mutex<Hello>,
    /// Why no empty cluster may be founded.
    objection: Mutex<Option<String>>,
    pub(crate) core: OnceLock<Arc<Core>>,
    pub(crate) passes: Passes,
    /// The running members, seekers and heirs to etcd that have called before then, with a certificate.
    pub(crate) callers: Callers,
    /// Those that have called without one, and may be anybody.
    pub(crate) claims: Callers,
}

/// The latest greeting of each.
#[derive(Default)]
pub(crate) struct Callers(Mutex<BTreeMap<u64, (Instant, Hello)>>);

impl Callers {
    pub(crate) fn within(&self, span: Duration) -> Vec<Hello> {
        let mut callers = self.0.lock();
        callers.retain(|_, (called, _)| called.elapsed() < span);
        callers.values().map(|(_, theirs)| theirs.clone()).collect()
    }

    pub(crate) fn note(&self, theirs: Hello) {
        let seeker = theirs.seeker.as_ref().map(|seeker| seeker.rank);
        let id = seeker.or(theirs.heir.map(|heir| heir.member_id)).unwrap_or(theirs.member_id);
        let mut callers = self.0.lock();
        if callers.len() < MOST_CALLERS || callers.contains_key(&id) {
            callers.insert(id, (Instant::now(), theirs));
        }
    }
}

impl Host {
    pub(crate) fn new(hello_while_starting: Hello) -> Self {
        Self {
            hello_while_starting: hello_while_starting.into(),
            objection: Mutex::default(),
            core: OnceLock::new(),
            passes: Passes::random(),
            callers: Callers::default(),
            claims: Callers::default(),
        }
    }

    pub(crate) fn hello_while_starting(&self) -> Hello {
        self.hello_while_starting.lock().clone()
    }

    pub(crate) fn objection(&self) -> Option<String> {
        self.objection.lock().clone()
    }

    pub(crate) fn object(&self, objection: Option<String>) {
        self.hello_while_starting.lock().objects = objection.is_some();
        *self.objection.lock() = objection;
    }

    /// With etcd's members, by which an heir whose log is behind comes to believe those that it does not know.
    pub(crate) fn announce(&self, heir: Option<Heir>, members: &[Member]) {
        let mut hello = self.hello_while_starting.lock();
        (hello.heir, hello.members) = (heir, members.to_vec());
    }

    /// From then on it greets as one that has no data, whatever its folder holds.
    pub(crate) fn seek_as(&self, seeker: Seeker, settings: &crate::Settings) -> Hello {
        let (flock, peer_urls) = (settings.flock(), to_strings(&settings.peer_urls));
        let highest_level = settings.highest_level.to_field();
        let hello = Hello { flock, peer_urls, seeker: Some(seeker), highest_level, ..Hello::default() };
        self.hello_while_starting.lock().clone_from(&hello);
        hello
    }
}
