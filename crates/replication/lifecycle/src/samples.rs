//! Members and greetings for the scenarios. Member N is called `mN` and listens at `http://mN`.

use std::time::Duration;

use quorate_consensus::Timing;
use quorate_machine::{Member, MemberId};
use quorate_protocol::{Birth, ClusterId, Hello};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const TIMING: Timing =
    Timing { heartbeat_interval: Duration::from_millis(100), election_timeout: SECOND };

pub(crate) fn urls(id: u64) -> Vec<String> {
    vec![format!("http://m{id}")]
}

/// One that has started, and so has told its client URLs.
pub(crate) fn member(id: u64) -> Member {
    Member { id, name: format!("m{id}"), peer_urls: urls(id), client_urls: urls(id), ..Member::default() }
}

/// From a member that has no data, and whose flags would let it found the cluster.
pub(crate) fn empty(id: u64) -> Hello {
    Hello { cluster_id: Some(ClusterId(100)), peer_urls: urls(id), ..Hello::default() }
}

/// From a member that runs, and has applied this list.
pub(crate) fn running(id: u64, list: &[u64]) -> Hello {
    let members = list.iter().copied().map(member).collect();
    Hello { member: Some(MemberId(id)), birth: Some(Birth(200)), founded: true, members, ..empty(id) }
}
