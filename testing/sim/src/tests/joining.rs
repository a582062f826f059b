//! Members that have themselves listed, as `--join` does, and get their votes unasked.

use quorate_proto::quoratepb::JoinRequest;
use tokio::time::{sleep, timeout};

use super::{SECOND, TUNING, seeds, try_seed};
use crate::{
    member::Flags,
    network::{Address, PEER_PORT, url},
    world::World,
};

async fn ask_to_join(world: &World, name: String, address: Address) {
    while world
        .ask(JoinRequest { name: name.clone(), peer_urls: vec![url(address, PEER_PORT)] })
        .await
        .is_none()
    {}
}

fn add_newcomer(world: &World, address: Address) {
    let initial_cluster = [world.addresses(), vec![address]].concat();
    world.add_host(Flags { initial_cluster, existing: true, ..Flags::default() }).start();
}

#[test]
fn several_join_at_once_and_one_replaces_a_lost_member_through_faults() {
    for seed in seeds(3) {
        try_seed(TUNING, 3, seed, None, &async |world: &World, _| {
            let (workload, lost) = (world.start_workload(), fastrand::usize(..3));
            world.destroy(lost);
            let join = async {
                let names = [format!("m{lost}"), "m4".into(), "m5".into()];
                futures_util::future::join_all(
                    names.into_iter().zip(3..).map(|(name, host)| ask_to_join(world, name, host)),
                )
                .await;
                (3..6).for_each(|address| add_newcomer(world, address));
            };
            let faults = async {
                timeout(fastrand::u32(1..12) * SECOND, world.disturb()).await.ok();
                world.calm();
            };
            tokio::join!(join, faults);
            world.conclude(5, workload).await;
        })
        .unwrap();
    }
}

#[test]
fn newcomers_that_never_start_cost_neither_the_quorum_nor_the_member_they_would_replace() {
    try_seed(TUNING, 3, 0, None, &async |world: &World, _| {
        world.host(0).stop(crate::host::Death::Kill);
        for (name, address) in [("m0", 7), ("m8", 8), ("m9", 9)] {
            ask_to_join(world, name.into(), address).await;
        }
        sleep(10 * SECOND).await;
        world.client(1).put("with", "two").await;
        world.host(0).start();
        world.all_ready().await;
        world.host(1).stop(crate::host::Death::Kill);
        sleep(5 * SECOND).await;
        world.client(0).put("with", "the other two").await;
    })
    .unwrap();
}
