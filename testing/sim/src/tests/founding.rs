//! Faults in the first moments of a cluster, or of a disk.

use tokio::time::sleep;

use super::{SECOND, lost_copies::LONG_LOG, scenario};
use crate::{
    host::Death,
    world::{World, simulate, until},
};

/// Two founders of three are there, and the leader loses power as the birth id is being committed.
pub(super) fn interrupt_the_founding(seed: u64, planted: Option<&'static str>) -> Result<(), String> {
    super::log_if_asked();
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

#[test]
fn a_wiped_member_that_joins_by_a_removed_members_list_still_gets_its_seat() {
    scenario(3, 3, async |world, _| {
        // The last to know only the founders.
        let stale = world.host(0);
        stale.stop(Death::Kill);
        world.remove_member(0).await;
        for _ in 0..2 {
            world.add_member(false).await;
        }
        world.remove_member(2).await;
        sleep(SECOND).await;
        world.host(2).stop(Death::Kill);
        world.host(1).wipe();
        for newcomer in [3, 4] {
            [(0, newcomer), (newcomer, 1)].into_iter().for_each(|(from, to)| world.network.refuse(from, to));
        }
        [0, 1].into_iter().for_each(|address| world.host(address).start());
        until("it has joined", || world.host(1).node().is_some()).await;
        stale.stop(Death::Kill);
        world.network.heal();
        world.all_ready().await;
    });
}
