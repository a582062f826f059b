//! How long a crash keeps clients waiting.

use std::time::Duration;

use quorate_harness::{Member, patiently, request};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    load::{self, count_keys, fill, milliseconds},
    run::{Figure, Run, figure},
    usage::resident_mib,
};

/// With the page cache warm.
pub async fn time_restart(member: &mut Member) -> Figure {
    member.kill();
    let started = Instant::now();
    member.spawn();
    let first_read = async {
        while member.client().try_call(request::get(&load::key(0))).await.is_err() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    patiently("the first read", first_read).await;
    milliseconds("from kill -9 to the first read", started.elapsed())
}

pub async fn restart(mut run: Run) {
    let (mut cluster, keys) = (run.plan(1).start().await, run.scaled(150_000));
    fill(&run, &cluster[0].client(), 0..keys, 2048).await;
    run.report([figure("resident memory", resident_mib(&mut cluster[0]), "MiB")]).await;
    for _ in 0..3 {
        let outage = time_restart(&mut cluster[0]).await;
        assert_eq!(count_keys(&cluster[0].client()).await, keys);
        run.report([outage]).await;
    }
}

/// A writer on a follower gives each put 100 ms and then tries again. A paused leader stands for a silent host.
pub async fn failover(mut run: Run) {
    let mut cluster = run.plan(3).start().await;
    for is_silent in [false, true].repeat(run.scaled(4)) {
        let [leader, follower, _] = cluster.roles().await;
        let client = cluster[follower].client();
        client.call(load::put(0, 256)).await;
        let started = Instant::now();
        if is_silent {
            cluster[leader].process().pause()
        } else {
            cluster[leader].kill()
        }
        let write = async {
            while !matches!(
                timeout(Duration::from_millis(100), client.try_call(load::put(0, 256))).await,
                Ok(Ok(_))
            ) {
                sleep(Duration::from_millis(1)).await;
            }
        };
        patiently("writes to resume", write).await;
        let gap = milliseconds(
            if is_silent { "gap in writes, host silent" } else { "gap in writes, kill -9" },
            started.elapsed(),
        );
        if is_silent {
            cluster[leader].kill();
        }
        cluster[leader].start().await;
        run.report([gap]).await;
    }
}

/// Each member's connections are reset in turn. Then all are, and whoever leads refuses new ones, as if it had died.
pub async fn flapping(mut run: Run) {
    const HALF_PERIOD: Duration = Duration::from_millis(25);
    let mut cluster = run.plan(3).peer_proxies().start().await;
    for (name, closes_port) in [("elections in 100 resets", false), ("elections in 100 refusals", true)] {
        let leader = cluster.leader().await;
        let term = cluster[leader].status().await.raft_term;
        for flap in 0..100 {
            if closes_port {
                let leader = cluster.leader().await;
                cluster[leader].peer_proxy().close_port();
            }
            for member in (0..3).filter(|member| closes_port || *member == flap % 3) {
                cluster[member].peer_proxy().cut();
            }
            sleep(HALF_PERIOD).await;
            (0..3).for_each(|member| cluster[member].peer_proxy().restore());
            sleep(HALF_PERIOD).await;
        }
        let leader = cluster.leader().await;
        run.report([figure(name, (cluster[leader].status().await.raft_term - term) as f64, "")]).await;
    }
}
