//! Many keys, lists, watchers and leases, and what they do to everybody else.

use std::time::Duration;

use quorate_harness::{
    Client, Cluster, READY_LINE, eventually_within,
    request::{self, Operation},
};
use quorate_proto::etcdserverpb::{CompactionRequest, DefragmentRequest, RangeRequest, WatchCreateRequest};
use tokio::time::{Instant, sleep, sleep_until};

use super::outages::time_restart;
use crate::{
    load::{self, PREFIX, connections, count_keys, drive, fill, milliseconds, writes_during},
    run::{Figure, Run, figure},
    usage::{Meter, disk_mib, forget_peak, peak_mib, resident_mib},
};

const QUIET: Duration = Duration::from_secs(2);
const IDLE: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// As Kubernetes does: all pages at the first one's revision. Returns the number of keys.
pub async fn read_in_pages(client: &Client, limit: i64) -> usize {
    let (mut request, mut seen) = (RangeRequest { limit, ..request::get_prefix(PREFIX) }, 0);
    loop {
        let page = client.call(request.clone()).await;
        seen += page.kvs.len();
        let Some(last) = page.kvs.last().filter(|_| page.more) else { return seen };
        request.key = [&last.key[..], &[0]].concat().into();
        if request.revision == 0 {
            request.revision = page.header.expect("a header").revision;
        }
    }
}

/// At a quarter of the keys and at all of them, which shows whether the time is in proportion.
pub async fn paging(mut run: Run) {
    let (cluster, keys) = (run.plan(1).start().await, run.scaled(250_000));
    let client = cluster[0].client();
    let steps = [("250,000 keys", 0..keys), ("1,000,000 keys", keys..4 * keys)];
    // etcd's time grows with the square of the keys, and the second step would take it many minutes.
    for (name, added) in steps.into_iter().take(if run.is_etcd() { 1 } else { 2 }) {
        fill(&run, &client, added.clone(), 100).await;
        let started = Instant::now();
        assert_eq!(read_in_pages(&client, 500).await, added.end);
        run.report([milliseconds(name, started.elapsed())]).await;
    }
}

pub async fn ten_lists(mut run: Run) {
    let (mut cluster, keys) = (run.plan(3).start().await, run.scaled(150_000));
    let leader = cluster.leader().await;
    fill(&run, &cluster[leader].client(), 0..keys, 2048).await;
    sleep(QUIET).await;
    let clients: Vec<Client> = (0..10).map(|_| cluster[leader].client()).collect();
    let (term, before) = (cluster[leader].status().await.raft_term, resident_mib(&mut cluster[leader]));
    forget_peak(&mut cluster[leader]);
    let timings = drive(&clients, 10, 0..10, async |client, _| {
        assert_eq!(client.call_slow(request::get_prefix(PREFIX)).await.kvs.len(), keys)
    })
    .await;
    let elections = figure("elections", (cluster[leader].status().await.raft_term - term) as f64, "");
    run.report([
        figure("added memory", peak_mib(&mut cluster[leader]) - before, "MiB"),
        timings.percentile("slowest list", 100),
        elections,
    ])
    .await;
}

/// Every other key of 1 GB goes, so that no file is simply dropped.
pub async fn reclaim(mut run: Run) {
    const DELETES_IN_A_TXN: usize = 64;
    let (cluster, keys) = (run.plan(1).start().await, 2 * DELETES_IN_A_TXN * run.scaled(3900));
    let (client, bystander) = (cluster[0].client(), cluster[0].client());
    fill(&run, &client, 0..keys, 2048).await;
    sleep(QUIET).await;
    let quiet = writes_during(&bystander, sleep(QUIET)).await;
    let give_back = async {
        for first in (0..keys).step_by(2 * DELETES_IN_A_TXN) {
            client
                .call(request::txn(
                    (0..DELETES_IN_A_TXN).map(|at| request::delete(&load::key(first + 2 * at)).op()),
                ))
                .await;
        }
        client.call_slow(CompactionRequest { revision: client.revision().await, physical: true }).await;
        client.call_slow(DefragmentRequest {}).await;
    };
    let busy = writes_during(&bystander, give_back).await;
    assert_eq!(count_keys(&client).await, keys / 2);
    let disk = figure(
        "disk for each MiB of live values",
        disk_mib(&cluster[0].data_dir) / (keys as f64 / 1024.0),
        "MiB",
    );
    run.report([
        quiet.percentile("99th percentile before", 99),
        busy.percentile("99th percentile meanwhile", 99),
        busy.percentile("slowest write meanwhile", 100),
        disk,
    ])
    .await;
}

async fn measure_idle(cluster: &mut Cluster, mib_before: f64) -> (Figure, Figure) {
    sleep(QUIET).await;
    let meter = Meter::start(cluster);
    sleep(IDLE).await;
    let cpu = meter.per(cluster, "CPU a second, idle", IDLE.as_secs() as usize).await;
    (figure("added memory", resident_mib(&mut cluster[0]) - mib_before, "MiB"), cpu)
}

