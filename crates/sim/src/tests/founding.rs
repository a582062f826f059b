//! Faults in a cluster's first moments.

use tokio::time::sleep;

use super::{SECOND, lost_copies::LONG_LOG};
use crate::{
    host::Death,
    world::{World, simulate, until},
};

/// Two founders of three are there, and the leader loses power as the birth id is being committed.
pub(super) fn interrupt_the_founding(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    simulate(seed, planted, async {
        let world = World::new(3, LONG_LOG);
        world.retire(2);
        world.hosts().iter().for_each(|host| host.start());
        let knows_birth =
            |address| world.host(address).node().is_some_and(|node| node.state().members.birth != 0);
        while !world.leader().is_some_and(|leader| knows_birth(1 - leader)) {
            sleep(SECOND / 1000).await;
        }
        let leader = world.leader().unwrap();
        world.isolate(leader);
        sleep(SECOND * (seed % 8) as u32 / 100).await;
        world.host(leader).stop(Death::PowerCut);
        world.network.reset(0, 1);
        world.network.heal();
        world.host(leader).start();
        until("both serve", || world.hosts().iter().all(|host| host.is_ready())).await;
    })
}

#[test]
fn a_founder_that_has_forgotten_that_the_birth_was_committed_can_still_be_elected() {
    (0..40).try_for_each(|seed| interrupt_the_founding(seed, None)).unwrap();
}
