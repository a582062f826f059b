//! The invariants that clients cannot see, checked by looking inside the members as they run.

use std::{collections::BTreeMap, time::Duration};

use quorate_machine::{Level, MemberId, State};
use quorate_store::KeyRange;
use tokio::time::sleep;

use crate::{
    host::{Exit, Host},
    network::{Address, PEER_PORT, url},
    world::World,
};

const INTERVAL: Duration = Duration::from_millis(50);

/// Its methods panic at a violation.
#[derive(Default)]
pub struct Observer {
    /// By log index.
    states: BTreeMap<u64, (Address, Outline)>,
    /// By term.
    leaders: BTreeMap<u64, MemberId>,
    birth: u64,
    /// The newest that each host has had, by its peer URL.
    releases: BTreeMap<String, Level>,
}

#[derive(Debug, PartialEq)]
struct Outline {
    revision: i64,
    compacted: i64,
    keys: u32,
    members: Vec<u64>,
    alarms: usize,
    auth_revision: u64,
    next_expiry: Option<Duration>,
    level: Level,
}

impl Outline {
    /// From memory alone, since the files may have been damaged on purpose. Clients check the values.
    fn of(state: &State) -> Self {
        let mut keys = 0;
        state.keys.for_each(&KeyRange::all(), state.keys.revision(), |key, found| {
            let numbers = [found.created.0, found.modified.0, found.version, found.location.bytes() as i64];
            keys = crc32c::crc32c_append(keys, key);
            keys = crc32c::crc32c_append(keys, numbers.map(i64::to_le_bytes).as_flattened());
        });
        Self {
            revision: state.keys.revision().0,
            compacted: state.keys.compacted().0,
            keys,
            members: state.members.list.iter().map(|member| member.id).collect(),
            alarms: state.alarms.raised.len(),
            auth_revision: state.auth.revision(),
            next_expiry: state.next_expiry,
            level: state.level,
        }
    }
}

impl Observer {
    /// `is_expected` says which exits the faults so far account for.
    pub async fn watch<T>(
        world: &World,
        is_expected: impl Fn(Address, &Exit) -> bool,
        work: impl Future<Output = T>,
    ) -> T {
        let (mut observer, mut work) = (Self::default(), std::pin::pin!(work));
        loop {
            let done = tokio::select! {
                done = &mut work => Some(done),
                () = sleep(INTERVAL) => None,
            };
            for host in world.all_hosts() {
                let newest = observer.releases.entry(url(host.address, PEER_PORT)).or_insert(Level::ONE);
                *newest = host.release().max(*newest);
            }
            for host in world.all_hosts() {
                observer.look_at(&host);
                assert!(
                    !host.process().is_some_and(|process| process.has_panicked()),
                    "Panic: in m{}",
                    host.address
                );
                for exit in host.exits() {
                    assert!(is_expected(host.address, &exit), "Exit: m{} ended with {exit:?}", host.address);
                }
            }
            if let Some(done) = done {
                return done;
            }
        }
    }

    fn look_at(&mut self, host: &Host) {
        let Some(node) = host.node() else { return };
        // With a record, a founding counts only once it has been let to serve.
        if host.flags.founding_record.is_some() && !node.is_ready() && !node.has_served_before() {
            return;
        }
        let (state, index, leadership) = (node.state(), node.progress().applied, *node.leadership().borrow());
        assert!(
            state.level <= host.release(),
            "TooOld: m{} holds a state of level {}",
            host.address,
            state.level
        );
        let mut urls = state.members.list.iter().flat_map(|member| &member.peer_urls);
        if let Some(url) = urls.find(|url| self.releases.get(*url).is_some_and(|it| *it < state.level)) {
            panic!("RoseEarly: {url} has never known level {}", state.level);
        }
        if let Some(leader) = leadership.leader {
            let first = *self.leaders.entry(leadership.term.0).or_insert(leader);
            assert!(leader == first, "TwoLeaders: {first} and {leader} in term {}", leadership.term);
        }
        // A replica that founds has a birth before it has a leader, and may never get one.
        if state.members.birth == 0 || index <= 1 {
            return;
        }
        self.birth = if self.birth == 0 { state.members.birth } else { self.birth };
        assert!(state.members.birth == self.birth, "TwoClusters: m{} belongs to another", host.address);
        let (first, theirs) = self.states.entry(index).or_insert_with(|| (host.address, Outline::of(&state)));
        let ours = Outline::of(&state);
        assert!(
            ours == *theirs,
            "MembersDiffer: at index {index}, m{first} had {theirs:?} and m{} has {ours:?}",
            host.address
        );
    }
}
