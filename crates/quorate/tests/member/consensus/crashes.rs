//! kill -9 at any moment loses nothing that was acknowledged.

use std::time::Duration;

use quorate_harness::{Cluster, request};
use tokio::time::sleep;

use crate::{load::Load, support::plan};

/// Checkpoints come often, so that some kills land in one.
async fn cluster(size: u16) -> Cluster {
    plan(size).flag("snapshot-count", 40).start().await
}

async fn random_moment() {
    sleep(Duration::from_micros(fastrand::u64(..150_000))).await;
}

async fn crash_all_repeatedly(size: u16, rounds: usize) {
    let mut cluster = cluster(size).await;
    let mut outcomes = Vec::new();
    for round in 0..rounds {
        let load = Load::start(&format!("load/{round}/"), &cluster.clients());
        load.advance(1).await;
        random_moment().await;
        cluster.kill_all();
        outcomes.push(load.finish().await);
        if round % 2 == 1 {
            // Recovery must survive a crash too.
            cluster.members.iter_mut().for_each(|member| _ = member.spawn());
            random_moment().await;
            cluster.kill_all();
        }
        cluster.start_all().await;
    }
    for client in cluster.clients() {
        for outcome in &outcomes {
            outcome.assert_nothing_lost(&client).await;
        }
        let all = client.call(request::get_prefix("load/")).await;
        assert_eq!(all.header.unwrap().revision, 1 + all.count, "one revision for each key");
    }
}

#[tokio::test]
async fn a_single_member_loses_nothing() {
    crash_all_repeatedly(1, 6).await;
}

#[tokio::test]
async fn three_members_killed_together_lose_nothing() {
    crash_all_repeatedly(3, 4).await;
}

#[tokio::test]
async fn three_members_killed_in_turn_lose_nothing() {
    let mut cluster = cluster(3).await;
    let mut outcomes = Vec::new();
    for victim in 0..3 {
        let load = Load::start(&format!("load/{victim}/"), &cluster.clients());
        load.advance(1).await;
        random_moment().await;
        cluster[victim].kill();
        cluster[victim].start().await;
        outcomes.push(load.finish().await);
    }
    for client in cluster.clients() {
        for outcome in &outcomes {
            outcome.assert_nothing_lost(&client).await;
        }
    }
}
