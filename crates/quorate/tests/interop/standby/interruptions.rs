//! Killing each party at each step of a promotion, while a client writes to both sides.

use std::{cell::Cell, path::PathBuf, time::Duration};

use futures_util::future::join_all;
use quorate_harness::{Client, Hold, Tollgate, eventually, request::*};
use tokio::time::{sleep, timeout};

use super::*;
use crate::programs::Release;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Promote,
    Source,
    StandbysLeader,
    WholeStandby,
}

/// The calls that lead to each step, and what is held of the last.
fn steps(is_etcd: bool) -> [(&'static str, Vec<&'static str>, Hold); 6] {
    let fence = if is_etcd { "Alarm" } else { "Fence" };
    let standing = if is_etcd { "Status" } else { "Standing" };
    [
        ("comparing", vec!["Watch", "LeaseLeases"], Hold::Request),
        ("the fence on its way", vec![fence], Hold::Request),
        ("the fence raised", vec![fence], Hold::Response),
        ("drained", vec![fence, "LeaseLeases"], Hold::Request),
        ("checked", vec![fence, "LeaseLeases", standing, "Range"], Hold::Response),
        ("promoted", vec![fence, "LeaseLeases", fence], Hold::Request),
    ]
}

/// Returns the keys that either side has acknowledged.
async fn write_to_both(source: &Client, standby: &Client, is_over: &Cell<bool>, name: &str) -> Vec<String> {
    let (mut keys, mut has_moved) = (Vec::new(), false);
    for number in (0..).take_while(|_| !is_over.get()) {
        for (side, client) in [("standby", standby), ("source", source)] {
            let key = format!("{side}-{number}");
            if let Ok(Ok(_)) = timeout(Duration::from_secs(1), client.try_call(put(&key, ""))).await {
                assert!(
                    side == "standby" || !has_moved,
                    "{name}: the source took a write after the standby did"
                );
                has_moved |= side == "standby";
                keys.push(key);
            }
        }
        sleep(Duration::from_millis(10)).await;
    }
    keys
}

async fn interrupt(server: PathBuf, victim: Victim, (step, calls, hold): (&str, Vec<&'static str>, Hold)) {
    let name = &format!("{victim:?} killed at {step:?}, with {server:?}");
    let mut source = plan(server, 1).start().await;
    let tollgate = Tollgate::start(&source[0].endpoint).await;
    let size = if victim == Victim::StandbysLeader { 3 } else { 1 };
    let mut standby = standby_of(&source, size).flag("standby-of", tollgate.endpoint.url()).start().await;
    let (tool, leader) = (programs::tool().on(&standby), standby.leader().await);
    let (old, new) = (source[0].client(), standby[(leader + 1) % usize::from(size)].client());
    old.call(put_leased("leased", old.call(grant(600)).await.id)).await;
    tool.wait_for_copy("standby", 2).await;
    if calls.contains(&"Fence") {
        source[0].wait_to_know_of_standby().await;
    }

    let is_over = Cell::new(false);
    let act = async {
        tollgate.hold(&calls, hold);
        let mut promote = tool.spawn(&["promote"], &standby.folder().join("promote"));
        tollgate.caught().await;
        match victim {
            Victim::Promote => {}
            Victim::Source => source[0].kill(),
            Victim::StandbysLeader | Victim::WholeStandby => standby[leader].kill(),
        }
        // Otherwise it would run again by itself, before the source could be seen to go on.
        promote.kill();
        match victim {
            Victim::Promote => {}
            Victim::Source => source[0].start().await,
            Victim::StandbysLeader => drop(standby.leader().await),
            Victim::WholeStandby => standby[leader].start().await,
        }
        // A held fence arrives only now, after its attempt has been given up.
        tool.status_when("a leader", |status| !status["leader"].is_null()).await;
        tollgate.release();
        sleep(Duration::from_millis(100)).await;
        eventually(&format!("{name}: one side to take writes"), async || {
            match new.try_call(put("probe", "")).await {
                Err(_) => old.try_call(put("probe", "")).await,
                written => written,
            }
        })
        .await;
        tool.succeed(&["promote"]).await;
        new.put("last", "").await;
        sleep(Duration::from_millis(50)).await;
        is_over.set(true);
    };
    let (written, ()) = tokio::join!(write_to_both(&old, &new, &is_over, name), act);
    assert!(old.try_call(put("after", "")).await.is_err(), "{name}");
    if matches!(victim, Victim::StandbysLeader | Victim::WholeStandby)
        && !["comparing", "promoted"].contains(&step)
    {
        let logs = standby.members.iter_mut().map(|member| member.process().stderr());
        assert!(String::from_iter(logs).contains("lifted the fence"), "{name}");
    }
    let held = new.holdings().await;
    let lost: Vec<_> = written.iter().filter(|key| held.keys.iter().all(|kv| kv.key != **key)).collect();
    assert!(
        lost.is_empty() && !written.is_empty() && held.leases.len() == 1,
        "{name}: lost {lost:?} of {}",
        written.len()
    );
}

/// The servers take turns as the source, so that each of up to four meets every victim and every step.
async fn interrupt_everywhere(servers: &[PathBuf]) {
    let victims = [Victim::Promote, Victim::Source, Victim::StandbysLeader, Victim::WholeStandby];
    for (round, victim) in victims.into_iter().enumerate() {
        let turns = servers.iter().cycle().skip(round).zip(steps(servers != [programs::quorate()]));
        join_all(turns.map(|(server, step)| interrupt(server.clone(), victim, step))).await;
    }
}

#[tokio::test]
async fn from_etcd_at_most_one_side_takes_writes_and_running_it_again_finishes() {
    interrupt_everywhere(&Release::SINCE_3_5.map(Release::etcd)).await;
}

#[tokio::test]
async fn from_quorate_at_most_one_side_takes_writes_and_running_it_again_finishes() {
    interrupt_everywhere(&[programs::quorate()]).await;
}
