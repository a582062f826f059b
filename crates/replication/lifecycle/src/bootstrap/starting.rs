//! What the peer port says and hears before the member runs. That is how founders find each other.

use parking_lot::Mutex;
use quorate_folder::Identity;
use quorate_machine::Member;
use quorate_protocol::{ClusterId, Hello, Passes, Seeker, TakeoverVote};

use crate::{settings::Settings, survey::Callers};

pub(crate) struct Starting {
    hello: Mutex<Hello>,
    /// Why no empty cluster may be founded.
    objection: Mutex<Option<String>>,
    pub(crate) passes: Passes,
    /// The running members, seekers and voters in a takeover that have called with a certificate.
    pub(crate) callers: Callers,
    /// Those that have called without one, and may be anybody.
    pub(crate) claims: Callers,
}

impl Starting {
    pub(crate) fn new(hello: Hello) -> Self {
        let (objection, callers, claims) = Default::default();
        Self { hello: hello.into(), objection, passes: Passes::random(), callers, claims }
    }

    pub(crate) fn hello(&self) -> Hello {
        self.hello.lock().clone()
    }

    pub(super) fn objection(&self) -> Option<String> {
        self.objection.lock().clone()
    }

    pub(crate) fn object(&self, objection: Option<String>) {
        self.hello.lock().objects_to_founding = objection.is_some();
        *self.objection.lock() = objection;
    }

    /// It names etcd's members too, so that a member whose log is behind can come to believe those that it lacks.
    pub(super) fn show_vote(&self, vote: Option<TakeoverVote>, members: &[Member]) {
        let mut hello = self.hello.lock();
        (hello.takeover_vote, hello.members) = (vote, members.to_vec());
    }

    /// From then on it greets as one that has no data, whatever its folder holds.
    pub(super) fn seek_as(&self, seeker: Seeker, settings: &Settings) -> Hello {
        let hello = Hello { seeker: Some(seeker), ..bare_hello(settings) };
        self.hello.lock().clone_from(&hello);
        hello
    }
}

fn bare_hello(settings: &Settings) -> Hello {
    Hello {
        peer_urls: settings.advertised_peer_urls(),
        replica_set: settings.replica_set(),
        highest_level: settings.highest_level,
        ..Hello::default()
    }
}

/// A member that has data says so, or the others might take it for an empty one and found a cluster over it.
pub(crate) fn hello_while_starting(settings: &Settings, stored: Option<&Identity>) -> Hello {
    let bare = bare_hello(settings);
    match (stored, &settings.initial_state, &settings.initial_cluster) {
        (Some(identity), ..) => Hello {
            cluster_id: Some(identity.cluster_id),
            birth: identity.birth,
            founded_on: identity.founded_on,
            founded: true,
            recoveries: identity.recoveries.clone(),
            ..bare
        },
        (None, Some(initial), _) => {
            Hello { cluster_id: Some(initial.cluster_id), founded_on: Some(initial.digest), ..bare }
        }
        (None, None, Ok(flags)) if !flags.existing && settings.discovery.is_none() => {
            Hello { cluster_id: Some(ClusterId(flags.cluster_id())), ..bare }
        }
        (None, None, _) => bare,
    }
}