/// Each on a key of its own, which nobody writes.
pub async fn idle_watchers(mut run: Run) {
    let (mut cluster, watchers) = (run.plan(1).start().await, run.scaled(100_000));
    let (client, before) = (cluster[0].client(), resident_mib(&mut cluster[0]));
    let watch_of =
        |number| WatchCreateRequest { key: load::key(number).into(), ..WatchCreateRequest::default() };
    let mut stream = client.watch(watch_of(0)).await;
    (1..watchers).for_each(|number| stream.send(request::create_watch(watch_of(number))));
    for _ in 1..watchers {
        let response = stream.next().await;
        assert!(response.created && !response.canceled);
    }
    let (memory, idle) = measure_idle(&mut cluster, before).await;
    run.report([
        memory,
        idle,
        writes_during(&client, sleep(QUIET)).await.percentile("median write of another key", 50),
    ])
    .await;
}

/// Each holds one key. They are granted as fast as may be, and all end within a second.
pub async fn leases(mut run: Run) {
    let (mut cluster, leases) = (run.plan(1).start().await, run.scaled(100_000));
    let (clients, before) = (connections(&cluster, 4).await, resident_mib(&mut cluster[0]));
    let end = Instant::now() + Duration::from_secs(run.scaled(40) as u64) + 2 * IDLE;
    drive(&clients, 256, 0..leases, async |client, number| {
        let lease =
            client.call(request::grant(end.duration_since(Instant::now()).as_secs() as i64 + 1)).await.id;
        client.call(request::put_leased(&load::key(number), lease)).await;
    })
    .await;
    let (memory, idle) = measure_idle(&mut cluster, before).await;
    assert!(count_keys(&clients[0]).await == leases, "granting took so long that leases ended first");
    sleep_until(end).await;
    let all_end = eventually_within(LONGEST_WAIT, "the leases to end", async || {
        Some(count_keys(&clients[1]).await).filter(|left| *left > 0).map_or(Ok(()), Err)
    });
    let writes = writes_during(&clients[0], all_end).await;
    run.report([
        memory,
        idle,
        milliseconds("from the first deadline until all have ended", end.elapsed()),
        writes.percentile("99th percentile of writes meanwhile", 99),
        writes.percentile("slowest write meanwhile", 100),
    ])
    .await;
}

/// Ten million keys of 2 KiB, with the costs at a tenth of that for comparison.
pub async fn large(mut run: Run) {
    let (mut cluster, tenth, calls) = (run.plan(1).start().await, run.scaled(1_000_000), run.scaled(100_000));
    let clients = connections(&cluster, 4).await;
    for (added, [put, get]) in [
        (0..tenth, ["CPU a write at 2 GB", "CPU a read at 2 GB"]),
        (tenth..10 * tenth, ["CPU a write at 20 GB", "CPU a read at 20 GB"]),
    ] {
        fill(&run, &clients[0], added.clone(), 2048).await;
        sleep(QUIET).await;
        let meter = Meter::start(&mut cluster);
        drive(&clients, 256, 0..calls, async |client, _| {
            drop(client.call(load::put(fastrand::usize(..added.end), 2048)).await)
        })
        .await;
        let (put, meter) = (meter.per(&mut cluster, put, calls).await, Meter::start(&mut cluster));
        drive(&clients, 256, 0..calls, async |client, _| {
            assert_eq!(client.call(request::get(&load::key(fastrand::usize(..added.end)))).await.count, 1)
        })
        .await;
        run.report([put, meter.per(&mut cluster, get, calls).await]).await;
    }
    let memory = figure("resident memory", resident_mib(&mut cluster[0]), "MiB");
    run.report([memory, time_restart(&mut cluster[0]).await]).await;
    assert_eq!(count_keys(&cluster[0].client()).await, 10 * tenth);
}

/// The third of three members starts once the others hold 5 GB.
pub async fn catch_up(mut run: Run) {
    let (mut cluster, keys) = (run.plan(3).lay_out(), run.scaled(2_500_000));
    cluster.start([0, 1]).await;
    let client = cluster[0].client();
    fill(&run, &client, 0..keys, 2048).await;
    let started = Instant::now();
    let newcomer = cluster[2].spawn();
    let is_ready = eventually_within(LONGEST_WAIT, "the newcomer", async || {
        newcomer.stderr().contains(READY_LINE).then_some(()).ok_or(())
    });
    let writes = writes_during(&client, is_ready).await;
    let took = milliseconds("until it has caught up", started.elapsed());
    assert_eq!(count_keys(&cluster[2].client()).await, keys);
    run.report([
        took,
        writes.percentile("99th percentile of writes meanwhile", 99),
        writes.percentile("slowest write meanwhile", 100),
    ])
    .await;
}
