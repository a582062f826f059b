//! What single kinds of request cost.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_harness::request;
use tokio::time::interval;

use crate::{
    load::{self, PREFIX, connections, count_keys, drive, fill},
    run::{Run, figure},
    usage::{Meter, peak_mib},
};

pub async fn put(mut run: Run) {
    let (mut cluster, count) = (run.plan(3).start().await, run.scaled(20_000));
    let clients = connections(&cluster, 12).await;
    for round in 0..4 {
        let (meter, keys) = (Meter::start(&mut cluster), round * count..(round + 1) * count);
        let timings = drive(&clients, 256, keys.clone(), async |client, number| {
            drop(client.call(load::put(number, 256)).await)
        })
        .await;
        let cpu = meter.per(&mut cluster, "CPU a write", count).await;
        assert_eq!(count_keys(&clients[0]).await, keys.end);
        run.report([cpu, timings.rate("writes"), timings.percentile("99th percentile", 99)]).await;
    }
}

pub async fn put_serial(mut run: Run) {
    let (mut cluster, count) = (run.plan(3).start().await, run.scaled(500));
    let leader = cluster.leader().await;
    let client = [cluster[leader].client()];
    for round in 0..8 {
        let keys = round * count..(round + 1) * count;
        let timings = drive(&client, 1, keys.clone(), async |client, number| {
            drop(client.call(load::put(number, 256)).await)
        })
        .await;
        assert_eq!(count_keys(&client[0]).await, keys.end);
        run.report([timings.percentile("median", 50)]).await;
    }
}

pub async fn get(mut run: Run) {
    const KEYS: usize = 1000;
    let (mut cluster, count) = (run.plan(3).start().await, run.scaled(30_000));
    let clients = connections(&cluster, 12).await;
    fill(&run, &clients[0], 0..KEYS, 256).await;
    for _ in 0..4 {
        let meter = Meter::start(&mut cluster);
        let timings = drive(&clients, 256, 0..count, async |client, number| {
            assert_eq!(client.call(request::get(&load::key(number % KEYS))).await.kvs[0].value.len(), 256);
        })
        .await;
        run.report([meter.per(&mut cluster, "CPU a read", count).await, timings.rate("reads")]).await;
    }
}

pub async fn list(mut run: Run) {
    const LISTS: usize = 16;
    let (mut cluster, keys) = (run.plan(1).start().await, run.scaled(20_000));
    let clients = connections(&cluster, 4).await;
    fill(&run, &clients[0], 0..keys, 2048).await;
    for _ in 0..3 {
        let meter = Meter::start(&mut cluster);
        drive(&clients, 4, 0..LISTS, async |client, _| {
            assert_eq!(client.call(request::get_prefix(PREFIX)).await.kvs.len(), keys)
        })
        .await;
        let cpu = meter.per(&mut cluster, "CPU a list", LISTS).await;
        run.report([cpu, figure("peak memory", peak_mib(&mut cluster[0]), "MiB")]).await;
    }
}

/// Paced, because an overloaded server merges events into batches and so looks cheaper.
pub async fn watch(mut run: Run) {
    const STREAMS: usize = 100;
    const WATCHES_IN_A_STREAM: usize = 10;
    let (mut cluster, puts) = (run.plan(1).start().await, run.scaled(120));
    let (clients, mut streams) = (connections(&cluster, 10).await, Vec::new());
    for client in clients.iter().cycle().take(STREAMS) {
        let mut stream = client.watch(request::watch_prefix(PREFIX)).await;
        for _ in 1..WATCHES_IN_A_STREAM {
            stream.send(request::create_watch(request::watch_prefix(PREFIX)));
            assert!(stream.next().await.created);
        }
        streams.push(stream);
    }
    for _ in 0..4 {
        let meter = Meter::start(&mut cluster);
        let write = async {
            let mut pace = interval(Duration::from_millis(20));
            for number in 0..puts {
                pace.tick().await;
                clients[0].call(load::put(number, 256)).await;
            }
        };
        tokio::join!(
            write,
            join_all(streams.iter_mut().map(|stream| stream.events(puts * WATCHES_IN_A_STREAM)))
        );
        run.report([meter.per(&mut cluster, "CPU an event", puts * STREAMS * WATCHES_IN_A_STREAM).await])
            .await;
    }
}
