//! Disks that stall, fill up, rot and lose what they had synced.

use quorate_harness::{Client, Code, request};
use quorate_proto::etcdserverpb::{
    AlarmMember, AlarmRequest, AlarmType, CompactionRequest, alarm_request::AlarmAction,
};
use tokio::time::sleep;

use super::{SECOND, TUNING, partitions::Dependant, scenario, try_scenario};
use crate::{
    host::{Death, Exit},
    member::Tuning,
    world::{World, until},
};

async fn alarms(client: &Client) -> Vec<AlarmMember> {
    client.call(AlarmRequest::default()).await.alarms
}

#[test]
fn a_member_whose_disk_stalls_steps_aside() {
    scenario(3, 10, async |world, seed| {
        let victim = world.roles().await[seed as usize % 2];
        let dependant = Dependant::of(world, victim).await;
        world.host(victim).process().unwrap().set_disk_stalled(true);
        sleep(3 * SECOND).await;
        assert!(world.leader().is_some_and(|leader| leader != victim));
        dependant.expect_refusals_until_healed(world, (victim + 1) % 3).await;
    });
}

#[test]
fn a_disk_without_a_byte_left_stops_only_writes_and_only_while_it_is_full() {
    for size in [1, 3] {
        scenario(size, 4, async |world, _| {
            let client = world.client(0);
            // The simulation's first log files are far smaller than real ones.
            for _ in 0..12 {
                client.put("k", [1; 1000]).await;
            }
            client.put("k", "before").await;
            sleep(SECOND).await;
            world.hosts().iter().for_each(|host| host.disk().leave_free(Some(0)));
            let refusal = loop {
                match client.try_call(request::put("k1", "small")).await {
                    Ok(_) => sleep(SECOND / 20).await,
                    Err(refusal) => break refusal,
                }
            };
            assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal:?}");
            sleep(10 * SECOND).await;
            assert_eq!(client.value("k").await.as_deref(), Some("before"));
            assert_eq!(alarms(&client).await.len(), size);

            world.heal();
            sleep(2 * SECOND).await;
            assert_eq!(alarms(&client).await, []);
            assert_eq!(client.put("k", "after").await, world.agreed_revision().await);
            assert!(world.hosts().iter().all(|host| host.exits().is_empty()));
        });
    }
}

#[test]
fn an_alarm_that_was_asked_for_outlasts_a_full_disk() {
    scenario(1, 2, async |world, seed| {
        let (client, member_id) = (world.client(0), world.host(0).node().unwrap().member_id().0);
        let alarm = AlarmType::Nospace.into();
        for step in 0..2 {
            match step == seed {
                true => drop(
                    client
                        .call(AlarmRequest { action: AlarmAction::Activate.into(), member_id, alarm })
                        .await,
                ),
                false => world.host(0).disk().leave_free(Some(1 << 20)),
            }
            sleep(SECOND).await;
        }
        world.heal();
        sleep(10 * SECOND).await;
        assert_eq!(alarms(&client).await, [AlarmMember { member_id, alarm }]);
    });
}

#[test]
fn the_alarm_of_a_full_member_that_dies_does_not_hold_up_the_others() {
    scenario(3, 3, async |world, _| {
        world.host(0).disk().leave_free(Some(1 << 20));
        sleep(SECOND).await;
        assert_eq!(
            world.client(1).try_call(request::put("k", "")).await.unwrap_err().code(),
            Code::ResourceExhausted
        );
        world.host(0).stop(Death::Kill);
        sleep(10 * SECOND).await;
        world.client(1).put("k", "").await;
    });
}

#[test]
fn the_scrub_finds_rot_that_nobody_reads_and_a_crash_anywhere_in_the_repair_is_harmless() {
    let script = async |world: &World, seed: u64| {
        let (client, host) = (world.client(1), world.host(0));
        for number in 0..10 {
            client.put(&format!("k{number}"), [number; 2000]).await;
        }
        sleep(SECOND).await;
        // Several times, since the newest segment may hold nothing that a checkpoint relies on.
        for _ in 0..8 {
            host.disk().rot(|path| path.extension().is_some_and(|kind| kind == "seg")).unwrap();
        }
        until("the damage is found", || !host.exits().is_empty()).await;
        until("it has started afresh", || host.process().is_some()).await;
        host.stop_at_disk_operation(seed / 2, [Death::Kill, Death::PowerCut][seed as usize % 2]);
        sleep(SECOND).await;
        assert_eq!(world.agreed_revision().await, 11);
        assert!(matches!(&host.exits()[0], Exit::Repair(text) if text.contains(".seg")));
        // Only if it votes again.
        world.host(1).stop(Death::Kill);
        world.client(0).put("k", "").await;
    };
    try_scenario(Tuning { scrub_interval: SECOND, ..TUNING }, 3, 80, None, script).unwrap();
}

/// The value stays on the disk, among live ones, after the segment with its deletion has been rewritten.
pub(super) async fn a_deletion_is_dropped_before_its_value(world: &World, _: u64) {
    let client = world.client(0);
    client.put("k", "deleted").await;
    for number in 0..5 {
        client.put(&format!("cold{number}"), [1; 2000]).await;
    }
    client.call(request::delete("k")).await;
    let mut revision = 0;
    for _ in 0..10 {
        revision = client.put("hot", [1; 2000]).await;
    }
    client.call(CompactionRequest { revision, physical: true }).await;
    world.host(0).stop(Death::PowerCut);
    world.agreed_revision().await;
    assert!(world.client(0).value("k").await.is_none(), "WrongRead: a deleted key has come back");
}

#[test]
fn what_was_deleted_does_not_come_back_after_a_power_cut() {
    scenario(1, 3, a_deletion_is_dropped_before_its_value);
}
